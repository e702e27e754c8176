"""Whether the storage and the catalogue belong together.

Both carry one random word, the generation. If either loses it, or they differ, one of them has been wiped or
swapped: nothing is collected until stock has been taken, and the new generation tells the peers to repair.
"""

import secrets
import time

import structlog

from idlegrid_model.errors import GridError, InvalidError
from idlegrid_warehouse.records.catalogue import PAGE
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.threads import from_thread, in_thread

log = structlog.get_logger()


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
            await stock.catalogue_format.open()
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
