"""Finding room for a reservation's jobs: its own, then what is free, then where evicting loses least."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from idlegrid_model.protocol import Load
from idlegrid_scheduler import choices
from idlegrid_scheduler.evictions.victims import OF_AN_MPI_JOB, Losses, kind_of
from idlegrid_scheduler.mpi.reach import Apart, Seated
from idlegrid_scheduler.mpi.seating import Seating, Seats
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Ousting, Promise
from idlegrid_scheduler.reservations.scarcity import Scarcity
from idlegrid_scheduler.resources import beyond, plus, slots, times
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

_FEWEST_COMPARED, _MOST_COMPARED = 128, 512
_COMPARED_FOR_ALL_RANKS = 64
_MOST_RANKS_OFFERED = 8192


class Clearing:
    """One search. It changes nothing."""

    def __init__(
        self, pool: Pool, promise: Promise, want: Want, now: float, ousting: Ousting, *, may_evict: bool
    ) -> None:
        self.pool, self.promise, self.want, self.now, self.may_evict = pool, promise, want, now, may_evict
        self.ousting, self.scarcity = ousting, Scarcity(pool, promise, now)

    def for_jobs(self, workers: int, jobs: int) -> Seats:
        """For as many of them as can be."""
        return _Draft(self, workers, jobs).seats

    def for_ranks(self, workers: int) -> Seats | None:
        """Nothing is evicted for workers that have not been shown to reach each other."""
        seating, ranks = Seating(self.pool, self.want, self.now), self.want.shape.ranks
        large = (
            worker
            for kind in (workers & self.with_room, *self.by_price(seating.large(workers) & ~self.with_room))
            for worker, most in seating.by_merit(seating.large(kind), seating.most_on)
            if most >= ranks
        )
        alone = (_Draft(self, worker.bit, ranks) for worker in islice(large, _COMPARED_FOR_ALL_RANKS))
        whole = []
        for draft in chain(alone, (self._together(seating, each) for each in seating.networks(workers))):
            if draft and draft.count == ranks:
                if draft.is_free and not draft.liberties:
                    return draft.seats
                whole.append(draft)
        return min(whole, key=_Draft.demerit).seats if whole else None

    def price_on(self, worker: Worker) -> float:
        return self.pool.fleet.tariff_on(worker).prices.cpu

    def by_price(self, workers: int) -> list[int]:
        """A reservation's price counts on the cheapest workers being used first."""
        rules = self.pool.fleet.rules
        if rules is None or not any(group.prices for group in rules.groups.values()):
            return [workers]
        alike: defaultdict[float, int] = defaultdict(int)
        for worker in self.pool.fleet.among(workers):
            alike[self.price_on(worker)] |= worker.bit
        return [alike[price] for price in sorted(alike)]

    @cached_property
    def with_room(self) -> int:
        """Those that may have some, counting what is held or kept."""
        pool = self.pool
        set_aside = pool.held | pool.promises.with_idle_cpus
        return pool.fleet.rooms.at_least(self.want.need, pool.fleet.with_cpus) | set_aside

    @cached_property
    def most_by_eviction(self) -> int:
        """An application's jobs that started before its reservation, or outside it, are serving it too."""
        cpus, application = self.promise.left, self.promise.reserved.application
        cpus -= sum(unseen for unseen, until in self.promise.unseen.values() if self.now < until)
        for worker in self.pool.fleet.among(self.pool.fleet.usable) if application is not None else ():
            cpus -= sum(
                each.cpus for each in worker.loads() if each.application == application and not each.reservation
            )
        return cpus // self.want.need.cpus

    def _together(self, seating: Seating, workers: int) -> "_Draft | None":
        ranks = self.want.shape.ranks
        if (draft := _Draft(self, workers, ranks)).count < ranks:
            return None
        if isinstance(found := seating.check(draft.seats), Apart):
            found = seating.find(_Draft(self, workers, _MOST_RANKS_OFFERED, is_survey=True).seats.items())
            if isinstance(found, Apart):
                return None
            draft = _Draft(self, sum(place.worker.bit for place in found.places), ranks)
        return draft if isinstance(found, Seated) or draft.is_free else None


