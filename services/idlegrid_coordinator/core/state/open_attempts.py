"""What is remembered of attempts until they end: their assignments, workers, progress and checkpoints."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from idlegrid_coordinator.core.accounts.account import Counted
from idlegrid_coordinator.core.mpi.spans import Span
from idlegrid_coordinator.core.state.history import Turn
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.messages import Seat, Whereabouts
from idlegrid_model.prices import Tariff
from idlegrid_model.shapes import Shape
from idlegrid_model.states import Reason

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.step_run import StepRun


@dataclass(eq=False, slots=True)
class OpenAssignment:
    """The part of an assignment that its worker has yet to account for."""

    sequence: int
    step: "StepRun"
    to: Whereabouts
    platform: str | None
    """None if it was adopted: the worker had it already, and it is never sent."""

    attempts: dict[int, int] = field(default_factory=dict)
    """Each job's attempt number."""

    started: dict[int, datetime] = field(default_factory=dict)
    counted: dict[int, Counted] = field(default_factory=dict)
    """Of those that were written off and have come back, what was charged then."""

    sent_at: float | None = None
    may_have_arrived: bool = True
    """False while it has been sent only once, so that a gateway's rejection proves that the worker never saw it."""

    is_new: bool = False
    """It was made in the present batch."""

    tariff: Tariff = field(default_factory=Tariff)
    span: Span | None = None
    member: int = 0
    """For an MPI job, which of the span's seats it is for."""

    abroad: Shape | None = None
    """For a bridge: the jobs' shape as its host is to see it."""

    @property
    def seats(self) -> list[Seat]:
        """All of an MPI attempt's, each with its own ranks and tariff."""
        return self.span.seats if self.span else []


class LastStanding(Struct, omit_defaults=True):
    attempt: int
    version: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    turns: tuple[Turn, ...] = ()
    told: datetime | None = None

    @property
    def suspended(self) -> bool:
        return bool(self.turns) and self.turns[-1].suspended

    def seconds_suspended(self, now: datetime) -> float:
        ends = [*(turn.time for turn in self.turns), now][1:]
        return sum(
            (end - turn.time).total_seconds() for turn, end in zip(self.turns, ends, strict=True) if turn.suspended
        )


class Absent(Struct, array_like=True):
    """An attempt that was written off, with the assignment and the worker that had it."""

    attempt: int
    sequence: int
    worker: str
    phase: Phase | None = None
    """With a quorum: its own, if the job was waiting for it."""

    poll: int = 0
    """How many of the job's polls had failed by then."""

    counted: Counted = 0.0
    tariff: Tariff = Tariff()
    seats: list[Seat] = []
    is_blamed: bool = False
    """It is counted among the job's losses."""


@dataclass(eq=False, slots=True)
class Session:
    """A worker's session, for as long as it has open assignments from this partition."""

    at: Whereabouts
    heard: float
    inventory_version: int = -1
    suspicion: int | None = None
    """The first of the partition's own notices that was sent about it since it was last announced."""

    assignments: dict[int, OpenAssignment] = field(default_factory=dict)

    def jobs_held(self) -> int:
        return sum(len(each.attempts) for each in self.assignments.values())


class KeptCheckpoint(Struct, omit_defaults=True):
    """A job's latest checkpoint."""

    checkpoint: Checkpoint
    time: datetime
    failure: Reason | None = None
    """Why the job last failed for good."""

    bound_until: datetime | None = None
    """Till then the job goes only to a worker that can restore this process image."""

    is_progress: bool = True
    """False while its attempt has saved only the files that the job had already."""

    def is_bound(self, now: datetime) -> bool:
        return self.bound_until is not None and now < self.bound_until


class Straggler(NamedTuple):
    attempt: int
    shape: Shape
    """What a second attempt is asked for as."""

    cause: str
