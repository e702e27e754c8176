"""Quarantine and draining, on a real grid."""

import os
import signal

import pytest

from tests.support.ledger import Ledger
from tests.support.rest import Rest
from tests.support.waiting import wait_until


def states(rest):
    return {worker["name"]: worker["state"] for worker in rest.json("GET", "/workers")}


def test_a_worker_that_fails_every_job_is_quarantined_but_200_runs_of_false_quarantine_nobody(make_grid):
    grid = make_grid(workers=3, cpus=1)
    rest = Rest(grid.url, grid.token)

    failed = rest.wait(rest.submit(run=["false"], array="1-200"))
    assert failed["counts"] == {"failed": 200}
    assert {len(job["attempts"]) for job in rest.jobs(failed["id"])} == {1}
    assert "quarantined" not in states(rest).values()

    script = '[ "$IDLEGRID_WORKER" != local-2 ] || exit 3; sleep 0.1; echo {index}'
    done = grid.cli("run", "--array", "1-60", "--shell", script)
    assert done.stdout.split() == [str(index) for index in range(1, 61)]
    wait_until(lambda: states(rest) == {"local-1": "idle", "local-2": "quarantined", "local-3": "idle"})
    assert "that run well elsewhere" in rest.json("GET", "/workers")[1]["message"]

    others = rest.wait(rest.submit(run=["sleep", "0.1"], array="1-6"))
    assert "local-2" not in {job["attempts"][0]["worker"] for job in rest.jobs(others["id"])}
    assert rest.json("POST", "/workers/local-2/resume")[0]["state"] == "idle"


@pytest.mark.slow
def test_a_drained_worker_finishes_its_job_and_gets_no_other_even_from_a_new_scheduler(make_grid, tmp_path):
    grid, ledger = make_grid(workers=1, cpus=1), Ledger(tmp_path)
    rest = Rest(grid.url, grid.token)
    application = rest.submit(shell=ledger.script, array="1-2")
    ledger.wait_for_starts(1)
    assert rest.request("POST", "/workers/local-9/drain").status == 404
    assert rest.as_new("user", "researcher").request("POST", "/workers/local-1/drain").status == 403
    assert [worker["state"] for worker in rest.json("POST", "/workers/local-1/drain")] == ["draining"]

    for service in ("scheduler", "coordinator"):
        os.kill(grid.pid(service), signal.SIGKILL)
    ledger.let_end()
    grid.start_worker("late")
    wait_until(lambda: grid.cli("wait", application, check=False).returncode == 0, 90)
    assert ledger.starts() == [(1, "local-1"), (2, "late")]
    assert states(rest)["local-1"] == "draining"
    assert rest.json("POST", "/workers/local-1/resume")[0]["state"] == "idle"