class _Draft:
    """Room for so many jobs or ranks, taken one at a time."""

    def __init__(self, clearing: Clearing, workers: int, wanted: int, *, is_survey: bool = False) -> None:
        self._clearing, self._pool, self._need = clearing, clearing.pool, clearing.want.need
        self._scarcity, self._is_survey = clearing.scarcity, is_survey
        self.seats: Seats = {}
        self.count = 0
        self.liberties = 0
        """How many are on workers that another reservation needs, or that have been slow to make room."""

        self._compared = min(_MOST_COMPARED, max(_FEWEST_COMPARED, wanted))
        self._loss_of_gangs = 0.0
        self._taken: Counter[int] = Counter()
        self._allowances: dict[int, int] = {}
        self._examined: dict[Worker, list[Load]] = {}
        for is_careful in (True, False):
            for worker in islice(self._places(workers, is_careful), wanted - self.count):
                self._take(worker, 1)
                self.liberties += not is_careful
            if not (self._scarcity.matters or clearing.promise.laggards):
                break
        if self._examined and not is_survey:
            self._use_surplus()

    @property
    def is_free(self) -> bool:
        return all(self._free_on(worker) >= count for worker, count in self.seats.items())

    def demerit(self) -> tuple[int, int, float, float, int]:
        losses = [self._loss(worker, count) for worker, count in self.seats.items()] if self._examined else [0.0]
        loss = sum(losses) + self._loss_of_gangs
        price = sum(self._clearing.price_on(worker) * count for worker, count in self.seats.items())
        return self.liberties, kind_of(loss), round(price, 9), loss, len(self.seats)

    @cached_property
    def _losses(self) -> Losses:
        return Losses(self._pool, self._clearing.promise, self._clearing.now, self._clearing.ousting)

    def _places(self, workers: int, is_careful: bool) -> Iterator[Worker]:
        promise = self._clearing.promise
        workers &= ~promise.laggards if is_careful else -1
        own = sum(stake.worker.bit for stake in promise.lingering) & workers
        for worker in self._pool.fleet.among(own):
            yield from self._in_free_room(worker, is_careful)
        for batch in choices.by_rank(self._pool, self._clearing.want, workers & self._clearing.with_room & ~own):
            for worker in sorted(batch, key=self._merit):
                yield from self._in_free_room(worker, is_careful)
        workers &= -1 if self._clearing.ousting else ~self._pool.promises.taken_up
        tiers = self._clearing.by_price(workers) if self._clearing.may_evict else []
        for ceiling in (OF_AN_MPI_JOB, math.inf):
            cheapest = chain.from_iterable(map(self._pool.fleet.among, tiers))
            unread = (each for each in cheapest if not is_careful or self._is_allowed(each))
            while self._may_evict() and (batch := list(islice(unread, self._compared))):
                yield from self._by_eviction(batch, ceiling, is_careful)

    def _merit(self, worker: Worker) -> tuple[int, float]:
        fewness = -self._free_on(worker) if self._clearing.want.shape.ranks else 0
        return fewness, self._clearing.price_on(worker)

    def _may_evict(self) -> bool:
        return self._is_survey or self.count < self._clearing.most_by_eviction

    def _free_on(self, worker: Worker) -> int:
        """What is kept for its next jobs is its own, whoever is waiting for evictions there."""
        promise = self._clearing.promise
        idle, stake = worker.idle_for(promise), promise.stakes.get(worker.slot)
        own = min(slots(idle, self._need), slots(stake.slack, self._need)) if stake else 0
        return max(own, slots(beyond(idle, worker.awaited), self._need))

    def _in_free_room(self, worker: Worker, is_careful: bool) -> Iterator[Worker]:
        for _ in range(self._free_on(worker) - self.seats.get(worker, 0)):
            if is_careful and not self._is_allowed(worker):
                return
            yield worker

    def _by_eviction(self, workers: list[Worker], ceiling: float, is_careful: bool) -> Iterator[Worker]:
        """Equal losses go by name, so that a new scheduler chooses as the last one did."""
        heap = sorted(map(self._entry, workers, range(len(workers))))
        while heap and self._may_evict():
            _, _, loss, _, at = heapq.heappop(heap)
            if loss >= ceiling:
                continue
            if is_careful and not self._is_allowed(workers[at]):
                continue
            if loss >= OF_AN_MPI_JOB:
                self._doom_gangs(workers[at])
            yield workers[at]
            if loss >= OF_AN_MPI_JOB:
                heap = sorted(map(self._entry, workers, range(len(workers))))
            else:
                heapq.heappush(heap, self._entry(workers[at], at))

    def _entry(self, worker: Worker, at: int) -> tuple[int, float, float, str, int]:
        loss = self._next_loss(worker)
        return kind_of(loss), self._clearing.price_on(worker), loss, worker.name, at

    def _doom_gangs(self, worker: Worker) -> None:
        """Their room on other workers then costs nothing more."""
        for load in self._victims(worker, self.seats.get(worker, 0) + 1) or ():
            if load.ranks:
                self._loss_of_gangs += self._losses.of(worker, load)
                self._losses.doomed.add((load.application, load.job))

    def _use_surplus(self) -> None:
        """A large victim may leave room to spare, which saves smaller ones that were chosen before it."""
        surplus = [
            worker
            for worker in (self._examined if self._losses.doomed else self.seats)
            for _ in range(self._surplus_on(worker))
        ]
        for worker in reversed(list(self.seats)) if surplus else ():
            kind, count = self._scarcity.kind_of(worker), self.seats[worker]
            others = [each for each in surplus if each is not worker and self._scarcity.kind_of(each) == kind][:count]
            moved = min(range(len(others) + 1), key=lambda each: self._loss(worker, count - each))
            if moved:
                self._take(worker, -moved)
                surplus = [each for each in surplus if each is not worker]
            for other in others[:moved]:
                self._take(other, 1)
                surplus.remove(other)

    def _surplus_on(self, worker: Worker) -> int:
        count = self.seats.get(worker, 0)
        loss, more = self._loss(worker, count), 0
        while self._loss(worker, count + more + 1) <= loss < math.inf:
            more += 1
        return more

    def _take(self, worker: Worker, count: int) -> None:
        self.count += count
        self.seats[worker] = self.seats.get(worker, 0) + count
        if not self.seats[worker]:
            del self.seats[worker]
        if self._scarcity.matters:
            kind, cpus = self._scarcity.kind_of(worker), count * self._need.cpus
            self._taken[kind] += cpus
            self._allowances = {kind: self._allowances[kind] - cpus} if kind in self._allowances else {}

    def _is_allowed(self, worker: Worker) -> bool:
        if not self._scarcity.matters:
            return True
        if (kind := self._scarcity.kind_of(worker)) not in self._allowances:
            self._allowances[kind] = self._scarcity.allowance(kind, self._taken)
        return self._allowances[kind] >= self._need.cpus

    def _next_loss(self, worker: Worker) -> float:
        count = self.seats.get(worker, 0)
        loss = self._loss(worker, count + 1)
        return loss if loss == math.inf else loss - self._loss(worker, count)

    def _loss(self, worker: Worker, count: int) -> float:
        victims = self._victims(worker, count)
        return math.inf if victims is None else sum(self._losses.of(worker, load) for load in victims)

    def _victims(self, worker: Worker, count: int) -> list[Load] | None:
        if worker not in self._examined:
            self._examined[worker] = worker.loads()
        if (needed := plus(worker.awaited, times(self._need, count))).cpus > worker.offer.ad.cpus:
            return None
        lack = beyond(needed, worker.idle_for(self._clearing.promise))
        return self._losses.victims(worker, self._examined[worker], lack)
