"""Hashes every file, to find the rot that has left no other trace."""

import asyncio

import structlog

from idlegrid_model.errors import GridError
from idlegrid_warehouse.records.catalogue import Entry
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.threads import in_thread
from idlegrid_warehouse.upkeep.passes import sweep
from idlegrid_warehouse.upkeep.stocktaking import Stocktaking

log = structlog.get_logger()

# A small file costs the disk about as much as this many bytes do.
_SEEK_BYTES = 128 * 1024


class Scrubber:
    def __init__(self, stock: Stock, stocktaking: Stocktaking) -> None:
        self._stock = stock
        self._stocktaking = stocktaking

    async def scrub_if_due(self) -> None:
        catalogue = self._stock.catalogue
        if await sweep(catalogue, "scrub", self._stock.options.scrub_every, self._next_page):
            # The copies are counted as often, in case a reason for repair has been missed.
            await catalogue.write_note("surveyed", None)

    async def check(self, page: list[Entry], rate: float | None) -> None:
        stock = self._stock
        found = await in_thread(stock.storage.look, [entry.sha256 for entry in page])
        await stock.ask_for_repair([entry.sha256 for entry in page if entry.sha256 not in found])
        for sha256, seen in found.items():
            try:
                await stock.inspector.check(sha256, seen, rate)
            except GridError as error:
                # One file that cannot be read must not keep the rest from being checked, but an outage stops it.
                await self._stocktaking.agrees()
                log.warning("a file could not be checked", sha256=sha256, cause=str(error))
            await asyncio.sleep(_SEEK_BYTES / rate if rate else 0)

    async def _next_page(self, after: str) -> str | None:
        if not (page := await self._stock.catalogue.page({}, after)):
            return None
        await self.check(page, self._stock.options.scrub_rate)
        return page[-1].sha256
