"""The state of a step's jobs, at about a byte each, so that a sweep of millions is cheap to hold and to store."""

import re
import sys
import zlib
from array import array
from collections.abc import Collection, Iterator
from enum import IntEnum

from idlegrid_model.states import JobState

JOBS_PER_PAGE = 512
_STRIDES = (2**16, 2**8, 1)


class Phase(IntEnum):
    """A job's state, with one more distinction than users see. The numbers are stored."""

    WAITING = 0
    QUEUED = 1
    ASSIGNED = 2
    """Sent to a worker, and not known to have started."""

    RUNNING = 3
    HELD = 4
    SUCCEEDED = 5
    FAILED = 6
    CANCELLED = 7
    SKIPPED = 8
    SUSPENDED = 9

    @property
    def state(self) -> JobState:
        return JobState.QUEUED if self is Phase.ASSIGNED else JobState[self.name]


PHASES = tuple(Phase)
_STATES = tuple(phase.state for phase in PHASES)
ON_WORKER = (Phase.ASSIGNED, Phase.RUNNING, Phase.SUSPENDED)
RUNNABLE = (Phase.QUEUED, *ON_WORKER)
UNFINISHED = (Phase.WAITING, *RUNNABLE, Phase.HELD)
UNSUCCESSFUL = (Phase.FAILED, Phase.CANCELLED, Phase.SKIPPED)


class Tally(IntEnum):
    """The numbers kept for each job that has been assigned. Their order is stored."""

    ATTEMPTS = 0
    """The number of the latest attempt."""

    RETIRED = 1
    """Attempts up to this number belong to generations that a retry has ended."""

    FAILURES = 2
    LOSSES = 3
    WRITTEN_OFF = 4
    """The phase that an attempt was in when its worker was lost, until another starts. Till then it can be adopted."""

    RIVALS = 5
    """How many attempts were added to the one with which it last left the queue. It waits for all of those."""


_TALLIES = len(Tally)


class Counts(list[int]):
    """How many jobs are in each phase."""

    def __init__(self) -> None:
        super().__init__([0] * len(PHASES))

    def among(self, phases: Collection[Phase]) -> int:
        return sum(map(self.__getitem__, phases))

    def by_state(self) -> dict[JobState, int]:
        counts: dict[JobState, int] = {}
        for state, count in zip(_STATES, self, strict=True):
            if count:
                counts[state] = counts.get(state, 0) + count
        return counts


