"""Where the warehouses and gateways are, as they themselves keep saying."""

import asyncio
from collections.abc import Callable

from idlegrid_model import routes
from idlegrid_model.errors import UnavailableError
from idlegrid_model.messages import Location, Message, WhoIsThere
from idlegrid_model.timing import TICK
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus


class Directory:
    """Listens to the events that are for every service."""

    def __init__(self, bus: Bus) -> None:
        self.own: Location | None = None
        self.listeners: list[Callable[[Message], None]] = []
        self._bus = bus
        self._latest: dict[str, Location] = {}

    def knows(self, service: str) -> bool:
        return service in self._latest

    def locate(self, service: str) -> Location:
        if service not in self._latest:
            raise UnavailableError(f"the grid has no {service} yet; try again shortly")
        return self._latest[service]

    async def run(self) -> None:
        inbox = await self._bus.open_inbox(topology.private_inbox(routes.EVERYONE))
        await self._bus.send(routes.EVERYONE, WhoIsThere())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bus.serve(inbox, self._handle))
            while True:
                await asyncio.sleep(TICK)
                await self._introduce()

    async def _handle(self, message: Message) -> None:
        if isinstance(message, Location):
            # Of several warehouses, every service must choose the same one.
            if message.name <= self._latest.get(message.service, message).name:
                self._latest[message.service] = message
        elif isinstance(message, WhoIsThere):
            await self._introduce()
        for listener in self.listeners:
            listener(message)

    async def _introduce(self) -> None:
        if self.own is not None:
            await self._bus.send(routes.EVERYONE, self.own)
