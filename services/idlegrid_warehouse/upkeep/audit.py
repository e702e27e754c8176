"""Asks the coordinator whether what is kept is still wanted, since a Release may be lost."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TypeVar

import structlog

from idlegrid_model import routes
from idlegrid_model.errors import GridError, UnavailableError
from idlegrid_model.ids import partition_of_application, partition_of_holder
from idlegrid_model.requests import Request
from idlegrid_model.storage import FindDeleted, FindReleased
from idlegrid_runtime.bus import ANSWER_TIMEOUT, Bus
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.threads import in_thread
from idlegrid_warehouse.upkeep.passes import sweep

log = structlog.get_logger()

# A holder's files are pinned before it is made, and until then the coordinator would call it released.
_MADE_WITHIN = 3 * ANSWER_TIMEOUT
_BATCH = 1000
_BATCHES_PER_ROUND = 5

Key = TypeVar("Key", str, int)


class Auditor:
    def __init__(self, stock: Stock, bus: Bus) -> None:
        self._stock = stock
        self._bus = bus
        self._grace = stock.options.collect_after

    async def audit_pins(self) -> None:
        await sweep(self._stock.catalogue, "audit of pins", self._grace, self._next_holders, _BATCHES_PER_ROUND)

    async def audit_logs(self) -> None:
        """A log names only its application, which may have no pins, and may be written to after the Release."""
        await sweep(self._stock.catalogue, "audit of logs", self._grace, self._next_logs, _BATCHES_PER_ROUND)

    async def _next_holders(self, place: str) -> str | None:
        holders = await self._stock.pins.holders(place, _BATCH)
        async for holder in self._unwanted(holders, max(self._grace, _MADE_WITHIN), partition_of_holder, FindReleased):
            await self._stock.pins.release_holder(holder, up_to=holders[holder])
        return min(holders, default=None)

    async def _next_logs(self, place: str) -> str | None:
        logs = self._stock.folder.logs
        applications = await in_thread(logs.applications, int(place or -1), _BATCH)
        async for id in self._unwanted(applications, self._grace, partition_of_application, FindDeleted):
            await in_thread(logs.remove, id)
        return str(max(applications)) if applications else None

    async def _unwanted(
        self,
        times: Mapping[Key, float],
        least_age: float,
        partition_of: Callable[[Key], int],
        question: Callable[[dict[Key, float]], Request[list[Key]]],
    ) -> AsyncIterator[Key]:
        """One request to each partition."""
        batches: defaultdict[int, dict[Key, float]] = defaultdict(dict)
        for key, at in times.items():
            if at < time.time() - least_age:
                batches[partition_of(key)][key] = at
        for partition, batch in batches.items():
            try:
                for key in await self._bus.ask(routes.partition(partition), question(batch)):
                    yield key
            except UnavailableError:
                raise
            except GridError as error:
                log.warning("a partition could not be audited", partition=partition, cause=str(error))
