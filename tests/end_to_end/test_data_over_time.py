"""Deleting and retention, on a real grid: documents and files go, and nothing else does."""

import pytest

from tests.support.rest import Rest
from tests.support.waiting import wait_until

SOON = {"IDLEGRID_COLLECT_AFTER": "1s"}


def documents_of(servers, grid, application):
    database = servers.mongo[f"{grid.backends.database}_coordinator"]
    return sum(
        database[name].count_documents({"application": int(application)}) for name in database.list_collection_names()
    )


def stored(grid):
    return {path.name for path in (grid.local.folder / "warehouse" / "files").glob("*/*")}


def outputs_of(job):
    return {file["sha256"] for attempt in job["attempts"] for file in attempt["outputs"]}


@pytest.mark.slow
def test_a_job_then_its_application_and_then_all_that_is_old_are_deleted(make_grid, servers):
    grid = make_grid(env=SOON)
    rest = Rest(grid.url, grid.token)
    shared = rest.upload("shared", b"an input of both")
    script = "echo secret-{index}; echo $((({index} + 1) / 2)) > out"
    sweep = rest.submit(shell=script, array="1-3", outputs=["out"], inputs=[shared])
    single = rest.submit(run=["cat", "shared"], inputs=[shared])
    assert [rest.wait(each)["state"] for each in (sweep, single)] == ["succeeded"] * 2
    first, twin, last = map(outputs_of, rest.jobs(sweep))
    assert first == twin != last

    for job in (0, 2):
        assert rest.json("DELETE", f"/jobs/{sweep}_{job}")["jobs"] == 1
    wait_until(lambda: stored(grid) == {shared["sha256"], *twin})
    assert [len(job["attempts"]) for job in rest.jobs(sweep)] == [0, 1, 0]
    history = servers.mongo[f"{grid.backends.database}_coordinator"].history
    wait_until(
        lambda: "".join(each["body"] for each in history.find({"application": int(sweep)})).count('"attempt"') == 1
    )
    assert [event["event"] for event in rest.json("GET", f"/jobs/{sweep}_0/events")] == ["submitted", "deleted"]

    assert rest.as_new("user", "other").request("DELETE", f"/applications/{sweep}").status == 404
    assert rest.json("DELETE", f"/applications/{sweep}") == {"id": sweep, "jobs": 3}
    assert [rest.request("GET", f"/applications/{sweep}{part}").status for part in ("", "/jobs")] == [404, 404]
    wait_until(lambda: stored(grid) == {shared["sha256"]} and not documents_of(servers, grid, sweep))

    cancelled = [rest.submit(run=["true"], cpus=64) for _ in range(61)]
    active = cancelled.pop()
    for each in cancelled:
        rest.json("POST", f"/applications/{each}/cancel")
    assert rest.json("GET", "/retention") == {"seconds": None}
    assert rest.as_new("user", "other").request("PUT", "/retention", json={"seconds": 1}).status == 403
    rest.json("PUT", "/retention", {"seconds": 1})
    wait_until(lambda: [each["id"] for each in rest.json("GET", "/applications")["applications"]] == [active])
    wait_until(lambda: not stored(grid))
    assert rest.request("GET", f"/applications/{single}").status == 404


@pytest.mark.slow
def test_100_000_deleted_jobs_leave_no_document_and_no_file(make_grid, servers):
    """The first 2,000 have run, a tenth of them with a file of their own; the others are still queued."""
    grid = make_grid(env=SOON)
    rest = Rest(grid.url, grid.token)
    table = rest.upload("table", b"an input")
    steps = {
        "files": {"shell": "echo {index} > out", "array": "1-200", "outputs": ["out"], "inputs": [table]},
        "lines": {"run": ["echo", "{index}"], "array": "1-1800"},
        "rest": {"run": ["true"], "array": "1-98000", "cpus": 64},
    }
    application = rest.json("POST", "/applications", {"steps": steps})["id"]
    wait_until(lambda: rest.json("GET", f"/applications/{application}?wait=1")["counts"].get("succeeded") == 2000, 120)
    rest.json("POST", f"/applications/{application}/hold")
    wait_until(lambda: documents_of(servers, grid, application) > 200)
    assert len(stored(grid)) == 201

    assert rest.json("DELETE", f"/applications/{application}")["jobs"] == 100_000
    wait_until(lambda: not stored(grid) and not documents_of(servers, grid, application))
