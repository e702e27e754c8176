"""Keeping up with an application while it runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from idlegrid._network.connection import Connection
from idlegrid._watching.counts import count_ended, describe_counts
from idlegrid._watching.logs import Bookmark, LogReader, stream_of
from idlegrid._watching.queued import QueueNotice
from idlegrid_model.errors import UnavailableError
from idlegrid_model.files import StreamName
from idlegrid_model.ids import parse_target
from idlegrid_model.limits import MAX_JOBS_PER_PAGE
from idlegrid_model.states import ApplicationState
from idlegrid_model.views import ApplicationStatus, Attempt, JobStatus

LONG_POLL_SECONDS = 10.0
"""Short, because a frozen api service cannot be told from one with no news until this has passed."""

_BETWEEN_LOOKS = 0.25
_BETWEEN_LOOKS_WHEN_QUIET = 2.0
_FIRST_PAGE = 16


class Watch:
    """An application's latest status. Each way of waiting returns at once when the application is over."""

    def __init__(
        self,
        connection: Connection,
        status: ApplicationStatus,
        on_status: Callable[[ApplicationStatus], None] = lambda status: None,
        *,
        or_stalled: bool = True,
    ) -> None:
        self.connection = connection
        self.status = status
        self._on_status = on_status
        self._or_stalled = or_stalled
        self._notice = QueueNotice(connection)

    @property
    def over(self) -> bool:
        return self.status.state is not ApplicationState.ACTIVE or (self._or_stalled and self.status.stalled)

    def pause(self, seconds: float, since: int | None = None) -> None:
        if not self.over:
            self._on_status(self.status)
            wait = min(seconds, self._notice.look(self.status), self.connection.seconds_left())
            self.status = self.connection.application(self.status.id, wait=wait, since=since, stalled=self._or_stalled)

    def await_change(self) -> None:
        """A busy application changes hundreds of times a second, so this first lets some changes gather."""
        seen = self.status.revision
        self.pause(_BETWEEN_LOOKS)
        if self.status.revision == seen:
            self.pause(LONG_POLL_SECONDS, since=seen)


def await_end(watch: Watch, *, each_change: bool) -> None:
    """Raises TimeoutError when the connection's time is up."""
    connection, id = watch.connection, watch.status.id
    if watch.over:
        # It may have been retried or released since.
        watch.status = connection.application(id)
    try:
        while not watch.over:
            if each_change:
                watch.await_change()
            else:
                watch.pause(LONG_POLL_SECONDS)
            if not connection.seconds_left():
                break
    except UnavailableError as error:
        raise TimeoutError(f"application {id} was not seen to end in time: {error}") from error
    if not watch.over:
        raise TimeoutError(f"application {id} is still active: {describe_counts(watch.status.counts)}")


def has_settled(job: JobStatus) -> bool:
    """It has ended, and will not run again by itself."""
    return job.state.ended and not job.provisional


def pages_as_they_end(watch: Watch, step: str | None = None) -> Iterator[list[JobStatus]]:
    """Every job once, in job order, each as soon as it has ended. If the application stalls, the rest as they are."""
    cursor = None
    given = 0
    limit = _FIRST_PAGE
    while not watch.over:
        if count_ended(watch.status.counts) <= given:
            watch.await_change()
            continue
        page = watch.connection.job_page(watch.status.id, step=step, cursor=cursor, limit=limit)
        ended = list(takewhile(has_settled, page.jobs))
        yield ended
        given += len(ended)
        # Pages grow with the pace, so that a long job at the head does not have a thousand read again and again.
        limit = min(MAX_JOBS_PER_PAGE, max(_FIRST_PAGE, 4 * len(ended)))
        if len(ended) < len(page.jobs):
            cursor = page.jobs[len(ended)].id
            watch.await_change()
        elif (cursor := page.next_cursor) is None:
            return
    yield from watch.connection.job_pages(watch.status.id, step=step, cursor=cursor)


class LiveJob:
    """One job's streams as they are written, attempt after attempt, until it ends or can go no further."""

    def __init__(
        self,
        watch: Watch,
        job: JobStatus,
        streams: Sequence[StreamName],
        on_read: Callable[[JobStatus, Attempt], None] = lambda job, attempt: None,
    ) -> None:
        """`on_read` is called each time that an attempt's streams have been given as far as they go."""
        self.job = job
        self._on_read = on_read
        self._watch = watch
        self._streams = streams
        self._marks: defaultdict[tuple[int, StreamName], Bookmark] = defaultdict(Bookmark)
        self._seen_ended: set[int] = set()

    def chunks(self, first: int = 1, last: int | None = None) -> Iterator[tuple[StreamName, bytes]]:
        """Of the attempts with these numbers. `job` must be no older than the watch's status."""
        pause = _BETWEEN_LOOKS
        while True:
            wanted = self.job.attempts if last else self.job.attempts_in_turn
            attempts = [each for each in wanted if first <= each.number <= (last or each.number)]
            before = self._given()
            for attempt in attempts:
                yield from self._news(attempt)
            if has_settled(self.job) or self._watch.over or last in self._seen_ended:
                return
            pause = _BETWEEN_LOOKS if self._given() > before else min(1.2 * pause, _BETWEEN_LOOKS_WHEN_QUIET)
            if any(attempt.outcome is None for attempt in attempts):
                self._watch.pause(pause)
            else:
                self._watch.await_change()
            self.job = self._watch.connection.job(self.job.id)

    def _given(self) -> int:
        return sum(mark.given for mark in self._marks.values())

    def _news(self, attempt: Attempt) -> Iterator[tuple[StreamName, bytes]]:
        reader = LogReader(self._watch.connection, [self.job])
        for name in self._streams:
            # A lost attempt has only its live log, which grows no more unless the attempt comes back.
            if stream_of(attempt, name) is None and attempt.outcome and attempt.number in self._seen_ended:
                continue
            for chunk in reader.read(self.job, attempt, name, self._marks[attempt.number, name]):
                yield name, chunk
        self._on_read(self.job, attempt)
        if attempt.outcome is not None:
            self._seen_ended.add(attempt.number)


def only_job(watch: Watch) -> JobStatus | None:
    """The application's job, if it has just one. A short one has ended by then, and costs no further request."""
    if sum(watch.status.counts.values()) != 1:
        return None
    watch.pause(_BETWEEN_LOOKS)
    jobs = next(watch.connection.job_pages(watch.status.id))
    # It may only have stood for a loop or a sub-workflow.
    return jobs[0] if len(jobs) == 1 and parse_target(jobs[0].id).job is not None else None
