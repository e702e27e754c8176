"""Learns of ended jobs from one stream of events, and asks only about the applications that have changed."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from idlegrid._network.connection import Connection, route
from idlegrid._network.http import body_from
from idlegrid._snakemake.errands import Errand, Needs
from idlegrid._watching.changes import read_events
from idlegrid._watching.counts import count_ended
from idlegrid._watching.following import has_settled
from idlegrid._watching.queued import ORDINARY_OBSTACLES
from idlegrid_model.errors import GridError, NotFoundError, UnavailableError
from idlegrid_model.explanations import Explanation
from idlegrid_model.pythons import PYTHON_VERSIONS
from idlegrid_model.states import JobState
from idlegrid_model.timing import TICK
from idlegrid_model.views import ApplicationStatus, JobStatus

log = logging.getLogger("idlegrid")

_BETWEEN_ROUNDS = 0.1
_BETWEEN_DIALS = 0.5
_LOST_EVENT_SECONDS = 30.0
_BETWEEN_QUESTIONS = 4.0
_ANSWER_SECONDS = 5.0
_STALE_ANSWER_SECONDS = 30.0


@dataclass
class _Application:
    status: ApplicationStatus
    size: int
    pending: dict[int, Errand]
    asked: float
    """When its jobs were last listed."""

    changed: bool = True

    @property
    def errand(self) -> Errand:
        """All are alike."""
        return next(iter(self.pending.values()))

    @property
    def kind(self) -> tuple[str, Needs]:
        return self.errand.rule, self.errand.needs


class Watcher:
    def __init__(
        self,
        connection: Connection,
        patience: float,
        on_end: Callable[[Errand, JobStatus], None],
        on_loss: Callable[[Errand, str, str], None],
    ) -> None:
        """`patience` is how long a job may be one that can never run. `on_loss` is given a job's id and the cause."""
        self._connection = connection
        self._patience = patience
        self._on_end = on_end
        self._on_loss = on_loss
        self._applications: dict[str, _Application] = {}
        self._news = threading.Event()
        self._stopped = threading.Event()
        self._hopeless_since: dict[tuple[str, Needs], float] = {}
        self._next_question: dict[tuple[str, Needs], float] = {}
        self._told: set[object] = set()

    def add(self, status: ApplicationStatus, errands: list[Errand]) -> None:
        self._applications[status.id] = _Application(status, len(errands), dict(enumerate(errands)), time.monotonic())
        self._news.set()

    def stop(self) -> list[str]:
        """Returns the applications that have not ended."""
        self._stopped.set()
        self._news.set()
        return list(self._applications)

    def listen(self) -> None:
        while not self._stopped.is_set():
            with suppress(GridError):
                for status in self._events():
                    self._note(status)
            self._doubt_all()
            self._stopped.wait(_BETWEEN_DIALS)

    def watch(self) -> None:
        while not self._stopped.wait(_BETWEEN_ROUNDS):
            self._news.wait(1.0)
            self._news.clear()
            for application in list(self._applications.values()):
                if self._stopped.is_set():
                    return
                self._look_at(application)

    def _events(self) -> Iterator[ApplicationStatus]:
        response = self._connection.send("GET", "/events", {}, wait=TICK, stream=True)
        # Events from before now are lost.
        self._doubt_all()
        for statuses in read_events(body_from(response, self._connection.url, 0)):
            yield from statuses
            if self._stopped.is_set():
                return

    def _note(self, status: ApplicationStatus) -> None:
        if (application := self._applications.get(status.id)) is not None:
            application.status = status
            if count_ended(status.counts) > application.size - len(application.pending) or status.stalled:
                application.changed = True
                self._news.set()

    def _doubt_all(self) -> None:
        for application in list(self._applications.values()):
            application.changed = True
        self._news.set()

    def _look_at(self, application: _Application) -> None:
        try:
            if application.changed or time.monotonic() - application.asked > _LOST_EVENT_SECONDS:
                self._collect(application)
            if application.pending:
                self._ask_why(application)
        except NotFoundError:
            self._give_up(application, "its application was deleted from the grid")
        if not application.pending:
            del self._applications[application.status.id]

    def _collect(self, application: _Application) -> None:
        application.changed, application.asked = False, time.monotonic()
        id = application.status.id
        for page in self._connection.job_pages(id, cursor=f"{id}_{min(application.pending)}"):
            for job in page:
                if job.index in application.pending and has_settled(job):
                    if job.attempts:
                        self._hopeless_since.pop(application.kind, None)
                    self._on_end(application.pending.pop(job.index), job)
                elif job.state is JobState.HELD:
                    why = f": {job.message}" * bool(job.message)
                    self._tell((id, job.state), f"job {job.id} is held{why}. `idlegrid release {id}` lets it go on")

    def _ask_why(self, application: _Application) -> None:
        """Once for all the applications of one rule with the same needs."""
        status, kind, now = application.status, application.kind, time.monotonic()
        if status.counts.get(JobState.RUNNING):
            self._hopeless_since.pop(kind, None)
        if status.counts.get(JobState.RUNNING) or not status.counts.get(JobState.QUEUED):
            return
        if now < self._next_question.setdefault(kind, now + _BETWEEN_QUESTIONS):
            return
        if now - self._next_question[kind] > _STALE_ANSWER_SECONDS:
            # There may have been a worker for it meanwhile.
            self._hopeless_since.pop(kind, None)
        self._next_question[kind] = now + _BETWEEN_QUESTIONS
        try:
            why = self._connection.get_once(route("applications", status.id, "why"), Explanation, _ANSWER_SECONDS)
        except UnavailableError:
            return
        message = _with_hints(why, kind[1])
        if why.reason not in ORDINARY_OBSTACLES:
            self._tell((kind, why.reason), f"rule {kind[0]} is waiting: {message}. See `idlegrid why {status.id}`")
        if not why.never:
            self._hopeless_since.pop(kind, None)
        elif now - self._hopeless_since.setdefault(kind, now) >= self._patience:
            self._connection.call("POST", route("applications", status.id, "cancel"), ApplicationStatus)
            self._give_up(application, message)
            # Its like need not wait their turns.
            self._next_question[kind] = now

    def _give_up(self, application: _Application, cause: str) -> None:
        for index in sorted(application.pending):
            self._on_loss(application.pending.pop(index), f"{application.status.id}_{index}", cause)

    def _tell(self, subject: object, message: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            log.warning("%s", message)


def _with_hints(why: Explanation, needs: Needs) -> str:
    unmet = [each for each in why.clauses if not each.matching_workers]
    hints = [each.hint for each in unmet if each.hint]
    if needs.python and why.workers and any(PYTHON_VERSIONS in each.expression for each in unmet):
        hints.append(f"it needs Python {needs.python}, which the resource idlegrid_module can bring to any worker")
    return "; ".join([why.message, *(hint for hint in hints if hint not in why.message)])
