"""How many jobs of each shape a bridge takes, and when it asks the host again."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_model.bridges import MAX_SHAPES_ASKED, BridgeKind, Room
from idlegrid_model.protocol import Wanted
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Obstacle

ASK_SOONEST = 0.1
ASK_LATEST = 4.0
FIRST_BAR = 2.0
LONGEST_BAR = 120.0
KEPT_FOR = 2 * LONGEST_BAR

_SHORTEST_JOB = 0.004
_LONGEST_MESSAGE = 1000
_TRIPS_PER_BATCH = 4
_MOST_BATCHES_WAITING = 3
_WORTH_WAITING = (None, Obstacle.BUSY, Obstacle.USER_LIMIT)


class Pace(NamedTuple):
    horizon: float
    """Shorter jobs are taken before a CPU is free for them, so many seconds' worth."""

    patience: float
    """A job that has waited so long at the host is asked back."""

    takes_batches: bool
    """Of jobs that may end within that time, it takes one more for each slot."""


PACES: dict[BridgeKind, Pace] = {"flock": Pace(1.5, 5.0, False), "master": Pace(4.0, 15.0, True)}


@dataclass(slots=True, eq=False)
class Lane:
    """The traffic of one shape."""

    shape: Shape
    used_at: float
    wanted: Wanted | None = None
    room: Room | None = None
    held: int = 0
    """Jobs that the host has not finished with."""

    waiting: int = 0
    """Those of them that have not started."""

    unsent: int = 0
    starts: int = 0
    starts_before_room: int = 0
    ends: deque[float] = field(default_factory=deque)
    """The times of the latest."""

    refusal: str | None = None
    barred_until: float = -math.inf
    next_bar: float = FIRST_BAR


class Ask(NamedTuple):
    shapes: list[tuple[int, Shape, int]]
    """Each has its position for a key."""


