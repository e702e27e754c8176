"""Which processes the grid has, as they themselves keep saying."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from idlegrid_model import routes
from idlegrid_model.errors import UnavailableError
from idlegrid_model.messages import Message, Outgoing
from idlegrid_model.presence import Presence, WhoIsThere
from idlegrid_model.timing import TICK
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus

_LOOK_EVERY = 1.0
_FRESH_FOR = 1.5 * TICK
_REMEMBERED_FOR = 600.0


class Sighting(NamedTuple):
    presence: Presence
    heard: float

    @property
    def is_present(self) -> bool:
        """A process that has just died still counts, for up to a tick and a half."""
        return not self.presence.leaving and time.monotonic() - self.heard < _FRESH_FOR


class Directory:
    """Listens to the events that are for every service."""

    def __init__(self, bus: Bus, describe: Callable[[], Presence]) -> None:
        self.listeners: list[Callable[[Message], None]] = []
        self._bus = bus
        self._describe = describe
        self._told: Sighting | None = None
        self._sightings: dict[tuple[str, str], Sighting] = {}
        self._news = asyncio.Event()

    def sightings(self, service: str | None = None) -> list[Sighting]:
        """Of the last ten minutes, with the processes that are present first. Those that stopped are there too."""
        found = [each for key, each in sorted(self._sightings.items()) if service in (None, key[0])]
        return sorted(found, key=lambda each: not each.is_present)

    def knows(self, service: str) -> bool:
        return any(key[0] == service for key in self._sightings)

    def locate(self, service: str) -> Presence:
        for sighting in self.sightings(service):
            return sighting.presence
        raise UnavailableError(f"the grid has no {service} yet; try again shortly")

    async def call_roll(self, patience: float) -> float:
        """Waits until all that seemed present have answered. Any that was last heard before the result has not."""
        asked = time.monotonic()
        await self._bus.send(routes.EVERYONE, WhoIsThere())
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while any(each.is_present and each.heard < asked for each in self._sightings.values()):
                    self._news.clear()
                    await self._news.wait()
        return asked

    async def introduce(self) -> None:
        self._told = Sighting(self._describe(), time.monotonic())
        await self._bus.send_all([Outgoing(routes.EVERYONE, self._told.presence)])

    async def run(self) -> None:
        inbox = await self._bus.open_inbox(topology.private_inbox(routes.EVERYONE))
        await self._bus.send(routes.EVERYONE, WhoIsThere())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bus.serve(inbox, self._handle))
            while True:
                await asyncio.sleep(_LOOK_EVERY)
                now, told = time.monotonic(), self._told
                self._sightings = {
                    key: each for key, each in self._sightings.items() if now - each.heard < _REMEMBERED_FOR
                }
                if told is None or now - told.heard > TICK - _LOOK_EVERY or told.presence != self._describe():
                    await self.introduce()

    async def _handle(self, message: Message) -> None:
        if isinstance(message, Presence):
            self._sightings[message.service, message.instance] = Sighting(message, time.monotonic())
            self._news.set()
        elif isinstance(message, WhoIsThere):
            await self.introduce()
        for listener in self.listeners:
            listener(message)
