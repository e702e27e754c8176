"""Sending jobs to where their large files are."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_classad.matching import Side
from idlegrid_model.affinity import LargeFiles
from idlegrid_model.shapes import Resources
from idlegrid_scheduler.resources import slots
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

_WANTS_COMPARED = 32
_MOST_PASSED_OVER = 256


class Holders:
    """Which workers hold a file, or soon will. Only the files that queued jobs need are indexed."""

    def __init__(self, workers: Mapping[int, Worker]) -> None:
        self._workers = workers
        self._copies: Counter[int] = Counter()
        self._by_key: dict[int, int] = {}

    def of(self, key: int) -> int:
        if key not in self._copies:
            return 0
        if key not in self._by_key:
            self._by_key[key] = sum(1 << slot for slot, worker in self._workers.items() if key in worker.files)
        return self._by_key[key]

    def update(self, worker: Worker) -> None:
        expected = {key for each in worker.claims.values() for key in each.inputs}
        self._by_key |= {key: 0 for key in expected if key not in self._copies}
        self.set(worker, expected.union(worker.offer.capacity.files))

    def set(self, worker: Worker, files: set[int]) -> None:
        for key in files ^ worker.files:
            if key in self._by_key:
                self._by_key[key] ^= worker.bit
            self._copies[key] += 1 if key in files else -1
            if not self._copies[key]:
                del self._copies[key]
        worker.files = files

    def forget(self) -> None:
        self._by_key.clear()


class Choice(NamedTuple):
    want: Want
    workers: int
    """Those that suit it equally well."""

    files: LargeFiles | None = None
    jobs: float = math.inf
    """How many need just these files."""

    is_first: bool = True

    def missing_on(self, worker: Worker) -> int:
        return sum(size for key, size in self.files if key not in worker.files) if self.files else 0

    def slots_in(self, room: Resources, worker: Worker) -> int:
        """How many of the jobs fit, once the files that the worker lacks are there."""
        if missing := self.missing_on(worker):
            return slots(room._replace(disk=room.disk - missing), self.want.need) if missing <= room.disk else 0
        return slots(room, self.want.need)


def choose(first: Want, workers: int, holders: Holders, active: int, jobs: Side) -> Choice:
    """Among equally good workers, and the next jobs that differ from `first` only in their files, the best pairing."""
    best, best_score = Choice(first, workers), None
    for at, (want, files, count) in enumerate(_lots(first, active)):
        if at and first.passed_over >= _MOST_PASSED_OVER:
            break
        if suited := workers if want is first else workers & jobs.partners(want.slot):
            held, nearest = _holding_most(files, suited, holders)
            score = (0 < held == sum(size for _, size in files), held, _jobs_per_holder(files, count, holders))
            if best_score is None or score > best_score:
                best, best_score = Choice(want, nearest, files, count, at == 0), score
    return best


def _lots(first: Want, active: int) -> Iterator[tuple[Want, LargeFiles, int]]:
    wants = first.lane.wants if first.lane and first.backlog.lots else [first]
    start, kind = wants.index(first), replace(first.shape, input_bytes=0)
    for want in islice(wants, start, start + _WANTS_COMPARED):
        if want is first or (want.bit & active and replace(want.shape, input_bytes=0) == kind):
            for lot in want.backlog.lots:
                if (count := lot.count - want.proposed_by_lot[lot.files]) > 0:
                    yield want, lot.files, count


def _holding_most(files: LargeFiles, workers: int, holders: Holders) -> tuple[int, int]:
    """The most bytes that any of the workers holds, and those that hold so many."""
    by_bytes = {0: workers}
    for key, size in files:
        holding, split = holders.of(key), dict[int, int]()
        for held, group in by_bytes.items():
            for amount, part in ((held + size, group & holding), (held, group & ~holding)):
                if part:
                    split[amount] = split.get(amount, 0) | part
        by_bytes = split
    return max(by_bytes.items())


def _jobs_per_holder(files: LargeFiles, count: int, holders: Holders) -> float:
    """A worker that must fetch something had best fetch what nobody has, or else what has most work left for each."""
    complete = -1 if files else 0
    for key, _ in files:
        complete &= holders.of(key)
    return count / complete.bit_count() if complete else math.inf
