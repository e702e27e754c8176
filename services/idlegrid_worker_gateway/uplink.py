"""The gateway's side that faces the broker."""

import asyncio
import secrets
import time

import structlog

from idlegrid_model import routes
from idlegrid_model.messages import Message, Orders, RollCall
from idlegrid_model.protocol import Assignment
from idlegrid_model.timing import TICK
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus
from idlegrid_worker_gateway.lease import Lease
from idlegrid_worker_gateway.roster import Peer, Roster

log = structlog.get_logger()

# A closed socket waits this long for others, to tell one worker's fault from everyone's.
_GATHER_CLOSURES_SECONDS = 0.2


class Uplink:
    def __init__(self, bus: Bus, roster: Roster) -> None:
        self.leased = False
        self.draining = False
        self._bus = bus
        self._roster = roster
        self._news = asyncio.Event()
        self._closures = asyncio.Event()

    def wake(self) -> None:
        self._news.set()

    def leave(self, peer: Peer) -> None:
        self._roster.leave(peer, time.monotonic())
        self._news.set()
        self._closures.set()

    async def run(self) -> None:
        incarnation = secrets.token_hex(8)
        lease = Lease(self._bus, incarnation)
        lease_inbox = await lease.take()
        inbox = await self._bus.open_inbox(topology.private_inbox(routes.gateway(incarnation), routes.GATEWAYS))
        self._roster.begin(incarnation, time.monotonic())
        log.info("lease taken", incarnation=incarnation)
        self.leased = True
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(lease.keep(lease_inbox))
                tasks.create_task(self._bus.serve(inbox, self._handle))
                tasks.create_task(self._send_news())
                tasks.create_task(self._send_notices())
                while True:
                    await self._handle(RollCall())
                    await asyncio.sleep(TICK)
        finally:
            self.leased = False

    async def drain(self) -> None:
        """Sends the workers away, to come back here or to another gateway within the long grace."""
        self.draining = True
        for peer in list(self._roster.peers.values()):
            peer.hang_up()
            self._roster.leave(peer, time.monotonic())
        await self._bus.send_all(self._roster.take_news() + self._roster.take_notices(time.monotonic(), draining=True))

    async def _handle(self, message: Message) -> None:
        match message:
            case Orders():
                rejections = self._roster.relay(message)
                self._log_assignments(message)
                await self._bus.send_all(rejections)
            case RollCall():
                self._roster.call_roll()
                self.wake()
            case _:
                raise TypeError(f"a gateway has no use for {type(message).__name__}")

    def _log_assignments(self, message: Orders) -> None:
        for session, order in message.orders:
            if isinstance(order, Assignment) and (peer := self._roster.peers.get(session)):
                log.info("assignment relayed", worker=peer.hello.ad.name, jobs=order.job_ids())

    async def _send_news(self) -> None:
        while True:
            await self._news.wait()
            self._news.clear()
            announcements, news = self._roster.take_announcements(time.monotonic()), self._roster.take_news()
            # First, so that what a returning worker holds is adopted before its offer can draw the same jobs.
            await self._bus.send_all(announcements)
            await self._bus.send_all(news)

    async def _send_notices(self) -> None:
        while True:
            await self._closures.wait()
            await asyncio.sleep(_GATHER_CLOSURES_SECONDS)
            self._closures.clear()
            await self._bus.send_all(self._roster.take_notices(time.monotonic(), draining=self.draining))