class Lanes:
    def __init__(self, pace: Pace) -> None:
        self.pace = pace
        self._all: dict[Shape, Lane] = {}
        self._wanted: list[tuple[Lane, Wanted]] = []
        self._asked: list[tuple[Lane, int]] | None = None
        self._asked_at = self._ask_due = -math.inf
        self._pause = ASK_SOONEST
        self._window = pace.horizon
        """The horizon, and as long again as it takes to replace a batch over this link."""

    def on_overflow(self, wanted: list[Wanted], now: float) -> None:
        before = {lane: each.count for lane, each in self._wanted}
        for lane in before:
            lane.wanted, lane.used_at = None, now
        self._wanted = [(self._lane(each.shape, now), each) for each in wanted[:MAX_SHAPES_ASKED]]
        for lane, each in self._wanted:
            lane.wanted = each
            if lane not in before:
                # Only an answer that is fresh is good for another run of such jobs.
                lane.room = lane.room if now - self._asked_at < self.pace.horizon else None
                self._ask_due = -math.inf
        if list(before.items()) != [(lane, each.count) for lane, each in self._wanted]:
            self.ask_soon()
        self._all = {
            shape: lane
            for shape, lane in self._all.items()
            if lane.wanted or lane.held or now < lane.used_at + KEPT_FOR
        }

    def find(self, shape: Shape, now: float) -> Lane:
        """For an assignment, whose shape may have only the platform of the build that it carries."""
        if (lane := self._all.get(shape)) is not None and lane.wanted:
            return lane
        plain, platforms = replace(shape, platforms=None), set(shape.platforms or ())
        for each in (*(wanted for wanted, _ in self._wanted), *self._all.values()):
            if platforms <= set(each.shape.platforms or ()) and replace(each.shape, platforms=None) == plain:
                return each
        return self._lane(shape, now)

    def ask_soon(self) -> None:
        self._pause = ASK_SOONEST
        self._ask_due = min(self._ask_due, self._asked_at + ASK_SOONEST)

    def next_ask(self) -> float:
        return self._ask_due if self._wanted and self._asked is None else math.inf

    def ask(self, now: float) -> Ask:
        """Jobs that are on their way go first, since the host cannot know that they need its free CPUs."""
        leaving = [lane for lane in self._all.values() if lane.unsent and not lane.wanted]
        lanes = [*leaving[: MAX_SHAPES_ASKED - len(self._wanted)], *(lane for lane, _ in self._wanted)]
        self._asked, self._asked_at = [(lane, lane.starts) for lane in lanes], now
        self._pause = min(2 * self._pause, ASK_LATEST)
        self._ask_due = now + self._pause
        counts = (max(1, lane.waiting + (lane.wanted.count if lane.wanted else 0)) for lane in lanes)
        return Ask([(key, lane.shape, count) for key, (lane, count) in enumerate(zip(lanes, counts, strict=True))])

    def on_rooms(
        self, rooms: list[Room], now: float, obstacle: Obstacle = Obstacle.REFUSED, message: str | None = None
    ) -> None:
        """The obstacle is that of the shapes which have no answer."""
        delay = min(_TRIPS_PER_BATCH * (now - self._asked_at), self.pace.patience / 2)
        self._window += (self.pace.horizon + delay - self._window) / 4
        answers = {room.key: room for room in rooms}
        for key, (lane, starts) in enumerate(self._asked or ()):
            lane.room = answers.get(key) or Room(key, obstacle=obstacle, message=message)
            lane.starts_before_room = starts
        self._asked = None

    def forget_rooms(self) -> None:
        for lane in self._all.values():
            lane.room = None
        self.ask_soon()

    def bar(self, lane: Lane, refusal: str, now: float) -> None:
        """The host had room, yet would not take the jobs. They must not go to and fro."""
        if now >= lane.barred_until:
            is_again = now < lane.barred_until + LONGEST_BAR
            lane.next_bar = min(2 * lane.next_bar, LONGEST_BAR) if is_again else FIRST_BAR
            lane.refusal, lane.barred_until = refusal[:_LONGEST_MESSAGE], now + lane.next_bar

    def next_unbarring(self, now: float) -> float:
        return min((lane.barred_until for lane, _ in self._wanted if lane.barred_until > now), default=math.inf)

    def rooms(self, most: int, now: float) -> list[Room]:
        """For the home, with `most` jobs in all."""
        rooms, may_go_ahead = [], True
        for lane, wanted in self._wanted:
            if (room := lane.room) is None:
                continue
            if now < lane.barred_until:
                rooms.append(Room(wanted.key, 0, room.slots, room.platform, Obstacle.REFUSED, lane.refusal))
                continue
            free = max(0, room.count - (lane.starts - lane.starts_before_room))
            ahead = self._ahead(lane, room, wanted.expected_seconds, now) if may_go_ahead else 0
            count = max(0, min(most, free + ahead - lane.waiting))
            # A visit costs the host much more than a job does.
            if count < ahead / (1 + _MOST_BATCHES_WAITING) and free <= lane.waiting:
                count = 0
            most -= count
            obstacle = None if count else room.obstacle or Obstacle.BUSY
            rooms.append(Room(wanted.key, count, room.slots, room.platform, obstacle, None if count else room.message))
            # Jobs that waited at the host would take each CPU that came free, ahead of these more urgent ones.
            may_go_ahead &= not (room.slots and wanted.count > count) or self._is_brief(wanted.expected_seconds)
        return rooms

    def closed_rooms(self, obstacle: Obstacle, message: str | None) -> list[Room]:
        return [Room(wanted.key, obstacle=obstacle, message=message) for _, wanted in self._wanted]

    def on_end(self, lane: Lane, now: float) -> None:
        lane.ends.append(now)
        self._forget_old_ends(lane, now)

    def _ahead(self, lane: Lane, room: Room, seconds: float | None, now: float) -> int:
        """By how fast they really go, since the host's other users may have most of its slots."""
        self._forget_old_ends(lane, now)
        if not (room.slots and room.obstacle in _WORTH_WAITING and self._is_brief(seconds)):
            return 0
        batch = room.slots if self.pace.takes_batches and (room.count or lane.ends or lane.held > lane.waiting) else 0
        if seconds is None or seconds >= self.pace.horizon:
            return batch
        more_for_each = self._window / max(seconds, _SHORTEST_JOB) - 1
        return max(batch, len(lane.ends), math.ceil(room.count * more_for_each))

    def _is_brief(self, seconds: float | None) -> bool:
        if self.pace.takes_batches:
            return seconds is None or seconds < self.pace.patience
        return seconds is not None and seconds < self.pace.horizon

    def _forget_old_ends(self, lane: Lane, now: float) -> None:
        while lane.ends and lane.ends[0] < now - self._window:
            lane.ends.popleft()

    def _lane(self, shape: Shape, now: float) -> Lane:
        if shape not in self._all:
            self._all[shape] = Lane(shape, now)
        return self._all[shape]
