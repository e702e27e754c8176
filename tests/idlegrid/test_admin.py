"""delete, events, drain, retention and warehouses, from the command line and from Python."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from idlegrid import ForbiddenError, Grid, InvalidError, NotFoundError
from idlegrid._admin.doctor import judge_probe
from idlegrid._admin.workers import Draining
from tests.support.grid import new_name
from tests.support.waiting import wait_until


@pytest.fixture
def own(make_grid):
    grid = make_grid(cpus=1)
    with Grid(grid.url, grid.token) as client:
        yield grid, client


def test_events_and_deletion(grid, client):
    first, second = (client.submit(["true"], array="1-3").wait(60) for _ in range(2))
    job = client.job(f"{first.id}_0")
    assert [event.event for event in job.events()][-2:] == ["started", "succeeded"]
    assert grid.json("events", f"{first.id}:main[1]")[-1]["worker"] == job.attempts[0].worker

    unasked = grid.cli("delete", first.id, check=False)
    mistyped = grid.cli("delete", "--yes", first.id, f"{second.id}_9", check=False)
    assert (unasked.returncode, "add --yes" in unasked.stderr, mistyped.returncode) == (2, True, 2)
    assert first.status().counts == {"succeeded": 3}

    ids = (f"{first.id}_1", first.id, f"{second.id}_0", f"{second.id}:main[1]")
    assert grid.json("delete", "--yes", *ids) == [{"id": first.id, "jobs": 3}, {"id": f"{second.id}_0", "jobs": 1}]
    assert client.job(f"{second.id}_1").delete() == 1
    second.delete()
    for application in (first, second):
        with pytest.raises(NotFoundError):
            application.status()


def test_looking_after_a_grid(own, tmp_path):
    grid, client = own
    go = tmp_path / "go"
    running = client.submit(shell=f"until [ -e {go} ]; do sleep 0.05; done")
    (worker,) = wait_until(lambda: [each for each in client.workers() if each.running])
    late = grid.cli("workers", "drain", worker.name, "--wait", "--timeout", "0.2s", check=False)
    assert (late.returncode, "with 1 running" in late.stderr) == (124, True)
    queued = client.submit(["true"])
    go.touch()
    (drained,) = client.admin.drain(worker.name, wait=True, timeout=60)
    assert (drained.state, running.wait(60).state, queued.counts) == ("draining", "succeeded", {"queued": 1})
    assert drained.message in grid.cli("workers").stdout
    assert json.loads(grid.cli("workers", "--json", "resume", worker.name).stdout)[0]["message"] is None
    assert queued.wait(60).state == "succeeded"

    assert (grid.cli("retention", "30d", check=False).returncode, client.admin.retention().seconds) == (2, None)
    assert grid.cli("retention", "30d", "--yes").stdout.startswith("30d: ")
    assert client.admin.set_retention(timedelta(hours=1)).seconds == 3600
    assert grid.json("retention", "off") == {"seconds": None}
    with pytest.raises(InvalidError, match="turn it off"):
        client.admin.set_retention("0s")

    (warehouse,) = grid.json("warehouses", "repair")
    assert (warehouse["answers"], warehouse["repairing"]) == (True, False)
    assert grid.cli("warehouses").stdout.splitlines()[1].split()[:2] == [warehouse["name"], "folder"]
    assert "still answers" in grid.cli("warehouses", "forget", warehouse["name"], check=False).stderr
    assert wait_until(lambda: client.admin.doctor().healthy)


@pytest.mark.parametrize(
    ("status", "detail", "remedy"),
    [
        (404, "there is no such file", None),
        (404, "GET /warehouse/main/files/0: not found", "IDLEGRID_PUBLIC_URL"),
        (403, "this URL is not signed to read that", "IDLEGRID_SIGNING_KEY"),
        (404, None, "IDLEGRID_PUBLIC_URL"),
        (200, None, "IDLEGRID_PUBLIC_URL"),
    ],
)
def test_what_answers_at_a_warehouses_address(status, detail, remedy):
    content = json.dumps({"title": "", "status": status, "detail": detail}).encode() if detail else b"<html>"
    finding = judge_probe("main", "http://grid", status, content)
    assert finding is None if remedy is None else remedy in finding.remedy


def test_an_administrator_lists_another_users_applications_and_a_deleted_job_says_so(grid):
    user = new_name("lister")
    token = grid.json("token", "create", "--role", "user", "--user", user)["token"]
    with Grid(grid.url, token) as theirs:
        application = theirs.submit(["echo", "hello"], cpus=1000)
        with pytest.raises(ForbiddenError):
            next(theirs.applications("admin"))
    assert [each["id"] for each in grid.json("status", "--user", user)] == [application.id]
    grid.cli("delete", "--yes", f"{application.id}_0")
    for command in ("logs", "fetch"):
        done = grid.cli(command, f"{application.id}_0", check=False)
        assert (done.returncode, "was deleted" in done.stderr) == (2, True)
    assert grid.json("status", application.id)["state"] == "cancelled"


def test_waiting_for_a_drain_does_not_take_an_owners_coming_and_going_for_a_resume():
    draining = Draining("pc")
    seen = [
        [SimpleNamespace(name="pc", state=state, running=0, master=None, promotion=None)]
        for state in ("owner", "idle", "draining")
    ]
    assert list(map(draining.over, seen)) == [None, None, seen[-1]]
