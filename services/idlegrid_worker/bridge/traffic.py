"""What becomes of each job that crosses: what the host is ordered, and what the home is told. No I/O, and no clock."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from idlegrid_model import visits
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File, Stream
from idlegrid_model.ids import AssignmentId
from idlegrid_model.limits import MIB
from idlegrid_model.protocol import Assignment, Ended, Standing, Started
from idlegrid_model.states import Outcome, Reason
from idlegrid_worker.bridge import credible
from idlegrid_worker.bridge.lanes import Lanes
from idlegrid_worker.bridge.orders import Orders
from idlegrid_worker.bridge.visit import Abandon, Collect, Follow, Job, Save, Send, Visit
from idlegrid_worker.decisions.outbox import News, Outbox
from idlegrid_worker.jobs import Interruption, attempts_of

Errand = Send | Follow | Save | Collect | Abandon

GONE = Interruption(Reason.WORKER_STOPPED, "the grid that it was running in no longer has it")
TURNED_OUT = Interruption(Reason.WORKER_STOPPED, "it was cancelled in the grid that it was running in")

_LONGEST_NAME = 200
_SLOW_TO_COPY = MIB
# Well within what a frame may say, though more time passes before one is sent.
_LONGEST = 1e8


class Traffic:
    def __init__(self, lanes: Lanes, first_version: int) -> None:
        """`first_version` must exceed that of any standing which an earlier bridge of this name has told."""
        self.outbox = Outbox()
        self.orders = Orders()
        self.visits: dict[AssignmentId, Visit] = {}
        self.running: dict[Job, None] = {}
        """Without those that were let go."""

        self.waiting = 0
        self.results = 0
        self.polls = 0
        self.errands: list[Errand] = []
        self.next_recall = math.inf
        self._lanes = lanes
        self._version = first_version

    def jobs(self) -> list[Job]:
        return [job for visit in self.visits.values() for job in visit.jobs.values()]

    def named(self, assignment: AssignmentId, numbers: Iterable[int]) -> list[Job]:
        jobs = self.visits[assignment].jobs if assignment in self.visits else {}
        return [jobs[number] for number in dict.fromkeys(numbers) if number in jobs]

    def take(self, assignment: Assignment, now: float) -> None:
        self.errands.append(Send(self._add(assignment, now)))

    def adopt(self, found: visits.Visit, now: float) -> None:
        """One that an earlier bridge of this name has left."""
        assignment = found.assignment
        if assignment.id in self.visits:
            return
        if self.orders.has_deleted(assignment.id) or not credible.could_be_held(assignment):
            self.orders.delete(assignment.id, now)
        else:
            self.on_arrived(self._add(replace(assignment, passes=found.memo), now), now)

    def is_stranger(self, id: AssignmentId) -> bool:
        """Of a visit that the host has. If it was deleted here, its post may have overtaken that order."""
        if was_deleted := self.orders.has_deleted(id):
            self.orders.delete_again(id)
        return id not in self.visits and not was_deleted

    def on_arrived(self, visit: Visit, now: float) -> None:
        if visit.arrived is None and visit.jobs:
            visit.arrived, visit.recall_at = self.polls, now + self._lanes.pace.patience
            self.next_recall = min(self.next_recall, visit.recall_at)
            visit.lane.unsent -= 1
            self.orders.stop(job for job in visit.jobs.values() if job.stopping)

    def on_refused(self, visit: Visit, cause: str, now: float) -> None:
        if visit.arrived is None:
            self._lanes.bar(visit.lane, cause, now)
            self.give_up(visit.jobs.values(), GONE, now)

    def on_input_lost(self, visit: Visit, file: File, cause: str, now: float) -> None:
        """The home's own warehouse has failed the jobs that need it, as it would any worker's."""
        assignment = visit.assignment
        for task in assignment.tasks if visit.arrived is None else ():
            job = visit.jobs.get(task.job)
            if job and any(each.sha256 == file.sha256 for each in replace(assignment, tasks=[task]).files()):
                message = f"{file.path!r} {cause}; submit it again"
                self._end(job, Outcome.FAILED, Reason.INPUT_MISSING, message, now)
        if visit.arrived is None:
            self.give_up(visit.jobs.values(), GONE, now)

    def on_news(self, news: visits.VisitNews, now: float) -> None:
        progress, visit = news.progress, self.visits[news.progress.assignment]
        self.on_arrived(visit, now)
        for started in progress.started:
            if job := _unfinished(visit, started.job, started.attempt):
                job.lodging = job.lodging or news.lodgings.get(started.job)
                self._on_started(job, started, now)
        ends = []
        for ended in progress.ended:
            if job := _unfinished(visit, ended.job, ended.attempt):
                job.lodging = job.lodging or news.lodgings.get(ended.job)
                if self._on_ended(job, ended, now):
                    ends.append((job, ended))
        if ends:
            self.errands.append(Collect(visit, ends))
        self.give_up([job for job in self.named(progress.assignment, progress.returned) if not job.is_over], GONE, now)
        self._lanes.ask_soon()

    def on_saved(self, job: Job, checkpoint: Checkpoint, is_home: bool, now: float) -> None:
        job.is_saving = False
        if is_home and not job.is_concluded:
            job.checkpoint = checkpoint
            self._tell_start(job, now)
        if job.standing and job.standing.checkpoint != checkpoint:
            self._save(job)

    def on_collected(self, job: Job, ended: Ended, ended_at: float) -> None:
        if job.is_concluded:
            return
        if ended.outcome is Outcome.CANCELLED and (why := job.stopping or TURNED_OUT).is_eviction:
            ended = replace(ended, outcome=Outcome.EVICTED, reason=why.reason, message=why.message, attestation=None)
        ended.checkpoint = None if ended.outcome is Outcome.SUCCEEDED else ended.checkpoint or job.checkpoint
        if job.lodging is not None:
            # If the host's worker is itself a bridge, it has named the machine.
            ended.ran_on = ended.ran_on or job.lodging.worker[:_LONGEST_NAME]
        self.results += 1
        self._tell(job, News(job.key, ended_at, ended=ended))

    def on_uncollected(self, job: Job, cause: str, now: float) -> None:
        """A host that gives bad results gets no more for a while."""
        message = f"its result could not be brought home: {cause}"[:1000]
        self._lanes.bar(job.visit.lane, message.replace("its result", "a result", 1), now)
        self._end(job, Outcome.LOST, Reason.WORKER_ERROR, message, now)

    def on_acknowledged(self, report: int, now: float) -> None:
        for key in self.outbox.acknowledge(report):
            if (visit := self.visits.get(key.assignment)) is not None:
                visit.jobs.pop(key.job, None)
                if not visit.jobs:
                    self._close(visit, now)

    def stop(self, jobs: list[Job], why: Interruption, now: float) -> None:
        for job in (job for job in jobs if not job.is_over):
            job.stopping = job.stopping or why
            if job.visit.arrived is not None:
                self.orders.stop([job])
        for visit in dict.fromkeys(job.visit for job in jobs):
            if visit.arrived is None and all(job.stopping for job in visit.jobs.values()):
                self.give_up(visit.jobs.values(), why, now)

    def give_up(self, jobs: Iterable[Job], why: Interruption, now: float) -> None:
        """Without a word from the host, which ends them when their visit is deleted."""
        for job in (job for job in jobs if not job.is_concluded):
            if job.visit.arrived is None and not job.is_over:
                self.errands.append(Abandon(job.visit))
            if job.started_at is None:
                self._finish(job)
                self._tell(job, News(job.key))
            else:
                self._end(job, Outcome.EVICTED, *why, now)

    def gauge(self, jobs: list[Job], now: float) -> None:
        for job in jobs:
            if job.is_running:
                job.standing = job.standing or Standing(0)
                self._tell_start(job, now)

    def recall(self, now: float) -> None:
        for visit in self.visits.values():
            if visit.recall_at <= now:
                waiting = [job for job in visit.jobs.values() if job.is_waiting]
                visit.recall_at = now + self._lanes.pace.patience if waiting else math.inf
                self.orders.withdraw(waiting)
        self.next_recall = min((visit.recall_at for visit in self.visits.values()), default=math.inf)

    def let_go(self) -> None:
        """The home may run them elsewhere. Nothing is concluded, so they can be held again."""
        self.running.clear()
        for job in self.jobs():
            if not job.is_concluded:
                self.outbox.let_go(job.key)

    def hold_again(self) -> None:
        for job in self.jobs():
            if job.is_running:
                self.running[job] = None
            if job.key not in self.outbox:
                self.outbox.hold(job.key)
                if job.told is not None:
                    self.outbox.tell(job.told)

    def forsake(self, now: float) -> None:
        """The home will hear no more, so the host need keep nothing."""
        self.give_up(self.jobs(), GONE, now)
        for visit in list(self.visits.values()):
            self._close(visit, now)

    def _add(self, assignment: Assignment, now: float) -> Visit:
        assert assignment.shape is not None
        visit = self.visits[assignment.id] = Visit(assignment, self._lanes.find(assignment.shape, now))
        visit.jobs = {key.job: Job(key, visit) for key in attempts_of(assignment)}
        for job in visit.jobs.values():
            self.outbox.hold(job.key)
        visit.lane.held += len(visit.jobs)
        visit.lane.waiting += len(visit.jobs)
        visit.lane.unsent += 1
        self.waiting += len(visit.jobs)
        return visit

    def _on_started(self, job: Job, started: Started, now: float) -> None:
        if is_new := job.started_at is None:
            self._start(job, now - _bounded(started.ago))
            self.errands.append(Follow(job))
        standing = started.standing
        if is_newer := standing is not None and (job.standing is None or standing.version > job.standing.version):
            job.standing, job.heard_at = standing, now
            self._save(job)
        if is_new or is_newer:
            self._tell_start(job, now)

    def _on_ended(self, job: Job, ended: Ended, now: float) -> bool:
        """Returns whether it has yet to be collected."""
        if job.started_at is None:
            self._start(job, now - _bounded(ended.ago + ended.seconds))
        self._finish(job)
        self._lanes.on_end(job.visit.lane, now)
        if fault := credible.fault_in(ended):
            self.on_uncollected(job, fault, now)
            return False
        ended.ago = _bounded(ended.ago)
        if not credible.is_checkpoint_of(job.key.attempt, ended.checkpoint):
            ended.checkpoint = None
        has_logs_left = job.lodging is not None and (ended.stdout is None or ended.stderr is None)
        if not (ended.stored_hashes() or ended.checkpoint or ended.attestation or has_logs_left):
            self.on_collected(job, ended, now - ended.ago)
            return False
        if job.told is None and sum(file.size for file in stored_files(ended)) > _SLOW_TO_COPY:
            self._tell_start(job, now)
        return True

    def _start(self, job: Job, at: float) -> None:
        job.started_at = job.heard_at = at
        job.visit.lane.waiting -= 1
        job.visit.lane.starts += 1
        self.waiting -= 1
        self.running[job] = None

    def _finish(self, job: Job) -> None:
        if job.is_over:
            return
        job.is_over = True
        job.visit.lane.held -= 1
        if job.started_at is None:
            job.visit.lane.waiting -= 1
            self.waiting -= 1
        else:
            self.running.pop(job, None)
            if job.told is not None:
                self.errands.append(Abandon(job))

    def _save(self, job: Job) -> None:
        latest = job.standing.checkpoint if job.standing and job.is_running and not job.is_saving else None
        if latest is None or not credible.is_checkpoint_of(job.key.attempt, latest):
            return
        if job.checkpoint is None or latest.order > job.checkpoint.order:
            job.is_saving = True
            self.errands.append(Save(job, latest))

    def _tell_start(self, job: Job, now: float) -> None:
        assert job.started_at is not None
        if (standing := job.standing) is not None:
            self._version += 1
            seconds = standing.seconds + (0.0 if standing.suspended else now - job.heard_at)
            standing = replace(standing, version=self._version, seconds=_bounded(seconds), checkpoint=job.checkpoint)
        self._tell(job, News(job.key, job.started_at, started=True, standing=standing))

    def _end(self, job: Job, outcome: Outcome, reason: Reason, message: str, now: float) -> None:
        if not job.is_concluded:
            self._finish(job)
            ended = Ended(job=job.key.job, attempt=job.key.attempt, ago=0.0, checkpoint=job.checkpoint)
            ended.outcome, ended.reason, ended.message = outcome, reason, message
            if job.started_at is None:
                ended.stdout = ended.stderr = Stream()
            elif job.standing is not None:
                ended.seconds, ended.cpu_seconds = job.standing.seconds, job.standing.cpu_seconds
            self._tell(job, News(job.key, now, ended=ended))

    def _tell(self, job: Job, news: News) -> None:
        """Of a job that was let go, only its conclusion."""
        job.told = news
        if job.key in self.outbox or not news.started:
            self.outbox.tell(news)

    def _close(self, visit: Visit, now: float) -> None:
        del self.visits[visit.assignment.id]
        visit.jobs = {}
        visit.lane.unsent -= visit.arrived is None
        self.errands.append(Abandon(visit))
        self.orders.delete(visit.assignment.id, now)


def stored_files(ended: Ended) -> list[File]:
    streams = (("stdout", ended.stdout), ("stderr", ended.stderr))
    return [*(File(name, each.sha256, each.size) for name, each in streams if each and each.sha256), *ended.outputs]


def _unfinished(visit: Visit, number: int, attempt: int) -> Job | None:
    job = visit.jobs.get(number)
    return job if job is not None and job.key.attempt == attempt and not job.is_over else None


def _bounded(seconds: float) -> float:
    return round(min(seconds, _LONGEST), 3)
