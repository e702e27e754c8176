"""The confirmed reservations, and the room that each has on workers. All of it can be learned again from snapshots."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from idlegrid_model.reserved import Reserved
from idlegrid_model.shapes import Resources, Shape
from idlegrid_model.timing import TICK
from idlegrid_scheduler.resources import NOTHING, beyond, plus
from idlegrid_scheduler.wants import Want

if TYPE_CHECKING:
    from idlegrid_scheduler.workers import Worker

NOTICE = 10.0
"""So long before a reservation starts, room is found for the jobs that name it."""

# Jobs may be heard of before their reservation is. The rules are sent again within this time.
_STRANGE_FOR = 1.2 * TICK
_PAST_REMEMBERED = 10_000
_CLOCK_STEP = 1.0


Ousting = dict[str, int]
"""By reservation, the workers from which its jobs may be evicted for another, since it can have CPUs elsewhere."""


@dataclass(eq=False, slots=True)
class Stake:
    """One reservation's part of one worker."""

    promise: "Promise"
    worker: "Worker"
    used: Resources = NOTHING
    awaited: Resources = NOTHING
    """By its berths."""

    peak: Resources = NOTHING
    """What its jobs have had of late. It is kept a while, so that the next need evict nothing."""

    recent: Resources = NOTHING
    """What the peak will fall to."""

    berths: dict["Berth", None] = field(default_factory=dict)

    @property
    def slack(self) -> Resources:
        return beyond(self.peak, plus(self.used, self.awaited))

    @property
    def kept(self) -> Resources:
        return plus(self.awaited, self.slack)


@dataclass(eq=False, slots=True)
class Berth:
    """Where queued jobs will start: some on one worker, or the ranks of one. They count as proposed meanwhile."""

    want: Want
    seats: dict["Worker", int]
    workers: int
    due: float

    @property
    def jobs(self) -> int:
        return 1 if self.want.shape.ranks else sum(self.seats.values())


@dataclass(eq=False, slots=True)
class Promise:
    reserved: Reserved
    start: float = math.inf
    end: float = math.inf
    has_started: bool = False
    wants: list[Want] = field(default_factory=list)
    """The most urgent first."""

    stakes: dict[int, Stake] = field(default_factory=dict)
    """By the worker's slot."""

    workers: int = 0
    """Those of its stakes."""

    taken: int = 0
    """The CPUs that are used or awaited."""

    berths: dict[Berth, None] = field(default_factory=dict)
    first_due: float = math.inf
    """None of its berths is due before."""

    lingering: dict[Stake, float] = field(default_factory=dict)
    """The stakes with slack, each with the time until which it is kept, the soonest first."""

    retries: dict[Want, float] = field(default_factory=dict)
    """When each that found too little room may look everywhere again."""

    pressing: set[Want] = field(default_factory=set)
    """Of those, the ones for which the less urgent stand back."""

    unseen: dict[str, tuple[int, float]] = field(default_factory=dict)
    """By session, the CPUs that its jobs may still have on workers that are not connected, and until when."""

    laggards: int = 0
    """The workers that did not make room in time."""

    ousts: Ousting = field(default_factory=dict)
    """While it has berths."""

    @property
    def left(self) -> int:
        return self.reserved.cpus - self.taken

    @property
    def shape(self) -> Shape:
        """Its workers are those that match this."""
        return Shape(self.reserved.owner, requirements=self.reserved.requirements)


class Promises:
    def __init__(self) -> None:
        self.by_id: dict[str, Promise] = {}
        """The soonest first."""

        self.open: list[Promise] = []
        """Those that have started, or are about to."""

        self.with_idle_cpus = self.taken_up = 0
        """Of the workers with stakes, those that may have idle CPUs, and those whose every CPU is used or awaited."""

        self.cpus_of: dict[int, int] = {}
        """Of sets of workers. It is cleared at each review."""

        self.next_review = math.inf
        self.told: list[Reserved] = []
        self.first_heard = math.inf
        self._epoch: float | None = None
        self._strange: dict[str, float] = {}
        self._past: dict[str, None] = {}

    def hear(self, reservations: list[Reserved], now: float, wall: datetime) -> None:
        self._set_clock(now, wall)
        self.first_heard = min(self.first_heard, now)
        self.told, self.next_review = sorted(reservations, key=lambda each: each.start), -math.inf
        self.note_past(list(self._strange))

    def _set_clock(self, now: float, wall: datetime) -> None:
        """`wall` is read after `now`, so the greatest difference is the truest, until the clock is stepped."""
        epoch = now - wall.timestamp()
        if self._epoch is None or not 0 <= self._epoch - epoch < _CLOCK_STEP:
            self._epoch = epoch

    def moment(self, wall: datetime) -> float:
        return (self._epoch or 0.0) + wall.timestamp()

    def note_past(self, ids: Iterable[str]) -> None:
        for id in ids:
            self._strange.pop(id, None)
            self._past[id] = None
        while len(self._past) > _PAST_REMEMBERED:
            del self._past[next(iter(self._past))]

    def awaited_until(self, id: str, now: float) -> float:
        """When the jobs that name it may start."""
        if promise := self.by_id.get(id):
            return promise.start
        if self._epoch is None:
            return math.inf
        return -math.inf if id in self._past else self._strange.setdefault(id, now + _STRANGE_FOR)

    def named_by(self, shape: Shape) -> Promise | None:
        promise = self.by_id.get(shape.reservation or "")
        return promise if promise and promise.reserved.owner == shape.owner else None

    def serving(self, shape: Shape) -> list[Promise]:
        """The open ones in whose room such jobs may go."""
        if shape.spare:
            return []
        named = self.named_by(shape)
        return [each for each in self.open if each is named or _is_made_for(each, shape)]


def _is_made_for(promise: Promise, shape: Shape) -> bool:
    is_own = shape.application is not None and shape.application == promise.reserved.application
    return is_own and promise.has_started and shape.reservation is None
