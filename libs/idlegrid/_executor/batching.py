"""Which of the waiting calls go next, and in what batches. No I/O and no clock."""

import heapq
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from idlegrid._executor.calls import Call

MOST_CALLS_IN_BATCH = 5_000

_FIRST_BUDGET = 0.5
_SHORTEST_AIM, _LONGEST_AIM = 1.0, 30.0
_WORK_PER_LOADING = 10
_WORTH_A_JOB = 0.05
_FEW_JOBS = 16
_KINDS_REMEMBERED = 1000


class Timing(NamedTuple):
    seconds: float
    """Of one call."""

    loading: float
    """Of one job."""

    @property
    def aim(self) -> float:
        """How long a batch should take."""
        return min(max(_SHORTEST_AIM, _WORK_PER_LOADING * self.loading), _LONGEST_AIM)


class Pace:
    """How long each kind of call has taken of late."""

    def __init__(self) -> None:
        self._timings: dict[Hashable, Timing] = {}

    def of(self, kind: Hashable) -> Timing | None:
        return self._timings.get(kind)

    def note(self, kind: Hashable, seen: Timing) -> None:
        known = self._timings.pop(kind, seen)
        self._timings[kind] = Timing((known.seconds + seen.seconds) / 2, max(known.loading * 0.9, seen.loading))
        if len(self._timings) > _KINDS_REMEMBERED:
            del self._timings[next(iter(self._timings))]


class Wave(NamedTuple):
    batches: list[list[Call]]
    budget: float | None
    """After so many seconds a job gives up the calls that it has not begun. So a batch may safely be too large."""

    chunked: bool = False
    """Its batches were not chosen here, and stay as they are."""


class Backlog:
    """The calls that wait to be sent, oldest first."""

    def __init__(self) -> None:
        self._loose: list[tuple[int, Call]] = []
        self._chunks: list[tuple[int, list[Call]]] = []
        self._taking: list[Call] = []

    def __len__(self) -> int:
        return len(self._loose) + len(self._chunks)

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            heapq.heappush(self._loose, (call.number, call))

    def add_chunk(self, calls: Sequence[Call]) -> None:
        if calls:
            heapq.heappush(self._chunks, (calls[0].number, list(calls)))

    def calls(self) -> list[Call]:
        return [*(call for _, call in self._loose), *(call for _, chunk in self._chunks for call in chunk)]

    def drain(self) -> list[Call]:
        """All calls, with those that a failed `take` had got to."""
        calls = [*self._taking, *self.calls()]
        self._taking, self._loose, self._chunks = [], [], []
        return calls

    def take(self, jobs: int, pace: Pace, *, can_give_up: bool = True) -> Wave:
        """Up to so many batches, and none if the calls at the head were all cancelled."""
        wave = self._take(jobs, pace, can_give_up)
        self._taking = []
        return wave

    def _take(self, jobs: int, pace: Pace, can_give_up: bool) -> Wave:
        if self._chunks and not (self._loose and self._loose[0][0] < self._chunks[0][0]):
            return Wave(self._take_chunks(jobs), None, chunked=True)
        calls, timings = self._take_loose(jobs, pace, can_give_up)
        known = [timing for timing in timings if timing is not None]
        budget = _FIRST_BUDGET
        if len(known) == len(timings):
            budget = 2 * max((timing.aim for timing in known), default=0)
            jobs = min(jobs, _jobs_worth_starting(len(calls), sum(timing.seconds for timing in known)))
        # Dealt like cards, so that calls begin in the order in which they were made.
        return Wave([calls[first::jobs] for first in range(min(jobs, len(calls)))], budget if can_give_up else None)

    def _take_chunks(self, jobs: int) -> list[list[Call]]:
        chunks: list[list[Call]] = []
        while self._chunks and len(chunks) < jobs:
            if wanted := [call for call in heapq.heappop(self._chunks)[1] if not call.done]:
                self._taking += wanted
                chunks.append(wanted)
        return chunks

    def _take_loose(self, jobs: int, pace: Pace, can_give_up: bool) -> tuple[list[Call], list[Timing | None]]:
        calls = self._taking = []
        timings: list[Timing | None] = []
        filled = 0.0
        while self._loose and filled < jobs and len(calls) < jobs * MOST_CALLS_IN_BATCH:
            if not (call := heapq.heappop(self._loose)[1]).done:
                calls.append(call)
                timings.append(timing := pace.of(call.kind))
                filled += float(not can_give_up) if timing is None else min(1.0, timing.seconds / timing.aim)
        return calls, timings


def _jobs_worth_starting(calls: int, seconds: float) -> int:
    """A few in any case, since these calls may be slower than the last."""
    return max(_FEW_JOBS, math.ceil(seconds / _WORTH_A_JOB), math.ceil(calls / MOST_CALLS_IN_BATCH))
