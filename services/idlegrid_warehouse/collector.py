"""Removes the files that nothing has kept for a grace period. It looks only at those that are due."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from idlegrid_warehouse import metrics
from idlegrid_warehouse.catalogue import PAGE, Entry
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.stocktaking import Stocktaking
from idlegrid_warehouse.tasks import in_thread

_PINS_AT_ONCE = 1000
_SHORTEST_PAUSE = 0.01


class Collector:
    """Each step leaves the work that follows it in the catalogue, so it may be killed between any two."""

    def __init__(self, stock: Stock, stocktaking: Stocktaking) -> None:
        self._stock = stock
        self._catalogue = stock.catalogue
        self._stocktaking = stocktaking

    async def collect(self) -> None:
        grace = self._stock.options.collect_after
        while await self._stock.pins.released_before(time.time() - grace, 1) and await self._in_turn(self._drop_pins):
            pass
        while await self._due(1) and await self._in_turn(self._remove_files):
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
        await self._catalogue.change({pin["sha256"] for pin in released}, due=now)
        await pins.drop(released)

    async def _remove_files(self) -> None:
        now, due = time.time(), await self._due(PAGE)
        kept = await self._stock.pins.kept([entry.sha256 for entry in due])
        kept.update(entry.sha256 for entry in due if entry.stray)
        await self._catalogue.change(kept, due=None, doomed=None)
        promised = {entry.sha256: entry.promised for entry in due if entry.sha256 not in kept and entry.promised > now}
        await self._catalogue.change(promised, due=max(promised.values(), default=now))
        if garbage := [entry.sha256 for entry in due if entry.sha256 not in kept and entry.sha256 not in promised]:
            await self._catalogue.change(garbage, doomed=now)
            await in_thread(self._stock.storage.remove, garbage)
            await self._catalogue.remove_doomed(garbage)
            metrics.COLLECTED.inc(len(garbage))

    async def _due(self, limit: int) -> list[Entry]:
        return await self._catalogue.find({"due": {"$lte": time.time()}}, by="due", limit=limit)
