"""Servers that stay away, and come back."""

import time
from contextlib import contextmanager

import psutil
import pytest

from idlegrid_model.timing import LONG_GRACE, STALE_AFTER
from tests.faults.scene import PATIENCE, Scene, let_pass, outcomes
from tests.support.grid import RunningGrid
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@contextmanager
def killed(grid, service):
    process = psutil.Process(grid.pid(service))
    supervisor = process.parent()
    supervisor.suspend()
    try:
        process.kill()
        yield
    finally:
        supervisor.resume()


def test_a_coordinator_that_stays_down_past_every_grace_restarts_no_job(scene, tmp_path):
    """Half of the jobs end while it is away, and the others run on for a whole grace after it is back."""
    ledger = tmp_path / "ledger"
    ledger.touch()
    gate = f"{tmp_path}/gate$(({{index}} % 2))"
    script = f"echo {{index}} >> {ledger}; until [ -e {gate} ]; do sleep 2; done; echo {{index}} > out{{index}}"
    for name in ("one", "two"):
        scene.start_worker(name, "--cpus", "10")
    application = scene.client.submit(shell=script, array=range(20), outputs="out{index}")
    wait_until(lambda: application.status().counts == {"running": 20}, PATIENCE)
    scene.start_worker("idle")
    scene.wait_for_workers("busy", "busy", "idle")

    with killed(scene.grid, "coordinator"):
        (tmp_path / "gate0").touch()
        let_pass(STALE_AFTER + LONG_GRACE + 1, since=time.monotonic())
        assert scene.grid.pid("coordinator") is None
    scene.grid.local.up()
    back = time.monotonic()
    wait_until(lambda: application.status().counts == {"running": 10, "succeeded": 10}, PATIENCE)
    let_pass(LONG_GRACE + 5, since=back)
    (tmp_path / "gate1").touch()

    application.wait(PATIENCE).fetch(tmp_path)
    assert [[outcome for _, outcome in job] for job in outcomes(application)] == [["succeeded"]] * 20
    assert sorted(map(int, ledger.read_text().split())) == list(range(20))
    assert [int((tmp_path / f"out{index}").read_text()) for index in range(20)] == list(range(20))


def test_what_was_cancelled_with_no_worker_does_not_run_after_everything_restarts(tmp_path, ledger):
    ledger.let_end()
    with RunningGrid(tmp_path / "home") as grid:
        grid.local.up(workers=0)
        with Scene(grid) as scene:
            cancelled = scene.client.submit(shell=ledger.script, array="1-5", priority=1)
            kept = scene.client.submit(shell=ledger.script)
            scene.cli("cancel", cancelled.id)
            before = {process.pid for process in grid.local.processes()}
            grid.local.down()
            grid.local.up()
            assert before.isdisjoint(process.pid for process in grid.local.processes())

            scene.start_worker("late")
            assert kept.wait(PATIENCE).state == "succeeded"
            assert (cancelled.status().counts, ledger.starts()) == ({"cancelled": 5}, [(0, "late")])
            unknown = scene.cli("cancel", int(kept.id) + 16, check=False)
            assert unknown.returncode == 2 and "no application" in unknown.stderr
