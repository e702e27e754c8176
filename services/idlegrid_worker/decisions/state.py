"""The worker's state: each event changes it, and it says which jobs to start and which frames to send."""

import math
from collections.abc import Iterable, Sequence

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.ids import AssignmentId
from idlegrid_model.promotions import Station
from idlegrid_model.protocol import (
    ANY_DISK,
    Assignment,
    Attributes,
    Capacity,
    Ended,
    FromWorker,
    Gauge,
    Inventory,
    Standing,
    Stop,
    Terms,
    Vacate,
)
from idlegrid_model.reach import Reachability
from idlegrid_model.timing import TICK
from idlegrid_worker.decisions.inventories import Inventories
from idlegrid_worker.decisions.outbox import News, Outbox
from idlegrid_worker.decisions.packing import Packer, Room
from idlegrid_worker.decisions.stock import Stock
from idlegrid_worker.decisions.vacating import Vacating
from idlegrid_worker.jobs import AttemptKey, Job, jobs_of
from idlegrid_worker.owner.stance import Jobs, Stance

ANNOUNCE_AFTER = 0.02
"""A job that ends sooner than this costs one message."""

REPORT_EVERY = 0.25
"""While there is a backlog."""

MAX_UNACKNOWLEDGED = 5000
MAX_UPLOADS_PER_CPU = 100
MAX_UPLOAD_BYTES = 4 << 30


