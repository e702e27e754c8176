"""The REST API of a real grid."""

import json
import os
import re
import secrets
from concurrent.futures import ThreadPoolExecutor

import openapi_spec_validator
import pytest
import urllib3

from idlegrid_model.file_schema import workflow_schema
from idlegrid_model.limits import MAX_MESSAGE_BYTES
from tests.support.grid import new_name
from tests.support.rest import Rest
from tests.support.waiting import wait_until

NOWHERE = {"run": ["true"], "cpus": 4000}


@pytest.fixture
def rest(grid):
    return Rest(grid.url, grid.token)


def operations(rest):
    for path, methods in rest.json("GET", "/openapi.json")["paths"].items():
        for method in methods:
            concrete = re.sub(r"\{\w+\}", "1", path.replace("{action}", "cancel").replace("{verb}", "share"))
            yield method.upper(), concrete.removeprefix("/api/v1")


def test_the_openapi_document_is_valid_and_comes_from_the_types(rest):
    document = rest.json("GET", "/openapi.json")
    openapi_spec_validator.validate(document)
    assert "each_row" in document["components"]["schemas"]["Step"]["properties"]


def test_every_route_but_the_health_checks_needs_a_token(grid, rest):
    everything = list(operations(rest))
    assert len(everything) > 15
    worker = rest.as_new("worker")
    for method, path in everything:
        for token in (None, "wrong", "two words"):
            assert Rest(grid.url, token).request(method, path).status == 401, path
        assert worker.request(method, path).status == (200 if path == "/info" else 403), path
    for check in ("healthz", "readyz"):
        assert urllib3.request("GET", f"{grid.url}/{check}").status == 200


def test_an_editor_gets_the_schema_of_workflow_files_without_a_token(grid):
    assert urllib3.request("GET", f"{grid.url}/workflow.schema.json").json() == workflow_schema()


def test_only_a_workers_token_opens_the_gateway(grid, rest):
    url = f"{grid.worker_url}/worker/v1/connect"
    callers = ({}, rest.as_new("user").headers)
    assert [urllib3.request("GET", url, headers=headers).status for headers in callers] == [401, 403]


def test_a_job_runs_from_plain_json(rest):
    source = rest.upload("in.txt", b"hello\n")
    app = rest.submit(shell="tr a-z A-Z < in.txt | tee out.txt", inputs=[source], outputs=["out.txt"], timeout=30)
    assert rest.wait(app)["counts"] == {"succeeded": 1}
    (attempt,) = rest.json("GET", f"/jobs/{app}:main")["attempts"]
    assert rest.request("GET", f"/files/{attempt['outputs'][0]['sha256']}").data == b"HELLO\n"
    logs = f"/jobs/{app}_0/logs"
    assert rest.request("GET", logs).data == b"HELLO\n"
    assert rest.request("GET", logs, headers={"Range": "bytes=4-"}).data == b"O\n"
    assert rest.request("GET", logs, headers={"Range": "bytes=6-"}).status == 416
    assert rest.request("GET", f"{logs}?attempt=2").status == 404


