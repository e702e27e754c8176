"""`idlegrid restart`, on a grid with servers of its own."""

import pytest

from tests.support.grid import RunningGrid
from tests.support.load import Load
from tests.support.rest import Rest

pytestmark = pytest.mark.slow


def test_a_rolling_restart_of_everything_restarts_no_job(ledger, tmp_path):
    with RunningGrid(tmp_path / "home") as grid:
        grid.local.scale({"api": 2})
        grid.local.up(workers=1, cpus=3)
        before = grid.pids()
        app = Rest(grid.url, grid.token).submit(shell=ledger.script)
        ledger.wait_for_starts(1)
        with Load(grid, tmp_path).running() as load:
            restarted = grid.json("restart")
        assert {name for name, pid in grid.pids().items() if pid != before[name]} == set(restarted)
        assert before.keys() - set(restarted) == {"supervisor", "epmd", "local-1"}
        load.check_each_job_ran_once()
        assert len(ledger.starts()) == 1

        assert grid.json("restart", "worker") == ["local-1"]
        ledger.wait_for_starts(2)
        ledger.let_end()
        grid.cli("wait", app)
