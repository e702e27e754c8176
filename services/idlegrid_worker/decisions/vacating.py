"""When each job whose room is reserved is asked to leave, and when it is made to. Time is passed in."""

import math
from enum import IntEnum, auto

from idlegrid_model.states import Reason
from idlegrid_worker.jobs import Interruption, Job

_TO_END = 2.0
"""What a runner gives a job that has nothing to save."""

_TO_DIE = 0.3


class Stage(IntEnum):
    ASK = auto()
    KILL = auto()
    RELEASE = auto()
    """It is dead, or stopped while it is saved. Its CPUs need not wait for its files."""


class Vacating:
    """A job runs on for as long as it can, since it may yet end by itself."""

    def __init__(self, grace: float) -> None:
        """`grace` is for a job to write its checkpoint in."""
        self.jobs: dict[Job, Interruption] = {}
        self._grace = grace
        self._next: dict[Job, Stage] = {}

    def give_notice(self, job: Job, by: float, reservation: str) -> None:
        job.leaves_by = min(job.leaves_by, by)
        if job not in self.jobs:
            cause = f"its room was needed for reservation {reservation}"
            if not reservation and job.assignment.template.mount:
                cause = "no client was serving its mount, and fair share gave its room to another user"
            elif not reservation:
                cause = "it was a guest, and the grid that hosted it took its room back"
            elif reservation == job.assignment.reservation:
                cause = f"reservation {reservation} was over, and fair share gave its room to another user"
            self.jobs[job] = Interruption(Reason.RESERVED, cause)
            self._next[job] = Stage.ASK

    def remove(self, job: Job) -> None:
        self.jobs.pop(job, None)
        self._next.pop(job, None)

    def take_due(self, now: float) -> list[tuple[Job, Stage]]:
        due = []
        for job, first in list(self._next.items()):
            for stage in Stage:
                if stage < first:
                    continue
                if now < self._moment(job, stage):
                    self._next[job] = stage
                    break
                due.append((job, stage))
            else:
                del self._next[job]
        return due

    def next_deadline(self) -> float:
        return min((self._moment(job, stage) for job, stage in self._next.items()), default=math.inf)

    def _moment(self, job: Job, stage: Stage) -> float:
        saving = job.assignment.template.saving
        notice = max(self._grace, _TO_END) if saving and "eviction" in saving.occasions else _TO_END
        return job.leaves_by - {Stage.ASK: notice + _TO_DIE, Stage.KILL: _TO_DIE, Stage.RELEASE: 0.0}[stage]
