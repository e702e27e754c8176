"""An application's attempts by worker: those that are running, and then the last to have ended."""

import heapq
from datetime import datetime

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.mpi.spans import hosts_of
from idlegrid_coordinator.core.state.application import Application
from idlegrid_model.figures import Timeline, TimelineAttempt
from idlegrid_model.ids import job_id
from idlegrid_model.states import Outcome
from idlegrid_model.views import HostedRanks


class _Attempt(Struct, gc=False):
    """Decoding passes over the rest, such as its streams."""

    number: int
    worker: str
    started: datetime | None
    ended: datetime | None = None
    outcome: Outcome | None = None
    hosts: list[HostedRanks] = []


class _Past(Struct, gc=False):
    job: int
    attempt: _Attempt
    reused_from: str | None = None


_decode = msgspec.json.Decoder(list[_Past]).decode


class Draft:
    def __init__(self, application: Application, limit: int, now: datetime) -> None:
        self._application, self._limit, self._now = application, limit, now
        self._attempts: dict[tuple[int, int, str], TimelineAttempt] = {}
        self.is_truncated = False
        running = (
            (started, job, number, assignment)
            for (job, number), assignment in application.open_attempts.items()
            if (started := assignment.started.get(job))
        )
        for started, job, number, assignment in heapq.nlargest(limit + 1, running):
            self._keep(job, _Attempt(number, assignment.to.worker, started, hosts=hosts_of(assignment.seats)))

    def add(self, chunk: bytes) -> None:
        """Newest first, so an attempt that was written off and came back is shown as it turned out."""
        for past in reversed(_decode(chunk)):
            if past.reused_from is None and not self._application.is_deleted(past.job):
                self._keep(past.job, past.attempt)

    def complete(self) -> Timeline:
        attempts = sorted(self._attempts.values(), key=lambda each: each.started)
        return Timeline(attempts=attempts, truncated=self.is_truncated, now=self._now)

    def _keep(self, job: int, attempt: _Attempt) -> None:
        for worker, ranks in [(host.worker, host.count) for host in attempt.hosts] or [(attempt.worker, 0)]:
            self._keep_on(worker, ranks, job, attempt)

    def _keep_on(self, worker: str, ranks: int, job: int, attempt: _Attempt) -> None:
        if attempt.started is None or (job, attempt.number, worker) in self._attempts:
            return
        if len(self._attempts) == self._limit:
            self.is_truncated = True
        elif (step := self._application.step_of(job)) is not None:
            self._attempts[job, attempt.number, worker] = TimelineAttempt(
                job=job_id(self._application.id, job),
                name=step.job_name(step.position(job)),
                step=step.shown_as.name,
                attempt=attempt.number,
                worker=worker,
                ranks=ranks,
                started=attempt.started,
                ended=attempt.ended,
                outcome=attempt.outcome,
            )
