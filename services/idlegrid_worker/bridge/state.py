"""The bridge's decisions about its two links: what to take, say and ask, and when to give up. No I/O, and no clock."""

import math
from itertools import islice

from idlegrid_model import visits
from idlegrid_model.bridges import BridgeKind, BridgeState, Room
from idlegrid_model.protocol import (
    Acknowledgement,
    Assignment,
    Capacity,
    FromWorker,
    Gauge,
    Inventory,
    Load,
    Overflow,
    Stop,
    Terms,
    ToWorker,
    Welcome,
    Withheld,
)
from idlegrid_model.states import Obstacle, Reason, WorkerState
from idlegrid_model.timing import TICK
from idlegrid_worker.bridge.lanes import PACES, Ask, Lanes
from idlegrid_worker.bridge.traffic import GONE, Errand, Traffic
from idlegrid_worker.bridge.visit import Job, Order, Poll, Recount
from idlegrid_worker.decisions.inventories import Inventories
from idlegrid_worker.decisions.outbox import News
from idlegrid_worker.jobs import CANCELLED, Interruption, attempts_of, outside_hours

HOST_GRACE = 60.0
"""How long the host may be out of reach before the home is free to run its jobs elsewhere."""

UNSENT_GRACE = 5.0
"""The same, for jobs that are not known to have got there."""

RECOUNT_EVERY = 300.0
"""The news begins anew this often, which shows a visit that only one side knows of."""

STOP_PATIENCE = 10.0
REPORT_PATIENCE = 16.0
WITHDRAWAL_PATIENCE = 20.0
"""From the start of a withdrawal: for the host to stop the jobs, for the home to hear that, and for all of it."""

MAX_HELD = 20_000
MAX_LOADS = 2000

WITHDRAWN = Interruption(Reason.WORKER_STOPPED, "the link to the grid that it was running in was closed")

_DELETE_EVERY = 0.5
_LOADS_EVERY = 0.25
_LONGEST_TROUBLE = 800


