"""The scheduler's decisions: messages and the time in, answers and messages out. It does no I/O."""

import math
from collections.abc import Callable, Iterator
from datetime import datetime

import structlog

from idlegrid_model import routes
from idlegrid_model.booking import TakeCensus
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Demand, GatewayLost, Message, Offers, Outgoing, RollCall, Rules, Tick
from idlegrid_model.outlines import Appraise, Outlined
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
from idlegrid_scheduler.bridges.overflow import Overflowing
from idlegrid_scheduler.hosting.rooms import find_rooms
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.plans.planner import Planner
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.tree import Tree
from idlegrid_scheduler.reservations.census import CensusTaker
from idlegrid_scheduler.views import totals
from idlegrid_scheduler.views.tree import with_tree
from idlegrid_scheduler.views.workers import list_workers
from idlegrid_scheduler.why.job import explain_shapes
from idlegrid_scheduler.why.worker import explain_worker

log = structlog.get_logger()

# A scheduler that takes over waits this long, at most, to hear the rules: long enough for a frozen coordinator to be
# replaced. It then goes by those that it had. With none it waits on, since a job's prices cannot be changed later.
_RULES_PATIENCE = 2.5 * TICK


class Reactor:
    def __init__(self, name: str) -> None:
        self.pool = Pool(name)
        self.planner = Planner(self.pool)
        self._overflow = Overflowing(self.pool)
        self._tree = Tree(self.pool)
        self._census = CensusTaker(self.pool)
        self._activated = -math.inf

    def activate(self, now: float) -> list[Outgoing]:
        """Asks the other services for all that a scheduler must know."""
        self._activated = now
        ticks = [Outgoing(route, Tick()) for route in (routes.partition(GRID_PARTITION), routes.USER_PARTITIONS)]
        return [Outgoing(routes.GATEWAYS, RollCall()), *ticks]

    def handle(self, message: Message, now: float, wall: datetime) -> object:
        """Returns a request's answer. What follows from other messages is left to `work`."""
        match message:
            case Demand():
                self.pool.on_demand(message, now)
            case Offers():
                self.pool.on_offers(message, now, wall)
            case Rules():
                self.pool.on_rules(message, now, wall)
            case GatewayLost():
                self.pool.on_gateway_lost(message.gateway)
            case Tick():
                self.pool.on_tick(now, wall)
                self.planner.on_tick(now)
            case Outlined():
                self.planner.on_outlined(message, now)
            case Appraise():
                self.planner.on_appraise(message, now)
            case _:
                if isinstance(message, SchedulerRequest) and message.as_of is not None:
                    self.pool.on_rules(message.as_of, now, wall)
                return self._answer(message, now)
        return None

    def work(self, now: float, *, is_active: bool) -> Iterator[list[Outgoing]]:
        """A stage at a time, so that proposals are on their way before the slower work after them begins."""
        yield _or_log(self.planner.work, now, "planning failed")
        if is_active and self._has_rules(now):
            yield schedule(self.pool, now) + self._overflow.work(now)
            yield self._tree.work(now)
        else:
            self.pool.rest(now)
            self._overflow.rest()
            self._tree.rest()
        yield _or_log(self._census.work, now, "the census failed")

    def next_work(self, now: float) -> float:
        """When there is something to do, even if no message comes."""
        others = (self.planner, self._overflow, self._tree, self._census)
        return min(self.pool.next_work(now), *[each.next_work() for each in others])

    def _has_rules(self, now: float) -> bool:
        has_waited = self.pool.rules_heard >= self._activated or now - self._activated > _RULES_PATIENCE
        return has_waited and self.pool.fleet.rules is not None

    def _answer(self, request: Message, now: float) -> object:
        pool = self.pool
        match request:
            case ListWorkers():
                return with_tree(list_workers(pool, request.query), pool.fleet, self._tree)
            case SummariseFleet():
                return totals.summarise(pool.fleet)
            case ListUsers():
                return totals.list_users(pool)
            case ListGroups():
                return totals.list_groups(pool.fleet)
            case FindRooms():
                return find_rooms(pool, request.shapes, pool.bridges.rooms_below, now)
            case ExplainShapes():
                return explain_shapes(pool, request.shapes, now, brief=request.brief)
            case ExplainWorker():
                return explain_worker(pool, request.name, request.caller, now)
            case TakeCensus():
                # Its answer is a message, once the counting is done.
                self._census.ask(request, now, self._activated)
                return None
        raise TypeError(f"the scheduler has no use for {type(request).__name__}")


def _or_log(work: Callable[[float], list[Outgoing]], now: float, failure: str) -> list[Outgoing]:
    """Only that one computation is abandoned: its jobs run unplanned, or the book asks again."""
    try:
        return work(now)
    except Exception:
        log.exception(failure)
        return []
