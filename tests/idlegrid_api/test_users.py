"""Users on a real grid: what they learn of each other, what they share, their quotas, and the audit log."""

import hashlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import urllib3

from idlegrid import ForbiddenError, InvalidError, NotFoundError
from idlegrid_model.limits import KIB, MIB
from tests.idlegrid_api.campus import NOWHERE, Person, new_build, new_hosted, running_campus
from tests.support.grid import RunningGrid, new_name
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def campus(servers, tmp_path_factory):
    with running_campus(servers, tmp_path_factory.mktemp("grid")) as running:
        yield running


@pytest.fixture
def ada(campus):
    return campus.new_user("ada")


@pytest.fixture
def bob(campus):
    return campus.new_user("bob")


def shell_of(campus, person, home):
    shell = RunningGrid(home)
    shell.env |= {"IDLEGRID_URL": campus.grid.url, "IDLEGRID_TOKEN": person.token}
    return shell


def test_a_hash_gets_the_same_answers_whether_or_not_another_has_the_file(campus, ada, bob):
    secret = ada.upload("f", os.urandom(KIB))
    ada.submit(**NOWHERE, inputs=[secret])
    ada.client.share(shared := ada.submit(**NOWHERE, inputs=[secret]), users=bob.name)
    failed = bob.submit(**NOWHERE)
    bob.json("POST", f"/applications/{failed}/cancel")

    def answers(sha256):
        file, mark = secret | {"sha256": sha256}, secret | {"sha256": sha256, "path": "d/.idlegrid-folder"}
        upload = bob.json("POST", "/files/uploads", {"hashes": [sha256]})["urls"][sha256]
        download = bob.json("POST", "/files/downloads", {"hashes": [sha256]})["urls"][sha256]
        folder = {"folder": {"root": "/x", "files": [mark]}, "steps": {"main": {"node": {"submit": "job.sub"}}}}
        responses = [
            bob.request("POST", "/applications", json={"steps": {"main": NOWHERE | {"inputs": [file]}}}),
            bob.request("POST", "/applications", json=folder),
            bob.request("POST", f"/applications/{failed}/retry", json={"inputs": [file]}),
            bob.request("POST", f"/applications/{failed}/retry", json={"inputs": [mark]}),
            bob.request("POST", "/modules", json=new_build(bob) | {"build": {"file": mark}}),
            bob.request("POST", "/hosted", json=new_hosted(**NOWHERE, inputs=[file])),
            bob.request("GET", f"/files/{sha256}"),
            bob.request("GET", f"/files/{sha256}?application={shared}"),
            campus.admin.request("GET", f"/files/{sha256}"),
            urllib3.request("GET", download, headers={"Range": "bytes=0-0"}),
            urllib3.request("PUT", upload, body=b"", headers={"Upload-Offset": str(KIB)}),
        ]
        assert all(400 <= each.status < 500 for each in responses), [each.status for each in responses]
        resumption = urllib3.request("HEAD", upload).headers
        return [each.data.replace(sha256.encode(), b"") for each in responses], resumption["Upload-Offset"]

    assert answers(secret["sha256"]) == answers(hashlib.sha256(b"nobody has this").hexdigest())


def test_a_plan_does_not_tell_that_a_worker_has_anothers_file(ada, bob):
    file = ada.upload("large", os.urandom(MIB))
    assert ada.wait(ada.submit(run=["true"], inputs=[file]))["state"] == "succeeded"

    def length(person, sha256):
        huge = file | {"sha256": sha256, "size": 1 << 30}
        plan = person.json("POST", "/plans", {"steps": {"main": {"run": ["sleep", "0"], "inputs": [huge]}}})
        return plan["makespan"]

    wait_until(lambda: length(ada, file["sha256"]) < length(ada, "0" * 64) - 1)
    assert length(bob, file["sha256"]) == pytest.approx(length(bob, "0" * 64), abs=0.5)


def test_an_application_is_read_and_fetched_while_it_is_shared_with_a_group(campus, ada, bob, tmp_path):
    app = ada.client.submit(shell="head -c 9000 /dev/zero | tee out", outputs="out").wait(60).id
    hers, his = shell_of(campus, ada, tmp_path), shell_of(campus, bob, tmp_path)
    campus.admin.client.admin.set_user(bob.name, groups=(group := new_name("friends")))
    assert hers.cli("share", app, "--group", group).stdout == f"{app} is shared with group {group}\n"
    assert [each["id"] for each in his.json("shared")["applications"]] == [app]
    his.cli("fetch", app)
    assert (tmp_path / "out").read_bytes() == b"".join(bob.client.application(app).logs()) == bytes(9000)
    with pytest.raises(ForbiddenError, match="only to be read"):
        bob.client.application(app).delete()
    with pytest.raises(InvalidError, match="you have no application"):
        bob.client.submit(["true"], after=app)

    assert hers.json("unshare", app)["shared_with"] is None
    assert bob.client.shared_with_me().applications == []
    sha256 = hashlib.sha256(bytes(9000)).hexdigest()
    for path in (f"/applications/{app}", f"/jobs/{app}_0/logs", f"/files/{sha256}?application={app}"):
        assert bob.request("GET", path).status == 404


