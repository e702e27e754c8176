"""When work would end, and what it would cost, if each job went to the first CPUs to come free.

That is what matchmaking does with the workers that it is allowed. Jobs and CPUs are counted in bulk, so a million jobs
cost no more than a hundred.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from idlegrid_planning.work import Meter, Sliced

_ROUNDING = 1e-6
_JOBS_PLACED_SINGLY = 32
_HALVINGS = 32
_MOMENTS_KEPT = 32

# From one job's end to the next one's start, unless they are so short as to be handed ahead.
_HANDOVER, _HANDED_AHEAD = 0.05, 0.5


class Kind(NamedTuple):
    """Workers that are alike."""

    group: int
    speed: float
    # How many of their CPUs come free at each moment.
    cpus: Mapping[float, float]
    workers: float = 1.0
    # Above 1 if others' jobs take turns with ours, which makes ours later and no dearer.
    stretch: float = 1.0


class Fit(NamedTuple):
    """What one job, or one rank of it, takes of a kind of worker."""

    cpus: float
    # For a second.
    price: float


class Batch(NamedTuple):
    """Jobs that are alike, and have not started."""

    jobs: int
    # Of each, at speed 1.
    seconds: float
    # By the kinds that can run them.
    fits: Mapping[int, Fit]
    # Earlier batches: those that must have ended, and one that it follows job by job.
    needs: Sequence[int] = ()
    leader: int | None = None
    ranks: int = 1
    # How many different workers it needs.
    workers: int = 1
    limit: int | None = None
    transfer: float = 0.0
    not_before: float = 0.0
    # When the last of its jobs that are running ends.
    running_until: float = 0.0


class Forecast(NamedTuple):
    # When the last of the jobs that have yet to start ends, what they cost, and when the first starts.
    end: float
    cost: float
    start: float = 0.0


@dataclass(slots=True)
class _Lanes:
    """So many jobs can run side by side, each on the same numbers of CPUs of the same kinds."""

    count: int
    free_at: float
    seconds: float
    cost: float
    cpus: Mapping[int, float]

    def starts_before(self, moment: float) -> int:
        return max(0, math.ceil((moment - self.free_at) / self.seconds))


def can_run(batch: Batch, kinds: Sequence[Kind], groups: Collection[int]) -> bool:
    own = [(kinds[kind], fit) for kind, fit in batch.fits.items() if kinds[kind].group in groups]
    ranks = sum(_times(sum(kind.cpus.values()), fit.cpus) for kind, fit in own)
    return ranks >= batch.ranks and sum(kind.workers for kind, _ in own) + _ROUNDING >= batch.workers


def forecast(
    kinds: Sequence[Kind], batches: Sequence[Batch], groups: Sequence[Collection[int]], meter: Meter
) -> Sliced[Forecast]:
    """`groups` has those that each batch may use. The end is infinite if one cannot run on them."""
    board = _Board(kinds)
    firsts, lasts = [0.0] * len(batches), [0.0] * len(batches)
    end, cost, start = 0.0, 0.0, math.inf
    for at, ready in _in_turn(batches, firsts, lasts):
        batch = batches[at]
        firsts[at], lasts[at] = ready, max(ready, batch.running_until)
        if batch.jobs:
            if not (lanes := board.take(batch, groups[at], ready)):
                return Forecast(math.inf, math.inf, math.inf)
            first = min(lanes, key=lambda each: each.free_at)
            start, firsts[at] = min(start, first.free_at), first.free_at + first.seconds
            fed = 0.0 if batch.leader is None else lasts[batch.leader] + first.seconds
            finish, price = _fill(lanes, batch.jobs)
            board.give_back(lanes)
            lasts[at], end, cost = max(lasts[at], finish, fed), max(end, finish, fed), cost + price
        if meter.spend(board.size() * (4 if batch.jobs <= _JOBS_PLACED_SINGLY else _HALVINGS) + len(batch.needs) + 20):
            yield
    return Forecast(end, cost, start)


def _in_turn(batches: Sequence[Batch], firsts: list[float], lasts: list[float]) -> Iterator[tuple[int, float]]:
    """In the order in which they are ready, by the ends that the caller fills in."""
    dependants: list[list[int]] = [[] for _ in batches]
    waits = [0] * len(batches)
    for at, batch in enumerate(batches):
        for need in (*batch.needs, *([] if batch.leader is None else [batch.leader])):
            dependants[need].append(at)
            waits[at] += 1

    def entry(at: int) -> tuple[float, int]:
        batch = batches[at]
        fed = 0.0 if batch.leader is None else firsts[batch.leader]
        return max([batch.not_before, fed, *(lasts[need] for need in batch.needs)]), at

    ready = sorted(entry(at) for at, count in enumerate(waits) if not count)
    while ready:
        moment, at = heapq.heappop(ready)
        yield at, moment
        for dependant in dependants[at]:
            waits[dependant] -= 1
            if not waits[dependant]:
                heapq.heappush(ready, entry(dependant))


class _Board:
    """When each kind's CPUs come free."""

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self._kinds = kinds
        self._cpus = [defaultdict(float, kind.cpus) for kind in kinds]

    def size(self) -> int:
        return sum(map(len, self._cpus))

    def take(self, batch: Batch, groups: Collection[int], ready: float) -> list[_Lanes]:
        """The earliest that the batch can use, and of those the fastest."""
        allowed = [kind for kind in batch.fits if self._kinds[kind].group in groups]
        for kind in allowed:
            self._cpus[kind] = _merged(self._cpus[kind], ready)
        seats = sorted(
            (moment, -self._kinds[kind].speed, kind, count)
            for kind in allowed
            for moment, count in _seats(self._cpus[kind], batch.fits[kind].cpus)
        )
        lanes, room = [], min(batch.jobs, batch.limit or batch.jobs)
        for moment, ranks, count in _gangs(seats, batch.ranks):
            if room > 0:
                lanes.append(self._lanes(batch, ranks, min(count, room), max(moment, ready + batch.transfer)))
                room -= count
        for each in lanes:
            for kind, cpus in each.cpus.items():
                _remove_earliest(self._cpus[kind], cpus * each.count)
        return lanes

    def give_back(self, lanes: list[_Lanes]) -> None:
        for each in lanes:
            for kind, cpus in each.cpus.items():
                self._cpus[kind][each.free_at] += cpus * each.count

    def _lanes(self, batch: Batch, ranks: Mapping[int, int], count: int, free_at: float) -> _Lanes:
        """Ranks wait for the slowest."""
        seconds = max(_ROUNDING, batch.seconds / min(self._kinds[kind].speed for kind in ranks))
        price = sum(batch.fits[kind].price * each for kind, each in ranks.items())
        lasting = (seconds + _HANDOVER * (seconds >= _HANDED_AHEAD)) * max(self._kinds[kind].stretch for kind in ranks)
        cpus = {kind: batch.fits[kind].cpus * each for kind, each in ranks.items()}
        return _Lanes(count, free_at, lasting, price * seconds, cpus)


