"""The queued jobs of each shape, and the users whose they are."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from idlegrid_model.ads import Party
from idlegrid_model.affinity import LargeFiles
from idlegrid_model.messages import Backlog, StepKey
from idlegrid_model.policies import UserPolicy
from idlegrid_model.predictions import Paces
from idlegrid_model.shapes import Resources, Shape

if TYPE_CHECKING:
    from idlegrid_scheduler.workers import Worker

# In CPUs. Without it, a user who has never run anything would be owed the whole grid.
_LEAST_USAGE = 0.5


T = TypeVar("T")
Place = tuple[bool, float, float, float, str]


@dataclass(eq=False, slots=True)
class Want:
    """The queued jobs of one shape."""

    shape: Shape
    need: Resources
    party: Party
    slot: int
    bit: int
    user: "User"
    backlog: Backlog
    used: float
    """When it was last queued or asked about. An idle want is kept a while, since matching it again costs time."""

    version: tuple[int, int] = (0, 0)
    lane: "Lane | None" = None
    proposed: int = 0
    """In proposals that have not been answered."""

    proposed_by_lot: Counter[LargeFiles] = field(default_factory=Counter)
    proposed_by_step: Counter[StepKey] = field(default_factory=Counter)
    passed_over: int = 0
    """How many later jobs have gone before its first, for the sake of their files."""

    holds: list["Worker"] = field(default_factory=list)
    """The workers that are gathering room for it."""

    gang_wait: "GangWait | None" = None
    is_early: bool = False
    """Its jobs wait for their reservation to start."""

    @property
    def unplaced(self) -> int:
        return self.backlog.count - self.proposed

    @property
    def placeable(self) -> int:
        return int(min(self.backlog.count - self.proposed, self.user.room))

    def seats(self) -> dict["Worker", int]:
        """The ranks that room is being gathered for."""
        return {worker: worker.held_need.cpus // self.need.cpus for worker in self.holds}

    def unproposed_by_step(self) -> Iterator[tuple[StepKey, int]]:
        """As far as its steps are listed. A proposal that names none is filled from the first."""
        unnamed = self.proposed - self.proposed_by_step.total()
        for application, step, queued in self.backlog.steps:
            left = max(0, queued - self.proposed_by_step[application, step])
            left, unnamed = left - unnamed, max(0, unnamed - left)
            if left > 0:
                yield (application, step), left


@dataclass(slots=True)
class GangWait:
    """How the next job of an MPI want stands, from its first turn until it starts."""

    ticket: int
    """Of two that need the same worker, the one with the lower gets it."""

    began: float
    chosen: float
    """When it last chose among all workers."""

    rests_until: float = -math.inf
    is_hopeless: bool = False
    """Not even with the workers to itself could it have started, when it last looked."""

    stands_aside: bool = False
    """It needs most of the grid, and holds none of it while it waits for a very long job."""

    failures: dict[Hashable, float] = field(default_factory=dict)
    """The circumstances in which it found nothing, each with when it may look again."""


@dataclass(slots=True)
class _Bookmark:
    """How many at the head of a list had nothing of what was last looked for, so that they are not looked at again."""

    count: int = 0
    bits: int = 0

    def find(self, items: Sequence[T], bits_of: Callable[[T], int], among: int) -> T:
        if self.bits & among:
            self.clear()
        while not (bits := bits_of(items[self.count])) & among:
            self.count += 1
            self.bits |= bits
        return items[self.count]

    def clear(self) -> None:
        self.count = self.bits = 0


@dataclass(eq=False, slots=True)
class Lane:
    """One user's wants of one priority and size, oldest first."""

    place: tuple[int, int]
    wants: list[Want] = field(default_factory=list)
    bits: int = 0
    bookmark: _Bookmark = field(default_factory=_Bookmark)


@dataclass(eq=False, slots=True)
class User:
    name: str
    partition: int
    policy: UserPolicy
    paces: Paces = field(default_factory=Paces)
    usage: float = 0.0
    jobs: int = 0
    """On workers, as their partition last said."""

    version: tuple[int, int] = (0, 0)
    proposed: int = 0
    cpus: int = 0
    """Those that their jobs run on, or that are proposed to them or held for them."""

    turn: float = 0.0
    wants: dict[Shape, Want] = field(default_factory=dict)
    lanes: list[Lane] = field(default_factory=list)
    lanes_by_kind: dict[tuple[int, Resources, int], Lane] = field(default_factory=dict)
    bits: int = 0
    """Of the wants in their lanes."""

    unplaced: int = 0
    """Of those that have jobs beyond what is proposed."""

    is_at_limit: bool = False
    holds: int = 0
    bookmark: _Bookmark = field(default_factory=_Bookmark)
    place: Place | None = None
    sponsor: "User | None" = None
    """Of those whom a bridge has brought, the user whose token it has. The jobs count against that one's limit."""

    sponsored: "dict[str | None, User]" = field(default_factory=dict)
    """A parent's users by name, and under None all who have flocked: more names must not get a stranger more."""

    is_guest: bool = False
    """They have flocked."""

    @property
    def cost(self) -> float:
        """What each CPU counts against them. Shares are in inverse proportion to this."""
        return (self.usage + _LEAST_USAGE) / self.policy.weight

    @property
    def room(self) -> float:
        limit = self.policy.max_running
        return math.inf if limit is None else limit - self.jobs - self.proposed
