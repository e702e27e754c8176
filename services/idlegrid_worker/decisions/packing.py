"""Which jobs have their share of the machine, which wait, and how much more the worker can take."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from idlegrid_model.protocol import ANY_DISK, Load
from idlegrid_model.shapes import Resources
from idlegrid_model.timing import LOOKAHEAD, RECALL_AFTER
from idlegrid_worker.jobs import Job, StepKey

_REMEMBERED_STEPS = 1000
_WEIGHT_OF_LATEST = 0.2
_LONGEST_TOLD = 1e9

STRANDED_AFTER = 60.0
"""A mount's client that comes back sooner costs its jobs nothing."""


class Room(NamedTuple):
    free: Resources = Resources()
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

    def known(self, step: StepKey, told: float | None) -> float | None:
        return self._measured.get(step, told)


class Packer:
    """First in, first started, and never more of anything in use than the worker offers."""

    def __init__(self, cpus: int, memory: int, devices: Sequence[str] = ()) -> None:
        self.total = Resources(cpus, memory, len(devices), ANY_DISK)
        self.unused = self.total
        """Its disk is negative while running jobs have asked for more than there now is."""

        self.long_jobs = 0
        """How many of the placed and waiting jobs are not short."""

        self.durations = Durations()
        self.waiting: OrderedDict[Job, float] = OrderedDict()
        """With the time at which each goes back to the grid."""

        self.placed: dict[Job, float] = {}
        self._waiting_cpus: dict[tuple[StepKey, float | None], int] = {}
        self._awaited = Resources()
        self._added = 0
        self._unused_devices = list(devices)

    def set_disk(self, disk: int) -> None:
        self.unused = self.unused._replace(disk=self.unused.disk + disk - self.total.disk)
        self.total = self.total._replace(disk=disk)

    def can_ever_fit(self, job: Job) -> bool:
        return _fits(job.needs, self.total)

    def fits_at_once(self, job: Job) -> bool:
        """After all those that are waiting."""
        return _fits(job.needs, _plus(self.unused, self._awaited, -1))

    def add(self, job: Job, now: float) -> None:
        job.number = self._added = self._added + 1
        self.waiting[job] = now + RECALL_AFTER
        self._count_waiting(job, +1)
        self.long_jobs += not job.short

    def place(self, now: float) -> list[Job]:
        """Gives their share to as many of the first waiting jobs as fit."""
        placed = []
        while self.waiting:
            job = next(iter(self.waiting))
            if not _fits(job.needs, self.unused):
                break
            self._stop_waiting(job)
            self.unused = _plus(self.unused, job.needs, -1)
            if job.needs.gpus:
                job.devices = tuple(self._unused_devices.pop(0) for _ in range(job.needs.gpus))
            if job.assignment.template.transfer is not None:
                job.slot = min(set(range(1, len(self.placed) + 2)) - {other.slot for other in self.placed})
            self.placed[job] = job.placed_at = now
            placed.append(job)
        return placed

    def remove(self, job: Job) -> None:
        self.long_jobs -= not job.short
        if self.placed.pop(job, None) is not None:
            self.unused = _plus(self.unused, job.needs, +1)
            self._unused_devices += job.devices
        else:
            self._stop_waiting(job)

    def release_cpus(self, job: Job) -> None:
        """Of a placed job, which keeps the rest of its share."""
        self.unused = self.unused._replace(cpus=self.unused.cpus + job.needs.cpus)
        job.needs = job.needs._replace(cpus=0)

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
        lanes = self.unused.cpus + sum(job.needs.cpus for job in self.placed if now < self._lane_until(job))
        spare = lanes * LOOKAHEAD - sum(cpus * self.durations.expected(*of) for of, cpus in self._waiting_cpus.items())
        cpus, memory, gpus, disk = _plus(self.unused, self._awaited, -1) if self.waiting else self.unused
        return Room(
            free=Resources(0 if self.waiting else cpus, max(0, memory), max(0, gpus), max(0, disk)),
            # Offering every sliver as it comes free would bring assignments of one or two jobs.
            spare_seconds=spare if spare >= lanes * LOOKAHEAD / 2 else 0.0,
            lanes=lanes,
        )

    def loads(self, now: float) -> list[Load]:
        waiting = [self._load(job, 0.0, now) for job in self.waiting if not job.short] if self.long_jobs else []
        return [self._load(job, now - placed_at, now) for job, placed_at in self.placed.items()] + waiting

    def next_deadline(self, now: float) -> float:
        """When a waiting job must be returned, or a lane becomes overdue."""
        lanes = [until for job in self.placed if (until := self._lane_until(job)) > now]
        return min([next(iter(self.waiting.values()), math.inf), *lanes])

    def _load(self, job: Job, age: float, now: float) -> Load:
        assignment = job.assignment
        lengths = (assignment.template.timeout, self.durations.known(job.step, assignment.expected_seconds))
        rest = min([job.leaves_by - now, *(length - age for length in lengths if length is not None)])
        left = None if rest == math.inf else round(min(max(0.0, rest), _LONGEST_TOLD), 3)
        reservation, ranks, key = assignment.reservation, assignment.template.ranks, job.key
        stranded = job.awaits_mount_since is not None and now >= job.awaits_mount_since + STRANDED_AFTER
        which = (key.application, key.job, assignment.guest, stranded)
        return Load(assignment.owner, *job.needs, round(age, 3), left, job.number, reservation, ranks, *which)

    def _lane_until(self, job: Job) -> float:
        expected = self.durations.expected(job.step, job.assignment.expected_seconds)
        is_short = expected < LOOKAHEAD and job.assignment.gang is None
        return self.placed[job] + max(LOOKAHEAD, 2 * expected) if is_short else -math.inf

    def _stop_waiting(self, job: Job) -> None:
        del self.waiting[job]
        self._count_waiting(job, -1)

    def _count_waiting(self, job: Job, sign: int) -> None:
        self._awaited = _plus(self._awaited, job.needs, sign)
        kind = (job.step, job.assignment.expected_seconds)
        if cpus := self._waiting_cpus.pop(kind, 0) + sign * job.needs.cpus:
            self._waiting_cpus[kind] = cpus


def _fits(needs: Resources, free: Resources) -> bool:
    has_disk = needs.disk <= free.disk or not needs.disk
    return needs.cpus <= free.cpus and needs.memory <= free.memory and needs.gpus <= free.gpus and has_disk


def _plus(a: Resources, b: Resources, sign: int) -> Resources:
    return Resources(a.cpus + sign * b.cpus, a.memory + sign * b.memory, a.gpus + sign * b.gpus, a.disk + sign * b.disk)
