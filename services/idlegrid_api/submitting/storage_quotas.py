"""The quota on stored bytes. The coordinator has the limits, and each warehouse knows what a user has in it."""

import time
from contextlib import suppress

from idlegrid_model import routes
from idlegrid_model.errors import ForbiddenError, UnavailableError
from idlegrid_model.grants import Grant
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.quotas import GetQuota, too_many_bytes
from idlegrid_model.storage import MeasureStored
from idlegrid_model.timing import TICK
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.warehouses import Warehouses

# Files move while no coordinator answers, under the last limit that was heard.
_PATIENCE = 2.0


class StorageQuotas:
    def __init__(self, bus: Bus, warehouses: Warehouses) -> None:
        self._bus = bus
        self._warehouses = warehouses
        self._limits: dict[str, int | None] = {}
        self._fresh_until: dict[str, float] = {}

    def doubt_all(self) -> None:
        self._fresh_until.clear()

    async def stored(self, user: str) -> dict[str, int]:
        """In each warehouse that answers."""
        return await self._warehouses.contacts.ask_around(MeasureStored(user))

    async def check(self, user: str) -> Grant:
        """Refuses a user who has more than their quota. Otherwise it is what they may upload."""
        if (most := await self._limit(user)) is None:
            return Grant(user)
        stored = await self.stored(user)
        if (total := sum(stored.values())) > most:
            raise ForbiddenError(too_many_bytes(user, total, 0, most))
        return Grant(user, max_stored=most, stored=stored)

    async def _limit(self, user: str) -> int | None:
        if self._fresh_until.get(user, 0) <= time.monotonic():
            with suppress(UnavailableError):
                quota = await self._bus.ask(routes.partition(GRID_PARTITION), GetQuota(user), _PATIENCE)
                self._limits[user] = quota.max_stored
            self._fresh_until[user] = time.monotonic() + TICK
        return self._limits.get(user)
