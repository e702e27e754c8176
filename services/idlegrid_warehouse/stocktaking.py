"""Whether the storage and the catalogue belong together, and whether the files are as the catalogue says.

Both carry one random word, the generation. If either loses it, or they differ, one of them has been wiped or
swapped: nothing is collected until stock has been taken, and the new generation tells the peers to repair.
"""

import asyncio
import secrets
import time

import structlog

from idlegrid_model.errors import GridError, InvalidError
from idlegrid_warehouse.catalogue import PAGE, Entry
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.tasks import from_thread, in_thread

log = structlog.get_logger()

# A small file costs the disk about as much as this many bytes do.
_SEEK_BYTES = 128 * 1024


class Stocktaking:
    def __init__(self, stock: Stock) -> None:
        self.generation = ""
        self.problem = ""
        """Why the storage cannot be used."""

        self._stock = stock
        self._agreed_at = time.time()

    async def agrees(self) -> bool:
        began = time.time()
        labelled = await self.read_label()
        if not labelled or labelled != await self._stock.catalogue.note("generation"):
            return False
        self.generation, self._agreed_at = labelled, began
        return True

    async def watch(self) -> None:
        """Also looks at one file, which soon finds out if many have been removed from beside the label."""
        if not await self.agrees():
            self._stock.needs_repair.set()
        elif sample := await self._stock.catalogue.find({"_id": {"$gt": secrets.token_hex(32)}}, by="_id", limit=1):
            async with self._stock.holding([sample[0].sha256]):
                pass

    async def settle(self) -> None:
        stock = self._stock
        if await self.agrees():
            return
        async with stock.locks.taking_stock():
            if await self.agrees():
                return
            log.info("taking stock")
            await stock.create_indexes()
            async for hashes in from_thread(stock.storage.listing()):
                for start in range(0, len(hashes), PAGE):
                    await self._protect(hashes[start : start + PAGE])
            await self.begin_generation()

    async def begin_generation(self) -> None:
        """Vouches that the catalogue accounts for every file."""
        stock, generation = self._stock, secrets.token_hex(8)
        await in_thread(stock.storage.write_label, f"{stock.options.name} {generation}")
        await stock.catalogue.write_note("generation", generation)
        self.generation = generation

    async def scrub_if_due(self) -> None:
        """A restart resumes it."""
        catalogue, options = self._stock.catalogue, self._stock.options
        began, after = await catalogue.note("scrub", (0, None))
        if after is None:
            if time.time() - began < options.scrub_every:
                return
            began, after = time.time(), ""
        async for page in catalogue.pages({}, after):
            await self._check(page, options.scrub_rate)
            await catalogue.write_note("scrub", (began, page[-1].sha256))
        await catalogue.write_note("scrub", (began, None))
        # The copies are counted as often, in case a reason for repair has been missed.
        await catalogue.write_note("surveyed", None)

    async def check_everything(self) -> None:
        async for page in self._stock.catalogue.pages({}):
            await self._check(page, None)

    async def _check(self, page: list[Entry], rate: float | None) -> None:
        stock = self._stock
        found = await in_thread(stock.storage.look, [entry.sha256 for entry in page])
        await stock.ask_for_repair([entry.sha256 for entry in page if entry.sha256 not in found])
        for sha256, seen in found.items():
            try:
                await stock.inspector.check(sha256, seen, rate)
            except GridError as error:
                # One file that cannot be read must not keep the rest from being checked, but an outage stops it.
                await self.agrees()
                log.warning("a file could not be checked", sha256=sha256, cause=str(error))
            await asyncio.sleep(_SEEK_BYTES / rate if rate else 0)

    async def _protect(self, hashes: list[str]) -> None:
        """This catalogue's word that nothing keeps a file is worth nothing, unless the file has only just come."""
        stock = self._stock
        entries, pinned = await stock.catalogue.entries(hashes), await stock.pins.tallies(hashes)
        unknown = [sha256 for sha256 in hashes if sha256 not in entries]
        await stock.catalogue.add_strays(await in_thread(stock.storage.look, unknown))
        doubtful = [sha256 for sha256, each in entries.items() if sha256 not in pinned and each.added < self._agreed_at]
        await stock.catalogue.change(doubtful, stray=True, doomed=None)

    async def read_label(self) -> str:
        storage, own_name = self._stock.storage, self._stock.options.name
        try:
            name, _, generation = (await in_thread(storage.read_label)).partition(" ")
            if generation and name != own_name:
                raise InvalidError(
                    f"{storage.place} belongs to the warehouse {name!r}, not to {own_name!r}; give each its own, "
                    "or remove the file `label` there to hand it over"
                )
        except GridError as error:
            self.problem = str(error)
            raise
        self.problem = ""
        return generation
