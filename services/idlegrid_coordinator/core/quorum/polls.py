"""The votes on the jobs of a step with a quorum, and which of those jobs still lack machines.

Only the votes are stored. The rest follows from them and from the open attempts, and is brought up to date when asked.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.state.job_table import RUNNABLE, Phase
from idlegrid_model.limits import MAX_OPEN_POLLS
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.views import Result

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.step_run import StepRun

_POLLS_PER_PAGE = 64


class Vote(Struct, array_like=True):
    attempt: int
    worker: str
    answer: str
    streams: tuple[str, ...] = ()
    """The hashes of those that went to a warehouse."""


def answer_of(result: Result) -> str:
    """The same for results that agree. The last of them is shown as it was sent, so that is how they are compared."""
    outputs = sorted((file.path, file.sha256, file.size, file.executable) for file in result.outputs)
    left = (outputs, result.removed, result.result, result.resumed_from)
    if result.outcome is Outcome.SUCCEEDED:
        return _digest((left, result.stdout, result.exit_code, result.signal, result.reason, result.message))
    # A failure is known by its cause, since it may be cut off anywhere. An honest one leaves nothing.
    cause = _cause_of(result)
    return cause if left == ([], [], None, None) else f"{cause}, leaving {_digest(left)}"


def _cause_of(failure: Result) -> str:
    reason = failure.reason or Reason.WORKER_ERROR
    if reason is Reason.EXIT_CODE:
        return f"{reason} {failure.exit_code}" + ("" if failure.signal is None else f", signal {failure.signal}")
    if reason is Reason.SIGNAL:
        # A crash on Windows has a status instead.
        return f"{reason} {failure.signal}" + ("" if failure.exit_code is None else f", status {failure.exit_code}")
    return reason.value


def _digest(said: object) -> str:
    return hashlib.sha256(msgspec.json.encode(said, order="sorted")).hexdigest()[:32]


def most_agreeing(votes: Sequence[Vote]) -> int:
    return max(Counter(vote.answer for vote in votes).values()) if len(votes) > 1 else len(votes)


def is_hopeless(votes: Sequence[Vote], quorum: int) -> bool:
    """A poll has at most 2N - 1 votes, so that an answer with N has the majority."""
    return len(votes) - most_agreeing(votes) >= quorum


class _Poll(NamedTuple):
    """Of a job that may run, and has a vote or an attempt on a worker."""

    machines: frozenset[str]
    lacks: bool
    """Even if all of its attempts agree, they are too few."""

    attempts: int


class Polls:
    """Jobs are by position."""

    def __init__(self, step: "StepRun") -> None:
        self._step = step
        self._pages: dict[int, dict[int, list[Vote]]] = {}
        self._changed_pages: set[int] = set()
        self._stale = step.jobs.watch()
        self._open: dict[int, _Poll] = {}
        self._lacking: dict[frozenset[str], dict[int, None]] = {}
        """By the machines that they have already."""

        self._lacking_jobs = self._queued = self._further = 0
        self._fresh_from = 0

    def votes(self, position: int) -> list[Vote]:
        return self._pages.get(position // _POLLS_PER_PAGE, {}).get(position, [])

    def cast(self, position: int, vote: Vote) -> None:
        page = position // _POLLS_PER_PAGE
        self._pages.setdefault(page, {}).setdefault(position, []).append(vote)
        self._changed_pages.add(page)
        self.touch(position)

    def close(self, position: int) -> None:
        page = position // _POLLS_PER_PAGE
        if self._pages.get(page, {}).pop(position, None):
            self._changed_pages.add(page)
            self.touch(position)
            if not self._pages[page]:
                del self._pages[page]

    def touch(self, position: int) -> None:
        """The job's attempts have changed."""
        self._stale.append(range(position, position + 1))

    def machines(self, position: int) -> frozenset[str]:
        """Those that have voted on the job, or are to."""
        self._refresh()
        return self._open[position].machines if position in self._open else frozenset()

    def lacks(self, position: int) -> bool:
        self._refresh()
        return position in self._open and self._open[position].lacks

    def further_attempts(self) -> int:
        """On workers, beyond one for each job."""
        self._refresh()
        return self._further

    def demand(self) -> tuple[int, frozenset[str]]:
        """How many jobs could use a machine, and the machines that none of them can use.

        So a step has one shape however its jobs are spread, and any worker that matches it can take some job.
        """
        self._refresh()
        if fresh := self._fresh():
            return fresh + self._lacking_jobs, frozenset()
        groups = iter(self._lacking)
        useless = next(groups, frozenset())
        while useless and (machines := next(groups, None)):
            useless &= machines
        return self._lacking_jobs, useless

    def open_to(self, worker: str | None) -> Iterator[int]:
        """Those that have begun come first, so that a job's attempts run at once. Ask nothing else meanwhile."""
        self._refresh()
        fresh, jobs = self._fresh(), self._step.jobs
        for machines, positions in self._lacking.items():
            if worker not in machines:
                yield from positions
        queued = jobs.positions(jobs.everything[self._fresh_from :], (Phase.QUEUED,))
        for position in islice((each for each in queued if each not in self._open), fresh):
            self._fresh_from = position
            yield position

    def take_changed_pages(self) -> Iterator[tuple[int, dict[int, list[Vote]]]]:
        pages, self._changed_pages = sorted(self._changed_pages), set()
        return ((page, self._pages.get(page, {})) for page in pages)

    def restore_page(self, page: int, votes: dict[int, list[Vote]]) -> None:
        self._pages[page] = votes
        for position in votes:
            self.touch(position)

    def _fresh(self) -> int:
        """How many jobs may get their first attempt."""
        return max(0, min(self._step.jobs.counts[Phase.QUEUED] - self._queued, MAX_OPEN_POLLS - self._lacking_jobs))

    def _refresh(self) -> None:
        if not self._stale:
            return
        positions = dict.fromkeys(position for span in self._stale for position in self._known_in(span))
        for span in self._stale:
            if len(span) > 1 or self._step.jobs.phase(span.start) is Phase.QUEUED:
                self._fresh_from = min(self._fresh_from, span.start)
        self._stale.clear()
        for position in positions:
            if (old := self._open.get(position)) != (new := self._poll_at(position)):
                if old is not None:
                    self._remove(position, old)
                if new is not None:
                    self._add(position, new)

    def _known_in(self, span: range) -> Iterable[int]:
        if len(span) <= len(self._open) + len(self._pages) + 1:
            return span
        voted = (position for page in self._pages.values() for position in page)
        return (position for position in (*self._open, *voted) if position in span)

    def _poll_at(self, position: int) -> _Poll | None:
        step = self._step
        if step.first_job is None or step.jobs.phase(position) not in RUNNABLE:
            return None
        job, votes = step.first_job + position, self.votes(position)
        busy = [each.to.worker for each in step.live_assignments(job)]
        if not (machines := frozenset((*busy, *(vote.worker for vote in votes)))):
            return None
        to_come = len(machines) - len(votes)
        return _Poll(machines, most_agreeing(votes) + to_come < step.spec.quorum_size, len(busy))

    def _add(self, position: int, poll: _Poll) -> None:
        self._open[position] = poll
        self._count(poll, +1)
        if poll.lacks:
            self._lacking.setdefault(poll.machines, {})[position] = None

    def _remove(self, position: int, poll: _Poll) -> None:
        del self._open[position]
        self._count(poll, -1)
        if poll.lacks:
            del self._lacking[poll.machines][position]
            if not self._lacking[poll.machines]:
                del self._lacking[poll.machines]

    def _count(self, poll: _Poll, sign: int) -> None:
        self._lacking_jobs += sign * poll.lacks
        self._queued += sign * (not poll.attempts)
        self._further += sign * max(0, poll.attempts - 1)