def test_one_key_makes_one_application_however_often_it_is_sent(rest):
    headers = {"Idempotency-Key": secrets.token_hex()}

    def post(name="once"):
        return rest.request("POST", "/applications", headers, json={"name": name, "steps": {"main": {"run": ["true"]}}})

    with ThreadPoolExecutor(4) as pool:
        assert len({(each.status, each.json()["id"]) for each in pool.map(lambda _: post(), range(8))}) == 1
    assert post("another").status == 409


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "got `null`"),
        (b"{", "body is wrong"),
        (b'{"name": "\xff"}', "body is wrong"),
        ({"run": "true"}, "Expected `array"),
        ({"run": ["true"], "cpu": 2}, "unknown field `cpu`"),
        ({"run": ["true"], "outputs": ["../x"]}, "leads out"),
        ({"run": ["true"], "module": "absent"}, "no module 'absent'"),
        ({"run": ["true"], "after": ["99999999"]}, "no application 99999999"),
        ({"run": ["true"], "inputs": [{"path": "gone", "sha256": "0" * 64, "size": 1}]}, "'gone' is not in the"),
    ],
)
def test_a_bad_submit_gets_a_problem_document_and_submits_nothing(rest, body, cause):
    before = rest.json("GET", "/applications?limit=1")["applications"]
    data = body if isinstance(body, bytes) else json.dumps({"steps": {"main": body}})
    response = rest.request("POST", "/applications", body=data)
    assert (response.status, response.headers["Content-Type"]) == (400, "application/problem+json")
    assert cause in response.json()["detail"]
    after = rest.json("GET", "/applications?limit=1")["applications"]
    assert [each["id"] for each in after] == [each["id"] for each in before]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/applications/99999999", 404),
        ("/applications/x", 400),
        ("/applications/1?wait=soon", 400),
        ("/applications/1?wait=nan", 400),
        ("/applications/1?wiat=1", 400),
        ("/applications/1/jobs?state=done", 400),
        ("/applications/1/jobs?cursor=2_0", 400),
        ("/jobs/%ff", 400),
        ("/files/abc", 400),
        ("/nothing", 404),
    ],
)
def test_a_bad_id_or_query_gets_a_problem_document(rest, path, status):
    response = rest.request("GET", path)
    assert (response.status, response.json()["status"]) == (status, status)


def test_a_user_sees_only_their_own_and_the_local_workers_leave_their_jobs_alone(rest):
    other = rest.as_new("user", new_name("visitor"))
    theirs, mine = other.submit(run=["true"]), rest.submit(run=["true"])
    assert rest.wait(mine)["state"] == "succeeded"
    assert other.request("GET", f"/applications/{mine}").status == 404
    assert other.request("POST", "/tokens", json={"role": "admin"}).status == 403
    (listed,) = other.json("GET", "/applications")["applications"]
    assert (listed["id"], listed["counts"]) == (theirs, {"queued": 1})
    assert rest.json("POST", f"/applications/{theirs}/cancel")["state"] == "cancelled"


def test_a_revoked_token_stops_working(grid, rest):
    issued = rest.json("POST", "/tokens", {"role": "user"})
    holder = Rest(grid.url, issued["token"])
    assert issued["token"] not in json.dumps(holder.json("GET", "/tokens"))
    rest.json("DELETE", f"/tokens/{issued['id']}")
    wait_until(lambda: holder.request("GET", "/info").status == 401, timeout=10)


def test_applications_are_listed_newest_first_by_cursor(rest):
    other = rest.as_new("user", new_name("lister"))
    ids = [other.submit(**NOWHERE) for _ in range(3)]
    first = other.json("GET", "/applications?limit=2")
    second = other.json("GET", f"/applications?limit=2&cursor={first['next_cursor']}")
    assert [each["id"] for each in first["applications"] + second["applications"]] == ids[::-1]
    assert second["next_cursor"] is None


def test_a_wait_can_end_at_a_change_or_a_stall_and_events_tell_of_it(rest):
    events = rest.request("GET", "/events", preload_content=False)
    app = rest.submit(**NOWHERE)
    status = rest.json("GET", f"/applications/{app}?wait=0.05")
    with ThreadPoolExecutor() as pool:
        queries = ["stalled=true", f"since={status['revision']}"]
        waits = [pool.submit(rest.json, "GET", f"/applications/{app}?wait=60&{query}") for query in queries]
        rest.json("POST", f"/jobs/{app}_0/hold")
        assert [each.result(timeout=30)["counts"] for each in waits] == [{"held": 1}] * 2
    lines = iter(lambda: events.readline(), b"")
    statuses = (json.loads(line.removeprefix(b"data:")) for line in lines if line.startswith(b"data:"))
    assert next(each for each in statuses if each["id"] == app and each["stalled"])["counts"] == {"held": 1}
    events.close()


def test_a_table_too_large_for_the_broker_or_one_document_goes_through(rest):
    lines = [os.urandom(500).hex() for _ in range(5 * MAX_MESSAGE_BYTES // 1000)]
    app = rest.submit(**NOWHERE, each_line=lines)
    rest.json("GET", "/applications?limit=1")
    assert rest.json("GET", f"/jobs/{app}_{len(lines) - 1}")["params"] == {"line": lines[-1]}
    assert rest.json("POST", f"/applications/{app}/cancel")["changed"] == len(lines)
