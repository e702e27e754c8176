"""The socket to the root while the agent works for a master. It holds no jobs, and tells how the worker is."""

import asyncio
import time
from collections.abc import Callable

import aiohttp
import msgspec

from idlegrid_model.promotions import Station
from idlegrid_model.protocol import (
    Capacity,
    Inventory,
    Posting,
    Terms,
    ToWorker,
)
from idlegrid_model.timing import HEARTBEAT, TICK
from idlegrid_worker.connection.passes import Passes
from idlegrid_worker.connection.session import Session
from idlegrid_worker.settings import Settings

_LOOK_EVERY = 0.25
_FIGURES_EVERY = 2.0
"""Its load changes with every job, and the way to the root is the slow one."""


class RootLink:
    def __init__(
        self,
        settings: Settings,
        http: aiohttp.ClientSession,
        observe: Callable[[], tuple[Station, Capacity | None]],
        on_posting: Callable[[Posting], None],
    ) -> None:
        """`observe` also gives what the agent has last told its master."""
        self._observe, self._on_posting = observe, on_posting
        self._link = Session(http, settings.url, settings.identity, settings.ad, Passes(None, tuple), self).link
        self._version = 0
        self._terms: Terms | None = None

    async def run(self) -> None:
        """Raises UnauthorizedError if the root refuses the worker."""
        telling = asyncio.create_task(self._keep_telling())
        try:
            await self._link.run()
        finally:
            telling.cancel()

    def greeting(self) -> tuple[Capacity, Inventory]:
        return self._numbered(self._capacity()), self._inventory()

    def on_frame(self, frame: ToWorker) -> None:
        if isinstance(frame, Posting):
            self._on_posting(frame)
        elif isinstance(frame, Terms):
            # The master's grid enforces them. They are only echoed, so that the root sends them no more.
            self._terms = frame

    def on_disconnect(self) -> None:
        pass

    async def _keep_telling(self) -> None:
        told, told_at, beat_at = None, 0.0, time.monotonic()
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            capacity, now = self._capacity(), time.monotonic()
            if not self._link.connected:
                told = None
                continue
            pause = TICK if capacity == told else _FIGURES_EVERY if told and _essence(capacity) == _essence(told) else 0
            if now >= told_at + pause:
                told, told_at = capacity, now
                self._link.send(self._numbered(capacity))
            if now >= beat_at + HEARTBEAT:
                beat_at = now
                self._link.send(self._inventory())

    def _capacity(self) -> Capacity:
        station, there = self._observe()
        there = there or Capacity(version=0, free_cpus=0, free_memory=0)
        busy = 0 if there.suspended else sum(load.cpus for load in there.loads)
        return Capacity(
            version=0,
            free_cpus=0,
            free_memory=0,
            disk=there.disk,
            running=there.running,
            readings=there.readings,
            terms=self._terms,
            withheld=there.withheld,
            station=msgspec.structs.replace(station, busy_cpus=busy),
        )

    def _numbered(self, capacity: Capacity) -> Capacity:
        self._version += 1
        return msgspec.structs.replace(capacity, version=self._version)

    def _inventory(self) -> Inventory:
        self._version += 1
        return Inventory(version=self._version)


def _essence(capacity: Capacity) -> object:
    station = capacity.station or Station()
    return station.enlistments, station.reign and msgspec.structs.replace(station.reign, jobs=0), capacity.terms
