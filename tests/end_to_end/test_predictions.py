"""The time left, and a straggler's second attempt, on a real grid."""

import os
import signal

import pytest

from idlegrid import Grid
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_a_straggler_is_outrun_across_a_restart_and_what_was_learned_outlasts_it(make_grid):
    grid = make_grid(workers=2, cpus=1)
    script = 'echo "on $IDLEGRID_WORKER"; [ "$IDLEGRID_ATTEMPT" = 2 ] || sleep 600; sleep 1; echo done'
    id = grid.json("submit", "--speculate", "--estimate", "2s", "--shell", script)["id"]
    application = Grid(grid.url, grid.token).application(id)
    wait_until(lambda: application.seconds_left is not None)
    assert "time left: about" in grid.cli("status", id).stdout
    os.kill(grid.pid("coordinator"), signal.SIGKILL)

    followed = grid.cli("attach", id)
    (job,) = application.jobs()
    first, second = job.attempts
    assert followed.stdout == f"on {first.worker}\non {second.worker}\ndone\n"
    assert f"since attempt 2 on {second.worker} succeeded first" in followed.stderr
    assert (first.reason, first.worker != second.worker) == ("outrun", True)
    assert "speculated" in [event.event for event in job.events()]

    os.kill(grid.pid("coordinator"), signal.SIGKILL)
    again = Grid(grid.url, grid.token).application(grid.json("submit", "--shell", script)["id"])
    (step,) = again.steps()
    assert (step.prediction.basis, step.prediction.jobs) == ("timed", 1)
