"""The scheduler's I/O: take what is waiting, run one round, publish the proposals."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import structlog
from prometheus_client import Counter, Gauge

from idlegrid_model import routes
from idlegrid_model.errors import GridError
from idlegrid_model.messages import Message
from idlegrid_model.outlines import PlanOutline
from idlegrid_model.plans import Plan
from idlegrid_model.timing import TICK
from idlegrid_runtime import metrics, topology
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.inbox import Delivery, acknowledge
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reactor import Reactor
from idlegrid_scheduler.views.totals import count_cpus, count_workers

log = structlog.get_logger()

# A standby learns that its turn has come from the next message, so each replica knocks this often.
_KNOCK_EVERY = 2.0
# After so long a silence another replica has been active.
_STANDBY_AFTER = TICK

_ACTIVE = Gauge("idlegrid_scheduler_active", "1 on the replica that schedules")
_PROPOSALS = Counter("idlegrid_proposals", "Proposals made")


class Scheduler:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._reactor = Reactor(secrets.token_hex(4))
        self._plans: list[tuple[Delivery, Plan | GridError]] = []
        """Those that users have asked for, and that are ready."""

        self._last_message = -math.inf

    def export_metrics(self) -> None:
        _ACTIVE.set_function(self._is_active)
        metrics.gauge_by("idlegrid_workers", "Workers", "state", partial(self._read, count_workers))
        metrics.gauge_by("idlegrid_cpus", "CPUs of connected workers", "state", partial(self._read, count_cpus))

    async def run(self) -> None:
        inbox = await self._bus.open_inbox(topology.scheduler_inbox())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bus.keep_ticking(routes.SCHEDULER, _KNOCK_EVERY))
            while True:
                wait = self._reactor.next_work(now := time.monotonic()) - now
                deliveries = await inbox.take(timeout=wait if wait < math.inf else None)
                now = time.monotonic()
                if deliveries:
                    await self._hear(deliveries, now)
                await self._work(now)
                await acknowledge(deliveries)

    async def _hear(self, deliveries: list[Delivery], now: float) -> None:
        if not self._is_active():
            log.info("active")
            await self._bus.send_all(self._reactor.activate(now))
        self._last_message = now
        for delivery in deliveries:
            if isinstance(delivery.message, PlanOutline):
                self._reactor.planner.ask(delivery.message.outline, partial(self._keep_plan, delivery))
            else:
                await self._bus.respond(delivery, self._handle(delivery.message, now))

    async def _handle(self, message: Message, now: float) -> object:
        return self._reactor.handle(message, now, datetime.now(UTC))

    async def _work(self, now: float) -> None:
        before = self._reactor.pool.proposals_made
        for outgoing in filter(None, self._reactor.work(now, is_active=self._is_active())):
            await self._bus.send_all(outgoing)
        _PROPOSALS.inc(self._reactor.pool.proposals_made - before)
        while self._plans:
            delivery, plan = self._plans.pop()
            await self._bus.answer(delivery.reply_to, plan)

    def _keep_plan(self, delivery: Delivery, plan: Plan | GridError) -> None:
        self._plans.append((delivery, plan))

    def _is_active(self) -> bool:
        return time.monotonic() - self._last_message < _STANDBY_AFTER

    def _read(self, count: Callable[[Pool], dict[str, int]]) -> dict[str, int]:
        return count(self._reactor.pool) if self._is_active() else {}