class WorkerState:
    def __init__(
        self, cpus: int, memory: int, devices: Sequence[str] = (), disk: int | None = None, grace: float = 0.0
    ) -> None:
        """`disk` is the most that the machine's owner allows, and `grace` the time for writing a checkpoint."""
        self.packer = Packer(cpus, memory, devices)
        self.outbox = Outbox()
        self.stock = Stock()
        self.vacating = Vacating(grace)
        self.connected = False
        self.draining = False
        self.faulty = False
        self.input_bytes = 0
        """Of the large inputs that are in use."""

        self.overfull = False
        """The inputs that are in use take more disk than the jobs' requests leave."""

        self.stance = Stance()
        self.reach: Reachability | None = None
        self.station: Station | None = None
        self.leaving = False
        """It finishes its jobs, to go and work for another grid."""

        self.told: Capacity | None = None
        self._terms: Terms | None = None
        self._readings: Attributes = {}
        self._allowed_disk = disk
        self._measured_disk = ANY_DISK
        self._share_out_disk()
        self._jobs: dict[tuple[AssignmentId, int], Job] = {}
        self._uploads: dict[AttemptKey, int] = {}
        self._upload_bytes = 0
        self._inventories = Inventories(self.outbox)
        self._offered: object = None
        self._freed = False
        self._report_due = self._capacity_due = -math.inf

    @property
    def closed(self) -> bool:
        """Whether its group's hours have ended."""
        return self._terms is not None and self._terms.closed

    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def on_assignment(self, assignment: Assignment, now: float) -> list[Job]:
        """Returns the jobs that now wait here, and whose inputs should be fetched."""
        if not self._inventories.admit(assignment):
            return []
        # A gang's other members would wait with it, and any other job would take the room that is being cleared.
        may_wait = assignment.gang is None and (not self.vacating.jobs or assignment.reservation is not None)
        fits = self.packer.can_ever_fit if may_wait else self.packer.fits_at_once
        taken = []
        for job in jobs_of(assignment):
            if job.key in self.outbox:
                continue
            if self.refusing or not fits(job):
                self.outbox.tell(News(job.key))
                if not may_wait:
                    self._report_due = -math.inf
            else:
                self.outbox.hold(job.key)
                self.packer.add(job, now)
                self._jobs[assignment.id, job.key.job] = job
                taken.append(job)
        return taken

    def on_terms(self, terms: Terms) -> list[Job]:
        """Returns the jobs that must leave."""
        self._terms = terms
        self._share_out_disk()
        self._capacity_due = -math.inf
        return self.jobs() if terms.closed else []

    def on_vacate(self, order: Vacate, now: float) -> list[Job]:
        """Returns the waiting jobs that must go back. Those that have their share leave as `vacating` says."""
        named = set(order.loads)
        for job in self.packer.placed:
            if job.number in named:
                if job not in self.vacating.jobs:
                    self._capacity_due = -math.inf
                self.vacating.give_notice(job, now + order.within, order.reservation)
        return [
            job for job in self.packer.waiting if job.number in named or job.assignment.reservation != order.reservation
        ]

    def on_stance(self, stance: Stance) -> None:
        """Suspended jobs keep their share of the machine, so that it is there when they continue."""
        before, self.stance = self.stance, stance
        for job in self.packer.placed if stance.jobs is not before.jobs else ():
            if not job.stopping:
                self._restate(job)

    def on_saved(self, job: Job, checkpoint: Checkpoint) -> None:
        self._restate(job, checkpoint)

    def on_awaiting_mount(self, job: Job) -> None:
        self._restate(job)

    def on_readings(self, readings: Attributes, disk: int | None) -> None:
        """The readings wait for the next Capacity. A disk that could not be measured is taken to be as it was."""
        self._readings = readings
        if disk is not None:
            self._measured_disk = disk
            self._share_out_disk()

    def on_gauge(self, order: Gauge, now: float) -> None:
        for job in self.named_by(order):
            if job in self.packer.placed:
                # An MPI job goes on after this worker's ranks have ended, and with them its updates.
                self._restate(job, unmeasured=now - job.updated_at if job.assignment.gang else 0.0)

    def named_by(self, order: Stop | Gauge) -> list[Job]:
        """Those of the jobs that have not ended."""
        return [job for number in dict.fromkeys(order.jobs) if (job := self._jobs.get((order.assignment, number)))]

    def place(self, now: float) -> list[Job]:
        """The jobs to start. One that comes back announced must not be spawned before the next frames are sent."""
        placed = self.packer.place(now)
        for job in placed:
            # The job may be what killed the machine of its last attempt.
            if job.key.attempt > 1:
                self._announce(job)
                self._report_due = -math.inf
        return placed

    def announce(self, now: float) -> None:
        for job, placed_at in self.packer.placed.items():
            if not job.announced and now >= placed_at + ANNOUNCE_AFTER:
                self._announce(job)

    def give_back(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self._remove(job)
            self.outbox.tell(News(job.key))
            # Another worker may be idle for want of it.
            self._report_due = -math.inf

    def on_exit(self, job: Job, seconds: float | None) -> None:
        """The job's CPUs are free. `seconds` is how long it kept its runner, if that says something of its step."""
        self._remove(job)
        if seconds is not None:
            self.packer.durations.measure(job.step, seconds)

    def on_uploading(self, key: AttemptKey, size: int, started_at: float | None = None) -> None:
        """With `started_at`, the grid hears that the job ran, since its result may be long in coming."""
        if started_at is not None:
            self.outbox.tell(News(key, started_at, started=True))
        elif key not in self.outbox:
            self.outbox.hold(key)
        self._uploads[key] = size
        self._upload_bytes += size

    def on_result(self, key: AttemptKey, ended: Ended, at: float) -> None:
        self._upload_bytes -= self._uploads.pop(key, 0)
        self.outbox.tell(News(key, at, ended=ended))

    def greeting(self, now: float) -> tuple[Capacity, Inventory]:
        return self._capacity(self._room(now), now), self._inventories.take(now)

    def on_welcome(self) -> None:
        self.connected = True
        self._report_due = -math.inf
        self.outbox.repeat_everything()

    def on_disconnect(self) -> None:
        self.connected = False

    def frames(self, now: float) -> list[FromWorker]:
        """What to send now, in order: the report that frees a CPU goes before the capacity that offers it."""
        if not self.connected:
            return []
        frames: list[FromWorker] = [*self.outbox.repeated_reports(now)]
        if self.outbox.has_unsent and (now >= self._report_due or not self.packer.waiting):
            frames += self.outbox.new_reports(now)
            self._report_due = now + REPORT_EVERY
        room = self._room(now)
        if (self._essence(room) != self._offered and not self._only_just_started()) or now >= self._capacity_due:
            frames.append(self._capacity(room, now))
        if self._inventories.is_due(now):
            frames.append(self._inventories.take(now))
        return frames

    def next_deadline(self, now: float) -> float:
        """When something is next due, if no event comes first."""
        deadlines = [at + ANNOUNCE_AFTER for job, at in self.packer.placed.items() if not job.announced]
        if self.connected:
            deadlines += (self._inventories.due, self._capacity_due, self.outbox.next_resend)
            deadlines.append(self._report_due if self.outbox.has_unsent else math.inf)
        if self.vacating.jobs:
            deadlines.append(self.vacating.next_deadline())
        return min([self.packer.next_deadline(now), *deadlines])

    @property
    def refusing(self) -> bool:
        return self.draining or self.leaving or self.faulty or self.closed or self.stance.withheld is not None

    def _share_out_disk(self) -> None:
        limits = (self._measured_disk, self._allowed_disk, self._terms.disk if self._terms else None)
        self.packer.set_disk(min(limit for limit in limits if limit is not None))

    def _announce(self, job: Job) -> None:
        job.announced = True
        self.outbox.tell(News(job.key, self.packer.placed[job], started=True, standing=job.standing))

    def _restate(self, job: Job, checkpoint: Checkpoint | None = None, unmeasured: float = 0.0) -> None:
        before, update = job.standing or Standing(0), job.update
        job.standing = Standing(
            version=before.version + 1,
            suspended=(self.stance.jobs is Jobs.SUSPEND or job.awaits_mount) and not job.stopping,
            awaits_mount=job.awaits_mount and not job.stopping,
            seconds=round(update["seconds"] + unmeasured, 3) if update else 0.0,
            cpu_seconds=round(update["cpu_seconds"], 3) if update else 0.0,
            checkpoint=checkpoint or before.checkpoint,
        )
        self._announce(job)
        self._report_due = -math.inf

    def _remove(self, job: Job) -> None:
        self._freed = True
        self.packer.remove(job)
        if self.vacating.jobs:
            self.vacating.remove(job)
        del self._jobs[job.key.assignment, job.key.job]

    def _room(self, now: float) -> Room:
        if self.refusing or self.overfull or self._results_pile_up():
            return Room()
        room = self.packer.room(now)
        return room._replace(spare_seconds=0.0) if self.vacating.jobs else room

    def _results_pile_up(self) -> bool:
        uploads_per_cpu = len(self._uploads) / self.packer.total.cpus
        return (
            len(self.outbox) - len(self._jobs) >= MAX_UNACKNOWLEDGED
            or uploads_per_cpu >= MAX_UPLOADS_PER_CPU
            or (uploads_per_cpu > 1 and self._upload_bytes >= MAX_UPLOAD_BYTES)
        )

    def _only_just_started(self) -> bool:
        """The scheduler has counted these jobs already, and if they are tiny one Capacity will do for start and end."""
        placed = self.packer.placed
        return not (self.packer.waiting or self._freed or self.draining) and any(not job.announced for job in placed)

    def _essence(self, room: Room) -> object:
        """What is worth a new Capacity when it changes. In a backlog, the exact figures change with every job."""
        figures = room.spare_seconds > 0 if self.packer.waiting else (room, len(self.packer.placed))
        files = self.stock.version, self.input_bytes
        reach = self.reach and self.reach.version
        manner = self.draining, self.leaving, self.stance, self.station
        return figures, manner, self.packer.long_jobs, files, reach, tuple(self._inventories.seen.values())

    def _capacity(self, room: Room, now: float) -> Capacity:
        self._offered, self._freed = self._essence(room), False
        self._capacity_due = now + TICK
        self.told = Capacity(
            version=self._inventories.next_version(),
            free_cpus=room.free.cpus,
            free_memory=room.free.memory,
            free_gpus=room.free.gpus,
            free_disk=max(0, room.free.disk - self.input_bytes),
            disk=self.packer.total.disk,
            spare_seconds=room.spare_seconds,
            running=len(self.packer.placed),
            draining=self.draining or (self.leaving and self.station is None),
            seen=dict(self._inventories.seen),
            loads=self.packer.loads(now),
            files=self.stock.keys(),
            readings=self._readings,
            terms=self._terms,
            withheld=self.stance.withheld,
            suspended=self.stance.jobs is Jobs.SUSPEND,
            reach=self.reach,
            station=self.station,
        )
        return self.told