def test_events_and_waits_end_with_the_sharing(ada, bob):
    events = bob.request("GET", "/events", preload_content=False)
    private, app = ada.submit(**NOWHERE), ada.submit(**NOWHERE)
    ada.client.share(app, users=bob.name)
    statuses = (json.loads(line[5:]) for line in iter(events.readline, b"") if line.startswith(b"data:"))
    assert next(statuses)["id"] == app
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bob.request, "GET", f"/applications/{app}?wait=60")
        ada.client.unshare(app, users=bob.name)
        for each in (private, app):
            ada.client.application(each).cancel()
        assert waiting.result(30).status == 404
    own = bob.submit(**NOWHERE)
    for status in iter(lambda: next(statuses), None):
        if status["id"] == own:
            break
        assert (status["id"], status["state"]) == (app, "active")
    events.close()


@pytest.mark.slow
def test_what_is_shared_is_paged_across_partitions(campus, bob):
    people, ids = [campus.new_user("sharer") for _ in range(3)], []
    for person in (*people, *people, bob):
        ids.append(person.submit(**NOWHERE))
        person.client.share(ids[-1], users=bob.name)
    people[0].client.application(ids[0]).delete()
    found, cursor = [], "999999999"
    while cursor:
        page = bob.json("GET", f"/shared/applications?limit=2&cursor={cursor}")
        found, cursor = found + [each["id"] for each in page["applications"]], page["next_cursor"]
    assert found == sorted(ids[1:-1], key=int, reverse=True)


@pytest.mark.slow
def test_two_users_have_a_module_of_one_name(ada, bob):
    for person in (ada, bob):
        person.json("POST", "/modules", new_build(person, "tool", f"#!/bin/sh\necho {person.name}\n".encode()))

    def says(module):
        return b"".join(bob.client.submit(["tool"], module=module).wait(60).logs()).decode().strip()

    ada.client.share(module="tool", users=bob.name)
    assert (says("tool"), says(f"{ada.name}/tool")) == (bob.name, ada.name)
    assert [each.full_reference for each in bob.client.shared_with_me().modules] == [f"{ada.name}/tool@1"]
    ada.client.unshare(module="tool")
    with pytest.raises(InvalidError, match="there is no module"):
        says(f"{ada.name}/tool")
    with pytest.raises(NotFoundError):
        bob.client.remove_module(f"{ada.name}/tool")


@pytest.mark.slow
def test_the_quota_on_queued_jobs(campus, ada, tmp_path):
    campus.grid.cli("user", "set", ada.name, "--max-queued", "3")
    first = ada.client.submit(**NOWHERE, array="1-3")
    wait_until(lambda: ada.request("POST", "/applications", json={"steps": {"a": NOWHERE}}).status == 403)
    shell = shell_of(campus, ada, tmp_path)
    refused = shell.cli("submit", "--", "true", check=False)
    assert (refused.returncode, "quota on queued jobs" in refused.stderr) == (3, True)
    assert (ada.client.quota().max_queued, "queued jobs" in shell.cli("quota").stdout) == (3, True)
    for each in ada.client.applications():
        each.cancel()
    assert (first.state, ada.client.quota().queued) == ("cancelled", 0)
    assert ada.client.submit(["true"], array="1-3").wait(60).state == "succeeded"


