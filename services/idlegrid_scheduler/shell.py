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
from idlegrid_model.booking import TakeCensus
from idlegrid_model.errors import GridError
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Demand, GatewayLost, Message, Offers, Outgoing, RollCall, Rules, Tick
from idlegrid_model.outlines import Appraise, Outlined, PlanOutline
from idlegrid_model.plans import Plan
from idlegrid_model.requests import (
    ExplainShapes,
    ExplainWorker,
    FindRooms,
    ListGroups,
    ListUsers,
    ListWorkers,
    SchedulerRequest,
    SummariseFleet,
)
from idlegrid_model.timing import TICK
from idlegrid_runtime import metrics, topology
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.inbox import Delivery, Inbox, acknowledge
from idlegrid_scheduler.bridges.overflow import Overflowing
from idlegrid_scheduler.bridges.registry import Bridges
from idlegrid_scheduler.hosting import rooms
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.plans.planner import Planner, next_round
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.tree import Tree
from idlegrid_scheduler.reservations.census import CensusTaker
from idlegrid_scheduler.views import flocks
from idlegrid_scheduler.views.totals import count_cpus, count_workers, list_groups, list_users, summarise
from idlegrid_scheduler.views.tree import with_tree
from idlegrid_scheduler.views.workers import list_workers
from idlegrid_scheduler.why.bridges import explain_flock, with_bridges
from idlegrid_scheduler.why.job import explain_shapes
from idlegrid_scheduler.why.worker import explain_worker

log = structlog.get_logger()

# A standby learns that its turn has come from the next message, so each replica knocks this often.
_KNOCK_EVERY = 2.0
# After so long a silence another replica has been active.
_STANDBY_AFTER = TICK
# A scheduler that takes over waits this long, at most, to hear the rules: long enough for a frozen coordinator to be
# replaced. It then goes by those that it had. With none it waits on, since a job's prices cannot be changed later.
_RULES_PATIENCE = 2.5 * TICK

_ACTIVE = Gauge("idlegrid_scheduler_active", "1 on the replica that schedules")
_PROPOSALS = Counter("idlegrid_proposals", "Proposals made")


