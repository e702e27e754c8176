"""Follows one wave's application, from its submit until it is deleted."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from idlegrid._actions import act
from idlegrid._errors import CallFailedError
from idlegrid._executor.batches import Batch
from idlegrid._executor.calls import Call
from idlegrid._network.connection import Connection, route
from idlegrid._watching.following import LONG_POLL_SECONDS, Watch, has_settled
from idlegrid._watching.logs import Bookmark, LogReader
from idlegrid_model.errors import GridError, NotFoundError
from idlegrid_model.ids import Target, job_id
from idlegrid_model.states import Action, JobState, Reason
from idlegrid_model.views import ApplicationStatus, Attempt, Deletion, JobStatus

log = logging.getLogger("idlegrid")

_GATHERING, _GATHERING_PER_JOB = 0.1, 0.002
_SOONEST_LOOK, _SOONEST_LOOK_AT_ONE_CALL, _LATEST_LOOK = 0.2, 1.0, 15.0
_LOOKS_PER_SECOND = 50
_BETWEEN_POLLS = 1.0
_SECONDS_TO_EXIT = 15.0

# Each holds a connection. Any further applications are asked about now and then instead.
_LONG_POLLS = threading.BoundedSemaphore(24)


@dataclass
class _Job:
    batch: Batch
    status: JobStatus | None = None
    attempt: int = 0
    stdout: Bookmark = field(default_factory=Bookmark)
    stderr: Bookmark = field(default_factory=Bookmark)
    running_since: float = 0.0
    next_look: float = math.inf
    """At its live logs."""

    overdue_at: float = math.inf
    """When it should long have ended, having given all its answers."""

    stopped: bool = False
    """By this executor."""

    @property
    def is_unwanted(self) -> bool:
        return self.batch.is_unwanted or time.monotonic() > self.overdue_at


class Flight:
    def __init__(
        self,
        connection: Connection,
        status: ApplicationStatus,
        batches: list[Batch],
        on_change: Callable[[], None],
    ) -> None:
        self.id = status.id
        self._connection = connection
        self._watch = Watch(connection, status, or_stalled=False)
        self._jobs = {index: _Job(batch) for index, batch in enumerate(batches)}
        self._on_change = on_change
        self._listed = -1
        self._told_of_hold = False

    @property
    def open_jobs(self) -> int:
        return len(self._jobs)

    def calls(self) -> list[Call]:
        return [call for job in list(self._jobs.values()) for call in list(job.batch.calls.values())]

    def follow(self) -> None:
        try:
            while self._jobs:
                self._wait()
                self._look()
        except NotFoundError:
            self._fail(CallFailedError(f"the call's application {self.id} was deleted", Reason.CANCELLED))
        except BaseException as error:
            # Whatever went wrong, no future may be left waiting.
            self._fail(error)
        self._delete()

    def stop_unwanted(self) -> None:
        """From any thread. A call that shares a running job with others is stopped once those have left it."""
        jobs = {index: job for index, job in list(self._jobs.items()) if not job.stopped}
        spoilt = {index for index, job in jobs.items() if not job.is_unwanted and _waits_with_cancelled(job)}
        queued = spoilt & self._still_queued() if spoilt else set()
        doomed = {index: job for index, job in jobs.items() if job.is_unwanted or index in queued}
        for job in doomed.values():
            job.stopped = True
        whole = [None] if doomed and len(doomed) == len(jobs) else doomed
        for index in whole:
            with suppress(GridError):
                act(self._connection, Target(int(self.id), index), Action.CANCEL)

    def cancel_queued(self) -> None:
        """From any thread. Cancels the calls of the jobs that have not begun."""
        for job in filter(None, map(self._jobs.get, self._still_queued())):
            for call in list(job.batch.calls.values()):
                if not call.running:
                    call.cancel()

    def _still_queued(self) -> set[int]:
        """Asked afresh, since a job may have begun after the last look."""
        try:
            return {job.index for page in self._connection.job_pages(self.id) for job in page if _is_queued(job)}
        except GridError:
            return set()

    def _wait(self) -> None:
        """Returns at once at the application's end, but lets other changes gather."""
        gathering = _GATHERING + _GATHERING_PER_JOB * len(self._jobs)
        if not _LONG_POLLS.acquire(blocking=False):
            time.sleep(max(gathering, _BETWEEN_POLLS))
            self._watch.pause(0)
            return
        try:
            self._watch.pause(gathering)
            left = min(job.next_look for job in self._jobs.values()) - time.monotonic()
            if self._watch.status.revision == self._listed and left > 0:
                self._watch.pause(min(left, LONG_POLL_SECONDS), since=self._listed)
        finally:
            _LONG_POLLS.release()

    def _look(self) -> None:
        if self._watch.status.revision != self._listed or self._watch.over:
            self._list_jobs()
        statuses = [job.status for job in self._jobs.values() if job.status is not None]
        reader = LogReader(self._connection, statuses)
        for index, job in list(self._jobs.items()):
            if job.status is not None and self._attend_to(job, job.status, reader):
                del self._jobs[index]
                self._on_change()
        self.stop_unwanted()

    def _list_jobs(self) -> None:
        self._listed = self._watch.status.revision
        first = min(self._jobs)
        for page in self._connection.job_pages(self.id, cursor=job_id(int(self.id), first) if first else None):
            for status in page:
                if job := self._jobs.get(status.index):
                    job.status = status

    def _attend_to(self, job: _Job, status: JobStatus, reader: LogReader) -> bool:
        """Returns whether it has ended."""
        ended = has_settled(status) or (status.state.ended and self._watch.over)
        if status.state is JobState.HELD:
            self._tell_of_hold(status)
        if (attempt := status.deciding_attempt) is not None and attempt.number != job.attempt:
            self._begin(job, attempt)
        if status.state is JobState.RUNNING:
            for call in job.batch.calls.values():
                call.running = True
        elif job.attempt and status.state is JobState.QUEUED:
            job.batch.repeats = True
        if attempt is not None and (ended or time.monotonic() >= job.next_look):
            self._read(job, status, attempt, reader)
        if ended and job.stopped:
            job.batch.give_back()
        elif ended:
            job.batch.end(status)
        return ended

    def _begin(self, job: _Job, attempt: Attempt) -> None:
        job.batch.repeats = bool(job.attempt)
        job.batch.begin_attempt(attempt.worker)
        job.attempt, job.stdout, job.stderr = attempt.number, Bookmark(), Bookmark()
        job.running_since = time.monotonic()
        self._plan_look(job)

    def _read(self, job: _Job, status: JobStatus, attempt: Attempt, reader: LogReader) -> None:
        for chunk in reader.read(status, attempt, "stderr", job.stderr):
            job.batch.stderr.add(chunk)
        if status.quorum == 1 or status.state is JobState.SUCCEEDED:
            for chunk in reader.read(status, attempt, "stdout", job.stdout):
                job.batch.add_stdout(chunk, attempt.seconds)
        if not job.batch.calls:
            job.overdue_at = min(job.overdue_at, time.monotonic() + _SECONDS_TO_EXIT)
        self._plan_look(job)

    def _plan_look(self, job: _Job) -> None:
        now = time.monotonic()
        soonest = _SOONEST_LOOK if len(job.batch.calls) > 1 else _SOONEST_LOOK_AT_ONE_CALL
        pause = min(max(soonest, (now - job.running_since) / 4), _LATEST_LOOK)
        job.next_look = now + max(pause, len(self._jobs) / _LOOKS_PER_SECOND)

    def _tell_of_hold(self, job: JobStatus) -> None:
        if not self._told_of_hold:
            self._told_of_hold = True
            log.warning("calls wait in job %s, which is held: %s. See `idlegrid release`", job.id, job.message)

    def _fail(self, error: BaseException) -> None:
        jobs, self._jobs = self._jobs, {}
        for job in jobs.values():
            job.batch.fail(error)
        self._on_change()

    def _delete(self) -> None:
        try:
            self._connection.call("DELETE", route("applications", self.id), Deletion)
        except NotFoundError:
            pass
        except GridError as error:
            log.warning("application %s is left behind, and may still be running: %s", self.id, error)
        self._connection.explained.discard(self.id)
        self._connection.contact.keys.pop(int(self.id), None)


def _is_queued(job: JobStatus) -> bool:
    return job.state in (JobState.QUEUED, JobState.HELD) and not job.attempts


def _waits_with_cancelled(job: _Job) -> bool:
    has_begun = job.attempt or (job.status is not None and job.status.attempts)
    return job.status is not None and not has_begun and any(call.done for call in list(job.batch.calls.values()))