class JobTable:
    """Jobs by position. It is stored in pages, and only the pages in which a job has changed."""

    def __init__(self, size: int, totals: Counts, *, keeps_tallies: bool = False) -> None:
        """`totals` counts the jobs of all the application's tables. `keeps_tallies`: even once they have succeeded."""
        self._keeps_tallies = keeps_tallies
        self.counts = Counts()
        self._totals = totals
        self._phases = bytearray(size)
        self._tallies: dict[int, array[int]] = {}
        self._changed_pages: set[int] = set()
        self._queued_from = 0
        self._moved: list[range] | None = None
        self._count(Phase.WAITING, size)

    def __len__(self) -> int:
        return len(self._phases)

    @property
    def everything(self) -> range:
        return range(len(self))

    @property
    def ended(self) -> bool:
        return self.counts.among(UNFINISHED) == 0

    def watch(self) -> list[range]:
        """The spans in which phases change from now on are added to this list."""
        self._moved = []
        return self._moved

    def phase(self, position: int) -> Phase:
        return PHASES[self._phases[position]]

    def set_phase(self, position: int, phase: Phase) -> None:
        before, self._phases[position] = self._phases[position], phase
        for counts in (self.counts, self._totals):
            counts[before] -= 1
            counts[phase] += 1
        self._changed_pages.add(position // JOBS_PER_PAGE)
        if phase is Phase.QUEUED:
            self._queued_from = min(self._queued_from, position)
        if self._moved is not None:
            self._moved.append(range(position, position + 1))

    def tally(self, position: int, tally: Tally) -> int:
        tallies = self._tallies.get(position // JOBS_PER_PAGE)
        return 0 if tallies is None else tallies[position % JOBS_PER_PAGE * _TALLIES + tally]

    def set_tally(self, position: int, tally: Tally, value: int) -> None:
        page = position // JOBS_PER_PAGE
        if page not in self._tallies:
            self._tallies[page] = array("I", [0]) * (len(self._page_span(page)) * _TALLIES)
        self._tallies[page][position % JOBS_PER_PAGE * _TALLIES + tally] = value
        self._changed_pages.add(page)

    def add(self, position: int, tally: Tally, amount: int = 1) -> int:
        value = self.tally(position, tally) + amount
        self.set_tally(position, tally, value)
        return value

    def deduct(self, position: int, tally: Tally) -> None:
        """One, unless it is at 0."""
        self.set_tally(position, tally, max(0, self.tally(position, tally) - 1))

    def first_queued(self) -> int | None:
        position = self._phases.find(Phase.QUEUED, self._queued_from)
        self._queued_from = len(self) if position < 0 else position
        return None if position < 0 else position

    def find(self, phase: Phase, start: int) -> int | None:
        """The first job in that phase from `start` on."""
        position = self._phases.find(phase, start)
        return None if position < 0 else position

    def count(self, span: range, phases: Collection[Phase]) -> int:
        present = [phase for phase in phases if self.counts[phase]]
        if (everywhere := self.counts.among(present)) == len(self):
            return len(span)
        if len(span) == len(self):
            return everywhere
        return sum(self._phases.count(phase, span.start, span.stop) for phase in present)

    def skip(self, span: range, phases: Collection[Phase], jobs: int) -> range:
        """What is left of the span after so many jobs in those phases."""
        for stride in _STRIDES:
            while span and jobs and (passed := self.count(span[:stride], phases)) <= jobs:
                span, jobs = span[stride:], jobs - passed
        return span

    def positions(self, span: range, phases: Collection[Phase]) -> Iterator[int]:
        """In rising order."""
        wanted = bytearray(256)
        for phase in phases:
            wanted[phase] = 1
        for piece in self._pieces(span):
            marks = self._phases[piece.start : piece.stop].translate(wanted)
            offset = -1
            while (offset := marks.find(1, offset + 1)) >= 0:
                yield piece.start + offset

    def runs(self, phases: Collection[Phase]) -> list[range]:
        """The unbroken spans of jobs in those phases."""
        return [range(*run.span()) for run in re.finditer(b"[%b]+" % re.escape(bytes(phases)), self._phases)]

    def tallied(self, span: range, phases: Collection[Phase]) -> Iterator[int]:
        """As `positions`, but passing over pages on which no job was ever assigned."""
        for piece in self._pieces(span):
            if piece.start // JOBS_PER_PAGE in self._tallies:
                yield from self.positions(piece, phases)

    def move(self, span: range, phases: Collection[Phase], to: Phase) -> int:
        """Moves the jobs that are in one of `phases`, and returns how many there were."""
        before = self.counts[to]
        if self.counts.among(phases):
            for piece in self._pieces(span):
                if self._translate(piece, phases, to):
                    self._changed_pages.add(piece.start // JOBS_PER_PAGE)
        return self.counts[to] - before

    def queue_waiting(self, span: range) -> None:
        """This alone does not make a page worth storing."""
        self._translate(span, (Phase.WAITING,), Phase.QUEUED)

    def grow(self, size: int) -> None:
        """Turns the one job that stood for an unexpanded sweep into `size` in the same phase."""
        phase = self.phase(0)
        self._phases += bytes(size - 1)
        self._count(Phase.WAITING, size - 1)
        self._changed_pages.add(0)
        if phase is not Phase.WAITING:
            self.move(self.everything, (Phase.WAITING,), phase)

    def clear(self) -> None:
        """Drops the one job that stood for a loop, a sub-workflow or a node."""
        for phase in self._phases:
            self._count(phase, -1)
        self._phases.clear()
        self._changed_pages.clear()

    def stand_in(self, phase: Phase) -> None:
        """Gives it one job, for what a node has yet to run."""
        self.clear()
        self._phases.append(phase)
        self._count(phase, 1)
        self._changed_pages.add(0)

    def take_changed_pages(self) -> Iterator[tuple[int, bytes]]:
        pages, self._changed_pages = sorted(self._changed_pages), set()
        for page in pages:
            span = self._page_span(page)
            phases = self._phases[span.start : span.stop]
            if phases.count(Phase.SUCCEEDED) == len(phases) and not self._keeps_tallies:
                self._tallies.pop(page, None)
            tallies = _little_endian(self._tallies.get(page, array("I")))
            yield page, zlib.compress(phases + tallies.tobytes(), 1)

    def restore_page(self, page: int, stored: bytes) -> None:
        span = self._page_span(page)
        data = zlib.decompress(stored)
        phases, tallies = data[: len(span)], data[len(span) :]
        for phase in PHASES:
            self._count(phase, phases.count(phase) - self._phases.count(phase, span.start, span.stop))
        self._phases[span.start : span.stop] = phases
        self._changed_pages.discard(page)
        if tallies:
            self._tallies[page] = _little_endian(array("I", tallies))

    def _translate(self, span: range, phases: Collection[Phase], to: Phase) -> int:
        old = self._phases[span.start : span.stop]
        moved = 0
        for phase in phases:
            count = old.count(phase)
            self._count(phase, -count)
            moved += count
        if moved:
            self._count(to, moved)
            self._phases[span.start : span.stop] = old.translate(
                bytes.maketrans(bytes(phases), bytes([to] * len(phases)))
            )
            self._queued_from = min(self._queued_from, span.start)
            if self._moved is not None:
                self._moved.append(span)
        return moved

    def _count(self, phase: int, amount: int) -> None:
        self.counts[phase] += amount
        self._totals[phase] += amount

    def _page_span(self, page: int) -> range:
        return range(page * JOBS_PER_PAGE, min((page + 1) * JOBS_PER_PAGE, len(self)))

    def _pieces(self, span: range) -> Iterator[range]:
        """The span, cut at the ends of pages."""
        start = span.start
        while start < span.stop:
            stop = min((start // JOBS_PER_PAGE + 1) * JOBS_PER_PAGE, span.stop)
            yield range(start, stop)
            start = stop


def _little_endian(numbers: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        numbers = array("I", numbers)
        numbers.byteswap()
    return numbers
