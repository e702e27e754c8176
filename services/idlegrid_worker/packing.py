"""Which jobs have CPUs, which wait, and how much more the worker can take."""

import math
from collections import OrderedDict
from typing import NamedTuple

from idlegrid_model.timing import LOOKAHEAD, RECALL_AFTER
from idlegrid_worker.jobs import Job, StepKey

_REMEMBERED_STEPS = 1000
_WEIGHT_OF_LATEST = 0.2


class Room(NamedTuple):
    free_cpus: int = 0
    free_memory: int = 0
    spare_seconds: float = 0.0
    lanes: int = 0
    """CPUs that are free, or should be in a moment."""


class Durations:
    """How long a step's jobs hold their CPUs: as measured here, or else as the grid expects."""

    def __init__(self) -> None:
        self._measured: dict[StepKey, float] = {}

    def measure(self, step: StepKey, seconds: float) -> None:
        before = self._measured.pop(step, seconds)
        self._measured[step] = before + _WEIGHT_OF_LATEST * (seconds - before)
        if len(self._measured) > _REMEMBERED_STEPS:
            del self._measured[next(iter(self._measured))]

    def expected(self, step: StepKey, told: float | None) -> float:
        return self._measured.get(step, LOOKAHEAD if told is None else told)


class Packer:
    """First in, first started, and never more CPUs or memory in use than the worker offers."""

    def __init__(self, cpus: int, memory: int) -> None:
        self.cpus = cpus
        self.memory = memory
        self.durations = Durations()
        self.waiting: OrderedDict[Job, float] = OrderedDict()
        """With the time at which each goes back to the grid."""

        self.placed: dict[Job, float] = {}
        self._waiting_cpus: dict[tuple[StepKey, float | None], int] = {}
        self._waiting_memory = 0
        self._unused_cpus = cpus
        self._unused_memory = memory

    def can_ever_fit(self, job: Job) -> bool:
        return job.cpus <= self.cpus and job.memory <= self.memory

    def add(self, job: Job, now: float) -> None:
        self.waiting[job] = now + RECALL_AFTER
        self._count_waiting(job, +1)

    def place(self, now: float) -> list[Job]:
        """Gives CPUs to as many of the first waiting jobs as fit."""
        placed = []
        while self.waiting:
            job = next(iter(self.waiting))
            if job.cpus > self._unused_cpus or job.memory > self._unused_memory:
                break
            self.remove(job)
            self._unused_cpus -= job.cpus
            self._unused_memory -= job.memory
            self.placed[job] = job.placed_at = now
            placed.append(job)
        return placed

    def remove(self, job: Job) -> None:
        if self.placed.pop(job, None) is not None:
            self._unused_cpus += job.cpus
            self._unused_memory += job.memory
        else:
            del self.waiting[job]
            self._count_waiting(job, -1)

    def waited_too_long(self, now: float) -> list[Job]:
        jobs = []
        for job, deadline in self.waiting.items():
            if deadline > now:
                break
            jobs.append(job)
        return jobs

    def misjudged_by(self, job: Job, now: float) -> list[Job]:
        """If the job was handed out as short and has outlasted that, the waiting jobs of its step."""
        overdue = job in self.placed and -math.inf < self._lane_until(job) <= now
        return [other for other in self.waiting if other.step == job.step] if overdue else []

    def room(self, now: float) -> Room:
        lanes = self._unused_cpus + sum(job.cpus for job in self.placed if now < self._lane_until(job))
        spare = lanes * LOOKAHEAD - sum(cpus * self.durations.expected(*of) for of, cpus in self._waiting_cpus.items())
        return Room(
            free_cpus=0 if self.waiting else self._unused_cpus,
            free_memory=max(0, self._unused_memory - self._waiting_memory),
            # Offering every sliver as it comes free would bring assignments of one or two jobs.
            spare_seconds=spare if spare >= lanes * LOOKAHEAD / 2 else 0.0,
            lanes=lanes,
        )

    def next_deadline(self, now: float) -> float:
        """When a waiting job must be returned, or a lane becomes overdue."""
        lanes = [until for job in self.placed if (until := self._lane_until(job)) > now]
        return min([next(iter(self.waiting.values()), math.inf), *lanes])

    def _lane_until(self, job: Job) -> float:
        expected = self.durations.expected(job.step, job.assignment.expected_seconds)
        return self.placed[job] + max(LOOKAHEAD, 2 * expected) if expected < LOOKAHEAD else -math.inf

    def _count_waiting(self, job: Job, sign: int) -> None:
        self._waiting_memory += sign * job.memory
        kind = (job.step, job.assignment.expected_seconds)
        if cpus := self._waiting_cpus.pop(kind, 0) + sign * job.cpus:
            self._waiting_cpus[kind] = cpus