class State:
    def __init__(self, kind: BridgeKind, first_version: int = 0, group: str | None = None) -> None:
        self.lanes = Lanes(PACES[kind])
        self.traffic = Traffic(self.lanes, first_version)
        self.contact: BridgeState = "connecting"
        self.trouble: str | None = None
        self.draining = False
        """It takes no more jobs, and sees those that it has to their ends."""

        self._group = group
        self._troubled_since = math.inf
        self._has_let_go = False
        self._withdrawing_since = math.inf
        self._terms: Terms | None = None
        self._cursor: str | None = None
        self._has_counted = self._is_watching = self._is_ordering = False
        self._anew_due = self._delete_due = -math.inf
        self._inventories = Inventories(self.traffic.outbox)
        self._connected = False
        self._offered: object = None
        self._told_running: object = None
        self._capacity_at = -math.inf

    def on_frame(self, frame: ToWorker, now: float) -> None:
        traffic = self.traffic
        match frame:
            case Assignment():
                self._on_assignment(frame, now)
            case Acknowledgement():
                traffic.on_acknowledged(frame.report, now)
            case Overflow():
                self.lanes.on_overflow(frame.wanted, now)
            case Stop():
                traffic.stop(traffic.named(frame.assignment, frame.jobs), CANCELLED, now)
            case Gauge():
                traffic.gauge(traffic.named(frame.assignment, frame.jobs), now)
            case Terms():
                self._terms = frame
                traffic.stop(traffic.jobs() if frame.closed else [], outside_hours(self._group), now)
            case Welcome():
                self._connected = True
                traffic.outbox.repeat_everything()

    def on_disconnect(self) -> None:
        self._connected = False

    def on_counted(self, found: list[visits.Visit], now: float) -> None:
        self._is_watching, self._has_counted, self._cursor = False, True, None
        for each in found:
            self.traffic.adopt(each, now)
        # At once, before the home gives them to another.
        self._inventories.is_urgent |= bool(found)
        if self.is_withdrawing or self._is_closed:
            self.traffic.stop(
                self.traffic.jobs(), WITHDRAWN if self.is_withdrawing else outside_hours(self._group), now
            )

    def on_news(self, news: visits.News, now: float) -> None:
        traffic = self.traffic
        self._is_watching, self._cursor = False, news.cursor
        self._on_contact()
        for id in (*(news.present or ()), *(each.progress.assignment for each in news.visits)):
            self._has_counted &= not traffic.is_stranger(id)
        for each in news.visits:
            if each.progress.assignment in traffic.visits:
                traffic.on_news(each, now)
        if news.present is not None:
            self._anew_due, present = now + RECOUNT_EVERY, set(news.present)
            for id, visit in traffic.visits.items():
                if id not in present and visit.arrived is not None and visit.arrived < traffic.polls:
                    traffic.give_up([job for job in visit.jobs.values() if not job.is_over], GONE, now)

    def on_trouble(self, contact: BridgeState, cause: str, now: float) -> None:
        """A Poll or a Recount has failed."""
        self._is_watching = False
        self.contact, self.trouble = contact, cause[:_LONGEST_TROUBLE]
        self._troubled_since = min(self._troubled_since, now)

    def on_ordered(self) -> None:
        self._is_ordering = False

    def withdraw(self, now: float) -> None:
        self.draining, self._withdrawing_since = True, min(self._withdrawing_since, now)
        self.traffic.stop(self.traffic.jobs(), WITHDRAWN, now)

    def on_dismissed(self, now: float) -> None:
        """The home will have nothing more to do with this bridge."""
        self._connected = False
        self.withdraw(now)
        self.traffic.forsake(now)

    @property
    def is_withdrawing(self) -> bool:
        return self._withdrawing_since < math.inf

    def has_withdrawn(self, now: float) -> bool:
        is_clear = not (self.traffic.visits or self.traffic.orders.is_any or self._is_ordering)
        is_known = self._has_counted or self.trouble is not None
        return self.is_withdrawing and ((is_clear and is_known) or now >= self._withdrawing_since + WITHDRAWAL_PATIENCE)

    def errands(self, now: float) -> list[Errand | Ask | Order | Poll | Recount]:
        """What to begin now. Call it before `frames`."""
        traffic = self.traffic
        self._on_time(now)
        errands: list[Errand | Ask | Order | Poll | Recount] = [*traffic.errands]
        traffic.errands.clear()
        if not self._is_watching:
            self._is_watching = True
            traffic.polls += self._has_counted
            errands.append(Poll(self._cursor if now < self._anew_due else None) if self._has_counted else Recount())
        if now >= self._next_order():
            self._is_ordering, self._delete_due = True, now + _DELETE_EVERY
            errands.append(traffic.orders.take())
        if now >= self._next_ask():
            errands.append(self.lanes.ask(now))
        return errands

    def greeting(self, now: float) -> tuple[Capacity, Inventory]:
        return self._capacity(self._rooms(now), now), self._inventories.take(now)

    def frames(self, now: float) -> list[FromWorker]:
        """In order: the home must adopt an attempt before it hears of it, and hear of an end before its room."""
        if not self._connected:
            return []
        outbox = self.traffic.outbox
        frames: list[FromWorker] = [self._inventories.take(now)] if self._inventories.is_due(now) else []
        frames += (*outbox.repeated_reports(now), *outbox.new_reports(now))
        rooms = self._rooms(now)
        if self._essence(rooms) != self._offered or now >= self._next_capacity():
            frames.append(self._capacity(rooms, now))
        return frames

    def next_deadline(self, now: float) -> float:
        """When something is next due, if no event comes first."""
        graces = [self._troubled_since + UNSENT_GRACE, self._troubled_since + HOST_GRACE]
        graces += (self._withdrawing_since + each for each in (STOP_PATIENCE, REPORT_PATIENCE, WITHDRAWAL_PATIENCE))
        deadlines = [self.traffic.next_recall, self._next_order(), self._next_ask(), self.lanes.next_unbarring(now)]
        if self._connected:
            deadlines += (self._inventories.due, self._next_capacity(), self.traffic.outbox.next_resend)
        return min(*deadlines, *(each for each in graces if each > now))

    def _on_assignment(self, assignment: Assignment, now: float) -> None:
        if not self._inventories.admit(assignment) or assignment.id in self.traffic.visits:
            return
        if self._is_open and assignment.shape is not None and assignment.key is None and assignment.tasks:
            self.traffic.take(assignment, now)
        else:
            for key in attempts_of(assignment):
                self.traffic.outbox.tell(News(key))

    def _on_contact(self) -> None:
        if self.contact != "working":
            self.contact, self.trouble, self._troubled_since = "working", None, math.inf
            self.lanes.forget_rooms()
        if self._has_let_go:
            self._has_let_go, self._inventories.is_urgent = False, True
            self.traffic.hold_again()

    def _on_time(self, now: float) -> None:
        traffic = self.traffic
        if now >= traffic.next_recall:
            traffic.recall(now)
        if now >= self._troubled_since + UNSENT_GRACE:
            for visit in (visit for visit in traffic.visits.values() if visit.arrived is None):
                traffic.give_up(visit.jobs.values(), GONE, now)
        if now >= self._troubled_since + HOST_GRACE and not self._has_let_go:
            self._has_let_go = self._inventories.is_urgent = True
            traffic.let_go()
        if now >= self._withdrawing_since + STOP_PATIENCE:
            traffic.give_up(traffic.jobs(), WITHDRAWN, now)
        if now >= self._withdrawing_since + REPORT_PATIENCE:
            traffic.forsake(now)

    @property
    def _is_closed(self) -> bool:
        return self._terms is not None and self._terms.closed

    @property
    def _is_open(self) -> bool:
        return self.contact == "working" and not (self.draining or self._is_closed)

    def _next_order(self) -> float:
        if self._is_ordering or not self.traffic.orders.is_any:
            return math.inf
        return -math.inf if self.traffic.orders.is_any_urgent or self.is_withdrawing else self._delete_due

    def _next_ask(self) -> float:
        return self.lanes.next_ask() if self._is_open else math.inf

    def _next_capacity(self) -> float:
        return self._capacity_at + (TICK if self._running() == self._told_running else _LOADS_EVERY)

    def _rooms(self, now: float) -> list[Room]:
        if self._is_open:
            return self.lanes.rooms(MAX_HELD - len(self.traffic.outbox), now)
        return self.lanes.closed_rooms(Obstacle.HOURS if self._is_closed else Obstacle.UNAVAILABLE, self.trouble)

    def _running(self) -> object:
        return len(self.traffic.running), self.traffic.results

    def _essence(self, rooms: list[Room]) -> object:
        return rooms, tuple(self._inventories.seen.values()), self.trouble, self.draining, self._terms

    def _capacity(self, rooms: list[Room], now: float) -> Capacity:
        self._offered, self._told_running, self._capacity_at = self._essence(rooms), self._running(), now
        return Capacity(
            version=self._inventories.next_version(),
            free_cpus=0,
            free_memory=0,
            running=len(self.traffic.running),
            draining=self.draining,
            seen=dict(self._inventories.seen),
            loads=[_load(job, now) for job in islice(self.traffic.running, MAX_LOADS)],
            terms=self._terms,
            withheld=None if self.trouble is None else Withheld(WorkerState.PAUSED, self.trouble),
            rooms=rooms,
        )


def _load(job: Job, now: float) -> Load:
    assignment, age = job.visit.assignment, round(now - (job.started_at or now), 1)
    template = assignment.template
    needs = template.cpus, template.memory, template.gpus, template.disk
    return Load(
        assignment.owner, *needs, age, None, application=assignment.application, job=job.key.job, guest=assignment.guest
    )
