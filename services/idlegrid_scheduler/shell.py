"""The scheduler's I/O: take what is waiting, run one round, publish the proposals."""

import asyncio
import secrets
import time
from datetime import UTC, datetime

import structlog

from idlegrid_model import routes
from idlegrid_model.messages import Demand, GatewayLost, Message, Offers, Outgoing, RollCall, Tick
from idlegrid_model.requests import ListWorkers
from idlegrid_model.timing import TICK
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.inbox import Inbox, acknowledge
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.views import list_workers

log = structlog.get_logger()

# An active scheduler gets a message at least every tick. After a longer silence another replica has been active.
_STANDBY_AFTER = 2 * TICK


class Scheduler:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._pool = Pool(secrets.token_hex(4))

    async def run(self) -> None:
        inbox = await self._bus.open_inbox(topology.scheduler_inbox())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bus.keep_ticking(routes.SCHEDULER))
            await self._schedule(inbox)

    async def _schedule(self, inbox: Inbox) -> None:
        last_message = -float("inf")
        while True:
            expiry = self._pool.next_expiry()
            deliveries = await inbox.take(timeout=None if expiry is None else expiry - time.monotonic())
            now = time.monotonic()
            if deliveries:
                if now - last_message > _STANDBY_AFTER:
                    await self._activate()
                last_message = now
            for delivery in deliveries:
                await self._bus.respond(delivery, self._handle(delivery.message, now))
            await self._bus.send_all(schedule(self._pool, now))
            await acknowledge(deliveries)

    async def _activate(self) -> None:
        log.info("active")
        await self._bus.send_all([Outgoing(routes.GATEWAYS, RollCall()), Outgoing(routes.USER_PARTITIONS, Tick())])

    async def _handle(self, message: Message, now: float) -> object:
        match message:
            case Demand():
                self._pool.on_demand(message, now)
            case Offers():
                self._pool.on_offers(message, now, datetime.now(UTC))
            case GatewayLost():
                self._pool.on_gateway_lost(message.gateway)
            case Tick():
                self._pool.forget_silent(now)
            case ListWorkers():
                return list_workers(self._pool)
            case _:
                raise TypeError(f"the scheduler has no use for {type(message).__name__}")
        return None
