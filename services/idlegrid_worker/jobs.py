"""A job as the worker knows it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import Assignment, Ended, Standing, Task
from idlegrid_model.shapes import Resources
from idlegrid_model.states import Reason
from idlegrid_model.timing import LOOKAHEAD
from idlegrid_worker.runner.messages import Reply, Update

StepKey = tuple[int, str]
"""An application, and the name of one of its steps."""


class AttemptKey(NamedTuple):
    assignment: AssignmentId
    application: int
    job: int
    attempt: int


class Interruption(NamedTuple):
    """Why a job is ended early, in words for its owner."""

    reason: Reason
    message: str

    @property
    def is_eviction(self) -> bool:
        return self.reason in EVICTIONS


EVICTIONS = (Reason.WORKER_STOPPED, Reason.OUTSIDE_HOURS, Reason.OWNER_RETURNED, Reason.WORKER_PAUSED, Reason.RESERVED)

CANCELLED = Interruption(Reason.CANCELLED, "it was cancelled")
WORKER_STOPPED = Interruption(Reason.WORKER_STOPPED, "its worker was stopped")
RANK_SUSPENDED = Interruption(
    Reason.OWNER_RETURNED,
    "its worker's owner wanted the machine back, and an MPI job cannot wait with one part suspended",
)


def outside_hours(group: str | None) -> Interruption:
    return Interruption(Reason.OUTSIDE_HOURS, f"the hours in which the worker group {group} may be used had ended")


@dataclass(slots=True, eq=False)
class Job:
    """From its assignment until its process ends, or it is returned."""

    key: AttemptKey
    step: StepKey
    assignment: Assignment
    task: Task
    needs: Resources
    short: bool
    """Whether the grid may hand out such jobs before a CPU is free."""

    number: int = 0
    """By which the scheduler names its load."""

    leaves_by: float = math.inf
    """Once its room is reserved for others."""

    devices: tuple[str, ...] = ()
    """The GPUs that are its alone, once it is placed."""

    slot: int = 0
    """From 1, and no other placed job's. Only a job with `transfer` is given one."""

    placed_at: float | None = None
    """When it was given its CPUs. It may have had to wait for its inputs after that."""

    announced: bool = False
    """Whether the grid is being told that it has started, after which it cannot be returned."""

    stopping: Interruption | None = None
    awaits_mount_since: float | None = None
    """It needs a mounted folder that no client serves, and stands still meanwhile."""

    restored: Checkpoint | None = None
    """What it starts with."""

    notes: list[str] = field(default_factory=list)
    update: Update | None = None
    updated_at: float = 0.0
    standing: Standing | None = None
    given: str | None = None
    """If it is signed, a digest of all that it was given."""

    @property
    def awaits_mount(self) -> bool:
        return self.awaits_mount_since is not None

    @property
    def saves_process_image(self) -> bool:
        return (saving := self.assignment.template.saving) is not None and not saving.paths


class Exit(NamedTuple):
    """How a job's run ended."""

    reply: Reply
    spool: str = ""
    seconds: float | None = None
    """How long the job kept its runner, if its process ran."""
    machine_fault: str | None = None
    """What is wrong with this machine, if that is why."""
    ended: Ended | None = None
    """If the reply does not tell, as for an MPI job."""


def attempts_of(assignment: Assignment) -> list[AttemptKey]:
    return [AttemptKey(assignment.id, assignment.application, task.job, task.attempt) for task in assignment.tasks]


def jobs_of(assignment: Assignment) -> list[Job]:
    template = assignment.template
    step = (assignment.application, template.step)
    ranks = len(assignment.gang.own_ranks) if assignment.gang else 1
    needs = Resources(ranks * template.cpus, ranks * template.memory, ranks * template.gpus, ranks * template.disk)
    expected = assignment.expected_seconds
    short = expected is not None and expected < LOOKAHEAD and not (template.gpus or assignment.gang)
    return [
        Job(key, step, assignment, task, needs, short, restored=task.checkpoint)
        for key, task in zip(attempts_of(assignment), assignment.tasks, strict=True)
    ]