def _times(cpus: float, each: float) -> int:
    return math.floor(cpus / each + _ROUNDING)


def _merged(cpus: Mapping[float, float], ready: float) -> defaultdict[float, float]:
    """Nothing will ask for them before `ready`. Of very many moments, neighbours become one."""
    merged: defaultdict[float, float] = defaultdict(float)
    for moment, count in cpus.items():
        merged[max(moment, ready)] += count
    if len(merged) > 2 * _MOMENTS_KEPT:
        moments = sorted(merged)
        gaps = sorted(range(1, len(moments)), key=lambda at: moments[at] - moments[at - 1])
        for at in sorted(gaps[:-_MOMENTS_KEPT]):
            merged[moments[at]] += merged.pop(moments[at - 1])
    return merged


def _seats(cpus: Mapping[float, float], each: float) -> Iterator[tuple[float, int]]:
    """How many more ranks have room at each moment."""
    gathered = 0.0
    for moment in sorted(cpus):
        gathered += cpus[moment]
        if count := _times(gathered, each):
            gathered -= count * each
            yield moment, count


def _gangs(seats: list[tuple[float, float, int, int]], size: int) -> Iterator[tuple[float, dict[int, int], int]]:
    """When so many more jobs have room, with the ranks that each has on each kind."""
    gang: dict[int, int] = {}
    for moment, _, kind, count in seats:
        joining = min(count, size - sum(gang.values())) if gang else 0
        if joining:
            gang[kind] = gang.get(kind, 0) + joining
            if sum(gang.values()) == size:
                yield moment, gang, 1
                gang = {}
        whole, rest = divmod(count - joining, size)
        if whole:
            yield moment, {kind: size}, whole
        if rest:
            gang = {kind: rest}


def _remove_earliest(cpus: dict[float, float], count: float) -> None:
    for moment in sorted(cpus):
        if cpus[moment] > count + _ROUNDING:
            cpus[moment] -= count
            return
        count -= cpus.pop(moment)


def _fill(lanes: list[_Lanes], jobs: int) -> tuple[float, float]:
    """Gives each job to the lane that comes free first. Returns when the last ends, and the cost of all."""
    end = cost = 0.0

    def run(each: _Lanes, turns: int) -> int:
        nonlocal end, cost
        each.free_at += turns * each.seconds
        end, cost = max(end, each.free_at if turns else 0.0), cost + turns * each.count * each.cost
        return turns * each.count

    if jobs > _JOBS_PLACED_SINGLY:
        moment = _last_moment_with_jobs_left(lanes, jobs)
        jobs -= sum(run(each, each.starts_before(moment)) for each in lanes)
    queue = sorted((each.free_at, each.seconds, at) for at, each in enumerate(lanes))
    while jobs > 0:
        each = lanes[at := queue[0][2]]
        if each.count > jobs:
            lanes.append(_Lanes(each.count - jobs, each.free_at, each.seconds, each.cost, each.cpus))
            each.count = jobs
        jobs -= run(each, 1)
        heapq.heapreplace(queue, (each.free_at, each.seconds, at))
    return end, cost


def _last_moment_with_jobs_left(lanes: list[_Lanes], jobs: int) -> float:
    low = min(each.free_at for each in lanes)
    high = min(each.free_at + (jobs // each.count + 1) * each.seconds for each in lanes)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if sum(each.count * each.starts_before(middle) for each in lanes) < jobs:
            low = middle
        else:
            high = middle
    return low
