"""Choosing the workers for an MPI job's ranks: few, of one platform, and able to reach each other."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from idlegrid_classad import Expression, parse
from idlegrid_scheduler import choices
from idlegrid_scheduler.gathering import likely_left
from idlegrid_scheduler.mpi.reach import Apart, Place, Probing, Seated
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.resource_index import lowest
from idlegrid_scheduler.resources import plus, slots, times
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

_WORKERS_COMPARED = 64
_ALLOWS_NETWORK = parse("TARGET.AllowsNetwork")

Seats = dict[Worker, int]


class Outlook(NamedTuple):
    """Seats that a job could gather. The least is the best."""

    wait: float
    missing: int
    """The ranks that have no room yet."""

    workers: int
    seats: Seats


class Seating:
    def __init__(self, pool: Pool, want: Want, now: float) -> None:
        self._pool, self._want, self._now = pool, want, now
        self._ranks = want.shape.ranks
        self._is_ranked = want.party.rank is not None

    def at_once(self, workers: int) -> list[Place] | None:
        """In the room that is free, or held for it."""
        pool, want = self._pool, self._want
        own = sum(worker.bit for worker in want.holds)
        workers = pool.fleet.rooms.at_least(want.need, workers & pool.fleet.with_cpus) | own & workers
        roomy = pool.fleet.rooms.at_least(times(want.need, self._ranks), workers) | own & workers
        if roomy and (alone := self._alone(roomy & pool.queue.side.best(want.slot, workers))):
            return alone
        for network in self.networks(workers):
            if isinstance(found := self.find(self.by_merit(network, self._free_on)), Seated):
                return found.places
            if isinstance(found, Probing) and self._is_ranked:
                return None
        return self._alone(roomy)

    def soonest(self, workers: int, *, on_trust: bool) -> Outlook | None:
        """With `on_trust`, workers that are still being probed will do."""
        outlooks = [self._soonest_together(network, on_trust) for network in self.networks(workers)]
        large = (worker for worker, ranks in self._likeliest(self.large(workers)) if ranks >= self._ranks)
        outlooks += [self._spread([worker]) for worker in islice(large, _WORKERS_COMPARED)]
        return min(filter(None, outlooks), key=lambda each: each[: 2 if self._is_ranked else 3], default=None)

    def if_empty(self, workers: int, *, probe: bool = True) -> list[Seated | Probing | Apart]:
        """How it would fare with the workers to itself: on one of them, or else on each platform."""
        fitting = (each for each in self._pool.fleet.among(self.large(workers)) if self.most_on(each) >= self._ranks)
        if large := next(fitting, None):
            return [Seated([Place(large, self._ranks, None)])]
        return [self.find(self.by_merit(each, self.most_on), probe=probe) for each in self.networks(workers)]

    def find(self, seats: Iterable[tuple[Worker, int]], *, probe: bool = True) -> Seated | Probing | Apart:
        return self._pool.reach.find(seats, self._ranks, self._now, probe=probe)

    def check(self, seats: Seats, *, probe: bool = True) -> Seated | Probing | Apart:
        if len(seats) == 1:
            return Seated([Place(worker, ranks, None) for worker, ranks in seats.items()])
        return self.find(seats.items(), probe=probe)

    def large(self, workers: int) -> int:
        """Those that may have the CPUs for all its ranks."""
        return self._pool.fleet.cpus.at_least(self._ranks * self._want.need.cpus, workers)

    def networks(self, workers: int) -> Iterator[int]:
        """Those that may share a job with others, by platform, the one that it ranks highest first."""
        return self.platforms(workers and self._pool.queue.side.passing(self._want.slot, _ALLOWS_NETWORK, workers))

    def platforms(self, workers: int) -> Iterator[int]:
        side, slot = self._pool.queue.side, self._want.slot
        while workers:
            first = self._pool.fleet.by_slot[lowest(side.best(slot, workers))]
            alike = side.passing(slot, _is_platform(first.offer.ad.platform), workers) | first.bit
            yield alike
            workers &= ~alike

    def by_merit(self, workers: int, ranks_on: Callable[[Worker], int]) -> Iterator[tuple[Worker, int]]:
        """By the job's rank, and then those that take most."""
        for batch in choices.by_rank(self._pool, self._want, workers):
            yield from sorted(((each, ranks) for each in batch if (ranks := ranks_on(each))), key=lambda each: -each[1])

    def most_on(self, worker: Worker) -> int:
        return slots(worker.size, self._want.need)

    def outlook(self, seats: Seats) -> Outlook:
        waits = (
            next((wait for wait, fitting in self._steps(worker) if fitting >= ranks), math.inf)
            for worker, ranks in seats.items()
        )
        missing = sum(max(0, ranks - slots(worker.free, self._want.need)) for worker, ranks in seats.items())
        return Outlook(max(waits), missing, len(seats), seats)

    def _free_on(self, worker: Worker) -> int:
        return slots(worker.free if worker.held_for is self._want else worker.room, self._want.need)

    def _alone(self, workers: int) -> list[Place] | None:
        fitting = (worker for worker, ranks in self.by_merit(workers, self._free_on) if ranks >= self._ranks)
        return [Place(worker, self._ranks, None)] if (worker := next(fitting, None)) else None

    def _soonest_together(self, workers: int, on_trust: bool) -> Outlook | None:
        sample = islice(self._likeliest(workers), max(_WORKERS_COMPARED, 2 * self._ranks))
        if ideal := self._spread([worker for worker, _ in sample]):
            found = self.check(ideal.seats)
            if isinstance(found, Seated) or (on_trust and isinstance(found, Probing)):
                return ideal
        found = self.find(self._likeliest(workers))
        if isinstance(found, Seated) or (on_trust and isinstance(found, Probing)):
            return self._spread([place.worker for place in found.places])
        return None

    def _likeliest(self, workers: int) -> Iterator[tuple[Worker, int]]:
        """Each with the ranks that it will have room for. First come its own, those with room, and with short jobs."""
        fleet, kinds = self._pool.fleet, []
        for kind in (sum(each.bit for each in self._want.holds), fleet.with_cpus, fleet.with_spare_seconds, workers):
            kinds.append(workers & kind)
            workers &= ~kind
        return chain.from_iterable(self.by_merit(kind, self._in_the_end) for kind in kinds)

    def _in_the_end(self, worker: Worker) -> int:
        return self._steps(worker)[-1][1]

    def _spread(self, workers: list[Worker]) -> Outlook | None:
        """Takes the room that comes soonest. Of what comes at much the same time, the best ranked or the largest."""
        options: dict[tuple[int, int], int] = {}
        for at, worker in enumerate(workers):
            for step, (wait, fitting) in enumerate(self._steps(worker)):
                options[int(wait).bit_length() if step else -1, at] = fitting
        seats: Seats = {}
        missing = self._ranks
        for (_, at), fitting in sorted(
            options.items(), key=lambda each: each[0] if self._is_ranked else (each[0][0], -each[1])
        ):
            if (more := min(missing, fitting - seats.get(workers[at], 0))) > 0:
                seats[workers[at]] = seats.get(workers[at], 0) + more
                missing -= more
        return None if missing else self.outlook(seats)

    def _steps(self, worker: Worker) -> list[tuple[float, int]]:
        """How many ranks have room there now, and after so many seconds as each of its jobs ends."""
        free, need, elapsed = worker.free, self._want.need, self._now - worker.heard
        steps = [(0.0, slots(free, need))]
        for load in sorted(worker.passing_loads(), key=lambda each: likely_left(each, elapsed)):
            free = plus(free, load)
            steps.append((likely_left(load, elapsed), min(slots(free, need), self.most_on(worker))))
        return steps


@lru_cache(maxsize=64)
def _is_platform(platform: str) -> Expression:
    return parse(f"TARGET.Platform =?= {Expression.of(platform)}")
