import asyncio
from functools import partial

from idlegrid_coordinator.core.jobs.pins import Claim, Keeping
from idlegrid_coordinator.errands.pinning import Pinning
from idlegrid_model.messages import Reports
from tests.support.waiting import wait_until_async


class SlowWarehouses:
    def __init__(self):
        self.asked = []
        self.free = asyncio.Event()

    async def pin(self, pin):
        self.asked.append(len(pin.hashes))
        await self.free.wait()
        return []


async def test_warehouses_that_fall_behind_get_larger_pins_and_not_more():
    warehouses, done = SlowWarehouses(), []
    async with asyncio.TaskGroup() as tasks:
        pinning = Pinning(warehouses, tasks)
        for job in range(100):
            claim = Claim(Keeping("researcher", "holder"), f"hash of {job}", job=job)
            pinning.pin_results(Reports([]), [claim], partial(done.append, job))
            await wait_until_async(lambda job=job: len(warehouses.asked) > min(job, 1))
        assert done == []
        warehouses.free.set()
    assert (warehouses.asked, sorted(done)) == ([1, 1, 98], list(range(100)))
