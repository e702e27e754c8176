"""The worker's side of its contracts with the real gateway, coordinator and warehouse."""

import os
import signal

import pytest

from idlegrid import Grid
from tests.support.waiting import wait_until


def test_large_and_identical_files_go_up_and_come_down(grid, tmp_path):
    make = {"array": "1-4", "shell": "seq 500000 | tee big{index}; echo same > small{index}"}
    steps = {
        "make": {**make, "outputs": ["big{index}", "small{index}"]},
        "use": {"needs": ["make"], "shell": "cat small* big* > all", "outputs": ["all"]},
    }
    numbers = b"".join(b"%d\n" % number for number in range(1, 500_001))
    with Grid(grid.url, grid.token) as client:
        application = client.submit_workflow({"steps": steps}).wait(60)
        application.fetch(tmp_path)
        assert [job.stdout() == numbers for job in application.jobs(step="make")] == [True] * 4
    assert (tmp_path / "all").read_bytes() == b"same\n" * 4 + numbers * 4


def test_short_jobs_that_are_handed_ahead_run_once_each(grid, tmp_path):
    with Grid(grid.url, grid.token) as client:
        application = client.submit(shell=f"echo {{index}} >> {tmp_path}/ledger", array=range(500)).wait(60)
        assert application.counts == {"succeeded": 500}
    assert sorted(map(int, (tmp_path / "ledger").read_text().split())) == list(range(500))


def test_a_line_can_be_read_while_its_job_runs_and_after_it_is_cancelled(grid):
    with Grid(grid.url, grid.token) as client:
        application = client.submit(shell="echo first; sleep 300")
        [job] = application.jobs()
        wait_until(lambda: job.refresh().stdout() == b"first\n")
        application.cancel()
        wait_until(lambda: job.refresh().attempts[0].stdout is not None)
        assert (job.attempts[0].outcome, job.stdout()) == ("cancelled", b"first\n")


def test_a_restarted_worker_delivers_a_result_and_the_job_does_not_run_again(make_grid, tmp_path):
    grid = make_grid(workers=0)
    worker, warehouse = grid.start_worker("pc"), grid.pid("warehouse")
    journal = grid.home / "extra-workers" / "pc" / "results.log"
    script = f"cd {tmp_path}; echo >> ledger; until [ -e go ]; do sleep 0.01; done; cd -; echo data > out"
    with Grid(grid.url, grid.token) as client:
        application = client.submit(shell=script, outputs=["out"])
        wait_until((tmp_path / "ledger").exists)
        os.kill(warehouse, signal.SIGSTOP)
        try:
            (tmp_path / "go").touch()
            wait_until(lambda: journal.exists() and journal.stat().st_size)
            worker.kill()
            worker.wait()
        finally:
            os.kill(warehouse, signal.SIGCONT)
        grid.start_worker("pc")
        application.wait(60).fetch(tmp_path)
    assert ((tmp_path / "out").read_text(), (tmp_path / "ledger").read_text()) == ("data\n", "\n")


@pytest.mark.slow
def test_files_and_live_logs_get_past_a_frozen_warehouse(make_grid, tmp_path):
    grid = make_grid()
    grid.cli("scale", "warehouse=2")
    contents = {f"in{number}": os.urandom(100) for number in range(12)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    script = (
        f"echo begun; until [ -e {tmp_path}/go ]; do sleep 0.1; done; for f in in*; do (cat $f; echo) > out$f; done"
    )
    with Grid(grid.url, grid.token) as client:
        frozen = grid.pid("warehouse-2")
        os.kill(frozen, signal.SIGSTOP)
        try:
            application = client.submit(shell=script, inputs=tmp_path / "in*", outputs="out*", replicas=1)
            [job] = application.jobs()
            wait_until(lambda: job.stdout() == b"begun\n", timeout=90)
            (tmp_path / "go").touch()
            fetched = application.wait(90).fetch(tmp_path / "back")
        finally:
            os.kill(frozen, signal.SIGCONT)
    assert {path.name: path.read_bytes() for path in fetched} == {
        f"out{name}": content + b"\n" for name, content in contents.items()
    }