def test_the_quota_on_stored_bytes_refuses_new_work_and_keeps_results(campus, ada, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    campus.admin.client.admin.set_user(ada.name, max_stored="1M")
    (tmp_path / "large").write_bytes(os.urandom(20 * MIB))
    with pytest.raises(ForbiddenError, match="20 MiB more would pass the quota on stored bytes"):
        ada.client.submit(["true"], inputs="large")
    given = ada.upload("given", os.urandom(KIB))
    app = ada.submit(shell=f"head -c {2 * MIB} /dev/urandom > out", inputs=[given], outputs=["out"])
    assert ada.wait(app)["state"] == "succeeded"
    wait_until(lambda: ada.client.quota().stored == 2 * MIB + KIB)
    with pytest.raises(ForbiddenError, match=r"quota on stored bytes is used up.*idlegrid delete"):
        ada.client.submit(["true"])
    ada.client.application(app).fetch()
    assert (tmp_path / "out").stat().st_size == 2 * MIB
    ada.client.application(app).delete()
    wait_until(lambda: ada.client.quota().stored == 0)
    ada.client.submit(["true"])


def test_an_accepted_submit_can_be_repeated_when_a_new_one_would_be_refused(campus, ada, bob):
    bob.json("POST", "/modules", new_build(bob, "tool"))
    bob.json("POST", "/hosted", new_hosted("screen", **NOWHERE))
    requests = [
        ("/applications", {"steps": {"main": NOWHERE | {"module": f"{bob.name}/tool"}}}),
        (f"/hosted/{bob.name}%2Fscreen/applications", {}),
        ("/applications", {"steps": {"main": NOWHERE | {"inputs": [ada.upload("f", os.urandom(KIB))]}}}),
    ]

    def submit(key, number):
        path, body = requests[number]
        response = ada.request("POST", path, json=body, headers={"Idempotency-Key": f"{key}{number}"})
        return response.status, response.json().get("id")

    bob.client.share(module="tool", users=ada.name)
    bob.client.share(hosted="screen", users=ada.name)
    accepted = [submit("old", number) for number in range(3)]
    assert [status for status, _ in accepted] == [201] * 3
    bob.client.unshare(module="tool")
    bob.client.unshare(hosted="screen")
    assert (submit("old", 0), submit("new", 0)) == (accepted[0], (400, None))
    campus.admin.client.admin.set_user(ada.name, max_stored=1)
    assert [submit("old", number) for number in range(3)] == accepted
    assert [submit("new", number)[0] for number in range(3)] == [403, 404, 403]


def test_an_administrator_retries_anothers_application_with_an_input_of_their_own(campus, ada):
    app = ada.submit(run=["grep", "right", "f"], inputs=[ada.upload("f", b"wrong")])
    assert ada.wait(app)["state"] == "failed"
    campus.admin.json("POST", f"/applications/{app}/retry", {"inputs": [campus.admin.upload("f", b"right\n")]})
    assert ada.wait(app)["state"] == "succeeded"
    assert ada.client.quota().stored == len(b"wrong" + b"right\n")


def test_an_administrators_lists_of_others_things_are_recorded_once_and_so_is_a_refused_list(campus, ada, bob):
    name = new_name("chief")
    chief = Person(campus.grid.url, campus.admin.client.create_token("admin", user=name).token, name)
    events = chief.request("GET", "/events", preload_content=False)
    ada.submit(**NOWHERE)
    next(line for line in iter(events.readline, b"") if ada.name.encode() in line)
    ada.json("POST", "/modules", new_build(ada, "tool"))
    ada.json("POST", "/hosted", new_hosted())
    for person in (chief, chief, bob):
        for path in ("/modules?shared=true", "/modules", "/hosted", f"/signing/module?module={ada.name}/tool"):
            person.request("GET", path)
    assert bob.request("GET", f"/applications?user={ada.name}").status == 403

    def recorded(person):
        entries = campus.admin.client.admin.audit(user=person.name)
        return [(each.action, each.subject, each.outcome) for each in entries if each.user == person.name]

    assert recorded(chief) == [
        ("resolve_module", f"{ada.name}/tool@1", "done"),
        *((action, "", "done") for action in ("list_hosted", "list_modules", "stream_events")),
    ]
    assert recorded(bob) == [("list_applications", ada.name, "refused")]
    events.close()


def test_the_audit_log_has_acts_refusals_and_looks_at_others_things_but_no_secret(campus, ada):
    admin, app = campus.admin, ada.submit(**NOWHERE)
    assert ada.request("PATCH", f"/users/{ada.name}", json={"weight": 9}).status == 403
    admin.json("PATCH", f"/users/{ada.name}", {"weight": 3})
    for _ in range(3):
        admin.jobs(app)
    admin.json("POST", f"/applications/{app}/cancel")
    assert admin.request("DELETE", f"/tokens/{ada.token}").status == 404
    entries = campus.grid.json("audit", "--user", ada.name, "--since", "1h")
    assert [(each["user"], each["action"], each["outcome"]) for each in entries] == [
        ("admin", "act_on_application:cancel", "done"),
        ("admin", "list_jobs", "done"),
        (ada.name, "set_user", "refused"),
        ("admin", "add_user", "done"),
    ]
    (change,) = admin.client.admin.audit(subject=ada.name, action="set_user", outcome="done")
    assert (change.details, change.address) == ('{"weight":3.0}', "127.0.0.1")
    everything, paged, query = list(admin.client.admin.audit()), [], "limit=7"
    assert "enrol_machine" in {each.action for each in everything}
    assert not [each for each in everything if ada.token in repr(each) or admin.token in repr(each)]
    while query:
        page = admin.json("GET", f"/audit?{query}")
        paged += [each["id"] for each in page["entries"]]
        query = page["next_cursor"] and f"limit=7&cursor={page['next_cursor']}"
    assert paged == [each.id for each in everything]
    assert list(admin.client.admin.audit(until=everything[-1].time)) == []


@pytest.mark.slow
def test_an_act_while_the_coordinator_is_away_is_recorded_when_it_is_back(campus):
    coordinator = psutil.Process(campus.grid.pid("coordinator"))
    coordinator.send_signal(signal.SIGSTOP)
    try:
        assert campus.admin.client.admin.queues()
        assert campus.admin.json("GET", "/queues/parked/messages?limit=13") == []
    finally:
        coordinator.kill()

    def recorded():
        response = campus.admin.request("GET", "/audit?action=peek_queue")
        return response.status == 200 and response.json()["entries"]

    assert [(each["details"], each["outcome"]) for each in wait_until(recorded, 90)] == [("limit=13", "done")]
