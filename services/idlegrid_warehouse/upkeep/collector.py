"""Removes the files that nothing has kept for a grace period. It looks only at those that are due."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from idlegrid_warehouse import metrics
from idlegrid_warehouse.records.catalogue import PAGE, Entry
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.threads import in_thread
from idlegrid_warehouse.upkeep.coordinators import Coordinators
from idlegrid_warehouse.upkeep.stocktaking import Stocktaking

_PINS_AT_ONCE = 1000
_SHORTEST_PAUSE = 0.01


class Collector:
    """Each step leaves the work that follows it in the catalogue, so it may be killed between any two."""

    def __init__(self, stock: Stock, stocktaking: Stocktaking, coordinators: Coordinators) -> None:
        self._stock = stock
        self._catalogue = stock.catalogue
        self._stocktaking = stocktaking
        self._coordinators = coordinators

    async def collect(self) -> None:
        grace = self._stock.options.collect_after
        while await self._stock.pins.released_before(time.time() - grace, 1) and await self._in_turn(self._drop_pins):
            pass
        began = time.time()
        while await self._due(began, 1) and await self._in_turn(partial(self._remove_files, began)):
            pass

    async def _in_turn(self, step: Callable[[], Awaitable[None]]) -> bool:
        """Everyone else waits during a step, and so has as long again before the next."""
        async with self._stock.locks.collecting():
            began = time.monotonic()
            if not await self._stocktaking.agrees():
                return False
            await step()
        await asyncio.sleep(max(_SHORTEST_PAUSE, time.monotonic() - began))
        return True

    async def _drop_pins(self) -> None:
        now, pins = time.time(), self._stock.pins
        released = await pins.released_before(now - self._stock.options.collect_after, _PINS_AT_ONCE)
        await self._catalogue.change({pin["sha256"] for pin in released}, due=now, released=True)
        await pins.drop(released)

    async def _remove_files(self, due_by: float) -> None:
        due = await self._due(due_by, PAGE)
        kept = await self._stock.pins.kept([entry.sha256 for entry in due])
        kept.update(entry.sha256 for entry in due if entry.stray)
        await self._catalogue.change(kept, due=None, doomed=None, released=None)
        now, unkept = time.time(), [entry for entry in due if entry.sha256 not in kept]
        wait = self._stock.options.collect_after - self._coordinators.working_for()
        spared = {entry.sha256: until for entry in unkept if (until := spared_until(entry, now, wait)) > now}
        await self._catalogue.change(spared, due=max(spared.values(), default=now))
        if garbage := [entry.sha256 for entry in unkept if entry.sha256 not in spared]:
            await self._catalogue.change(garbage, doomed=now)
            await in_thread(self._stock.storage.remove, garbage)
            await self._catalogue.remove_doomed(garbage)
            metrics.COLLECTED.inc(len(garbage))

    async def _due(self, by: float, limit: int) -> list[Entry]:
        return await self._catalogue.find({"due": {"$lte": by}}, by="due", limit=limit)


def spared_until(entry: Entry, now: float, wait: float) -> float:
    """Of a file with no pin. An upload's pin may be waiting for the coordinators, who need `wait` seconds more."""
    may_await_a_pin = entry.promised or not entry.released
    return max(entry.promised, now + wait) if may_await_a_pin else now
