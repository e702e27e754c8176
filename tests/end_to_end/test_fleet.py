"""The load generator of `make scale`, at a small size."""

import asyncio

import pytest

from idlegrid import Grid
from tests.benchmarks.fleet import Fleet
from tests.support.waiting import wait_until_async


@pytest.mark.slow
async def test_a_hundred_workers_dropped_at_once_come_back_and_restart_no_job(make_grid):
    grid = make_grid(workers=0)
    fleet = Fleet(grid.worker_url, grid.join_token)
    try:
        with Grid(grid.url, grid.token) as client:
            await fleet.grow_to(100)
            application = await asyncio.to_thread(client.submit, ["sleep", "1"], array=range(300))
            await wait_until_async(lambda: len(fleet.starts) >= 100)
            fleet.drop_all()
            await asyncio.to_thread(application.wait, 120)
            assert application.counts == {"succeeded": 300}
        assert fleet.disconnections >= 100
        assert (fleet.starts.total(), fleet.stopped) == (300, 0)
    finally:
        await fleet.close()
