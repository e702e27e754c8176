"""An assignment and its jobs, as the bridge knows them, and the errands that it runs for them."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.ids import AssignmentId
from idlegrid_model.passes import PASS_BYTES
from idlegrid_model.protocol import Assignment, Ended, Standing
from idlegrid_model.visits import Lodging
from idlegrid_worker.bridge.lanes import Lane
from idlegrid_worker.decisions.outbox import News
from idlegrid_worker.jobs import AttemptKey, Interruption


@dataclass(slots=True, eq=False)
class Visit:
    assignment: Assignment
    lane: Lane
    jobs: dict[int, "Job"] = field(default_factory=dict)
    """Those whose last news the home has not acknowledged."""

    arrived: int | None = None
    """Once the host is known to have it: how many polls had begun by then."""

    recall_at: float = math.inf
    """When its jobs that still wait at the host are asked back."""


@dataclass(slots=True, eq=False)
class Job:
    key: AttemptKey
    visit: Visit
    started_at: float | None = None
    lodging: Lodging | None = None
    standing: Standing | None = None
    """The host's latest."""

    heard_at: float = 0.0
    checkpoint: Checkpoint | None = None
    """The latest whose files are at home."""

    is_saving: bool = False
    """The files of a checkpoint are on their way home."""

    stopping: Interruption | None = None
    is_over: bool = False
    """The host has no more to say of it."""

    told: News | None = None

    @property
    def is_waiting(self) -> bool:
        return self.started_at is None and not self.is_over

    @property
    def is_running(self) -> bool:
        return self.started_at is not None and not self.is_over

    @property
    def is_concluded(self) -> bool:
        """Its end or return has been told, and nothing may be told after that."""
        return self.told is not None and not self.told.started


def memo_of(assignment: Assignment) -> bytes:
    """The passes for its outputs and logs. They are of no use to the host, which lacks the bridge's token."""
    return assignment.passes[: (1 + len(assignment.tasks)) * PASS_BYTES]


class Send(NamedTuple):
    """Post it, with the files that the host lacks."""

    visit: Visit


class Follow(NamedTuple):
    """Copy its live logs."""

    job: Job


class Save(NamedTuple):
    """Copy this checkpoint's files home."""

    job: Job
    checkpoint: Checkpoint


class Collect(NamedTuple):
    """Copy these results' files home, and countersign them."""

    visit: Visit
    ends: list[tuple[Job, Ended]]


class Abandon(NamedTuple):
    """End the errands for it."""

    subject: Visit | Job


class Order(NamedTuple):
    withdraw: list[tuple[AssignmentId, list[int]]]
    stop: list[tuple[AssignmentId, list[int]]]
    delete: list[AssignmentId]


class Poll(NamedTuple):
    cursor: str | None


class Recount(NamedTuple):
    """List the visits that the host has."""
