"""The one message that a gateway holds unacknowledged. If the gateway dies or hangs, the broker sends it on."""

import asyncio

from idlegrid_model.errors import UnavailableError
from idlegrid_model.messages import GatewayLost
from idlegrid_model.routes import Grace
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.inbox import Delivery, Inbox, acknowledge

# Well within the broker's consumer timeout, which is 30 minutes by default.
_ROLL_SECONDS = 300
_DELIVERY_SECONDS = 10


class Lease:
    def __init__(self, bus: Bus, incarnation: str) -> None:
        self._bus = bus
        self._incarnation = incarnation
        self._plan = topology.lease_queue(incarnation)
        self._held: list[Delivery] = []

    async def take(self) -> Inbox:
        inbox = await self._bus.open_inbox(self._plan)
        await self._roll(inbox)
        return inbox

    async def keep(self, inbox: Inbox) -> None:
        while True:
            await asyncio.sleep(_ROLL_SECONDS)
            await self._roll(inbox)

    async def _roll(self, inbox: Inbox) -> None:
        """The new one is held before the old one is let go."""
        message = await self._bus.codec.encode(GatewayLost(Grace.LONG, self._incarnation))
        await self._bus.link.publish("", self._plan.name, message)
        old, self._held = self._held, await inbox.take(timeout=_DELIVERY_SECONDS)
        if not self._held:
            raise UnavailableError("the broker did not deliver the gateway's lease")
        await acknowledge(old)