class Scheduler:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._pool = Pool(secrets.token_hex(4))
        self._planner = Planner(self._pool)
        self._census = CensusTaker(self._pool)
        self._bridges = Bridges(self._pool)
        self._tree = Tree(self._bridges)
        self._overflow = Overflowing(self._bridges)
        self._answers: list[tuple[Delivery, Plan | GridError]] = []
        self._last_message = self._activated = -math.inf

    def export_metrics(self) -> None:
        _ACTIVE.set_function(self._is_active)
        metrics.gauge_by("idlegrid_workers", "Workers", "state", partial(self._read, count_workers))
        metrics.gauge_by("idlegrid_cpus", "CPUs of connected workers", "state", partial(self._read, count_cpus))

    async def run(self) -> None:
        inbox = await self._bus.open_inbox(topology.scheduler_inbox())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bus.keep_ticking(routes.SCHEDULER, _KNOCK_EVERY))
            await self._schedule(inbox)

    async def _schedule(self, inbox: Inbox) -> None:
        while True:
            moment = self._tree.sooner(self._census.sooner(next_round(self._pool, self._planner, time.monotonic())))
            moment = self._overflow.sooner(moment)
            deliveries = await inbox.take(timeout=None if moment is None else moment - time.monotonic())
            now = time.monotonic()
            if deliveries:
                if not self._is_active():
                    await self._activate(now)
                self._last_message = now
            for delivery in deliveries:
                if isinstance(delivery.message, PlanOutline):
                    self._planner.ask(delivery.message.outline, partial(self._keep_answer, delivery))
                else:
                    await self._bus.respond(delivery, self._handle(delivery.message, now))
            await self._plan(now)
            await self._propose(now)
            await self._count(now)
            await acknowledge(deliveries)

    async def _plan(self, now: float) -> None:
        try:
            if outgoing := self._planner.work(now):
                await self._bus.send_all(outgoing)
        except Exception:
            # That one computation is abandoned, and its jobs run unplanned.
            log.exception("planning failed")
        while self._answers:
            delivery, answer = self._answers.pop()
            await self._bus.answer(delivery.reply_to, answer)

    async def _count(self, now: float) -> None:
        try:
            if outgoing := self._census.work(now):
                await self._bus.send_all(outgoing)
        except Exception:
            # The book asks again.
            log.exception("the census failed")

    def _keep_answer(self, delivery: Delivery, answer: Plan | GridError) -> None:
        self._answers.append((delivery, answer))

    async def _propose(self, now: float) -> None:
        pool = self._pool
        pool.expire_claims(now)
        self._bridges.expire(now)
        has_waited = pool.rules_heard >= self._activated or now - self._activated > _RULES_PATIENCE
        if has_waited and pool.fleet.rules is not None and self._is_active():
            before = pool.proposals_made
            await self._bus.send_all(schedule(pool, now) + self._overflow.work(now))
            _PROPOSALS.inc(pool.proposals_made - before)
            if postings := self._tree.work(now):
                await self._bus.send_all(postings)
        else:
            pool.waits.clear()
            self._overflow.rest()
            pool.settle(now)

    def _is_active(self) -> bool:
        return time.monotonic() - self._last_message < _STANDBY_AFTER

    def _read(self, count: Callable[[Pool], dict[str, int]]) -> dict[str, int]:
        return count(self._pool) if self._is_active() else {}

    async def _activate(self, now: float) -> None:
        log.info("active")
        self._activated = now
        ticks = [Outgoing(route, Tick()) for route in (routes.partition(GRID_PARTITION), routes.USER_PARTITIONS)]
        await self._bus.send_all([Outgoing(routes.GATEWAYS, RollCall()), *ticks])

    async def _handle(self, message: Message, now: float) -> object:
        pool, bridges, wall = self._pool, self._bridges, datetime.now(UTC)
        if isinstance(message, SchedulerRequest) and message.as_of is not None:
            pool.on_rules(message.as_of, now, wall)
        match message:
            case Demand():
                bridges.on_answers(message.answers)
                pool.on_demand(message, now)
            case Offers():
                pool.on_offers(bridges.take_own(message, now, wall), now, wall)
            case GatewayLost():
                pool.on_gateway_lost(message.gateway)
                bridges.on_gateway_lost(message.gateway)
            case Tick():
                pool.on_tick(now, wall)
                bridges.on_tick(now)
                self._planner.on_tick(now)
            case Outlined():
                self._planner.on_outlined(message, now)
            case Appraise():
                self._planner.on_appraise(message, now)
            case Rules():
                pool.on_rules(message, now, wall)
            case TakeCensus():
                self._census.ask(message, now, self._activated)
            case ListWorkers():
                listed = list_workers(pool.fleet, message.query, flocks.statuses(bridges))
                return with_tree(listed, pool.fleet, self._tree)
            case SummariseFleet():
                return summarise(pool.fleet)
            case ListUsers():
                return list_users(pool, bridges.loads())
            case ListGroups():
                return list_groups(pool.fleet)
            case FindRooms():
                return rooms.find_rooms(pool, message.shapes, bridges.rooms_below, now)
            case ExplainShapes():
                at_home = explain_shapes(pool, message.shapes, now, brief=message.brief)
                return [with_bridges(bridges, *each) for each in zip(message.shapes, at_home, strict=True)]
            case ExplainWorker() if message.name in bridges.flocks:
                return explain_flock(bridges, message.name)
            case ExplainWorker():
                return explain_worker(pool, message.name, message.caller, now)
            case _:
                raise TypeError(f"the scheduler has no use for {type(message).__name__}")
        return None
