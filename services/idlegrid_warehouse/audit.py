"""Asks the coordinator whether what is kept is still wanted, since a Release may be lost."""

import asyncio
import time
from collections import defaultdict

import structlog

from idlegrid_model import routes
from idlegrid_model.errors import GridError, NotFoundError, UnavailableError
from idlegrid_model.ids import Target, partition_of_application, partition_of_holder
from idlegrid_model.requests import GetApplication
from idlegrid_model.storage import FindReleased
from idlegrid_model.tokens import ADMIN_USER, Caller, Role
from idlegrid_runtime.bus import ANSWER_TIMEOUT, Bus
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.tasks import in_thread

log = structlog.get_logger()

# A holder's files are pinned before it is made, and until then the coordinator would call it released.
_MADE_WITHIN = 3 * ANSWER_TIMEOUT
_HOLDERS_PER_REQUEST = 500
_PAUSE = 0.01
_AUDITOR = Caller(ADMIN_USER, Role.ADMIN)


class Auditor:
    def __init__(self, stock: Stock, bus: Bus) -> None:
        self._stock = stock
        self._bus = bus

    async def audit_if_due(self) -> None:
        began, grace = time.time(), self._stock.options.collect_after
        if began - await self._stock.catalogue.note("audited", 0) >= grace:
            await self._audit_pins(older_than=began - max(grace, _MADE_WITHIN))
            await self._audit_logs(older_than=began - grace)
            await self._stock.catalogue.write_note("audited", began)

    async def _audit_pins(self, older_than: float) -> None:
        batches: defaultdict[int, dict[str, float]] = defaultdict(dict)
        async for holder, latest in self._stock.pins.holders():
            if latest < older_than:
                partition = partition_of_holder(holder)
                batches[partition][holder] = latest
                if len(batches[partition]) == _HOLDERS_PER_REQUEST:
                    await self._release_unwanted(partition, batches.pop(partition))
            await asyncio.sleep(_PAUSE)
        for partition, holders in batches.items():
            await self._release_unwanted(partition, holders)

    async def _release_unwanted(self, partition: int, holders: dict[str, float]) -> None:
        for holder in await self._bus.ask(routes.partition(partition), FindReleased(holders)):
            await self._stock.pins.release_holder(holder, up_to=holders[holder])

    async def _audit_logs(self, older_than: float) -> None:
        """A log names only its application, which may have no pins, and may be written to after the Release."""
        folder = self._stock.folder
        for id in await in_thread(folder.applications_with_logs, older_than):
            try:
                await self._bus.ask(
                    routes.partition(partition_of_application(id)), GetApplication(_AUDITOR, Target(id))
                )
            except NotFoundError:
                await in_thread(folder.remove_logs, id)
            except GridError as error:
                if isinstance(error, UnavailableError):
                    raise
                log.warning("an application's logs could not be audited", application=id, cause=str(error))
            await asyncio.sleep(_PAUSE)
