"""How much of each kind of worker a reservation may take, and still leave the others what they were promised."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice, takewhile

from idlegrid_model.allotment import Allotment
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Ousting, Promise
from idlegrid_scheduler.workers import Worker

_RIVALS_CONSIDERED = 64


def rivals_of(pool: Pool, promise: Promise) -> list[Promise]:
    """Those that will be under way before it ends, the soonest first."""
    overlapping = takewhile(lambda each: each.start < promise.end, pool.promises.by_id.values())
    return list(islice((each for each in overlapping if each is not promise), _RIVALS_CONSIDERED))


def workers_of(pool: Pool, promise: Promise, now: float) -> int:
    return pool.queue.side.partners(pool.queue.want(promise.shape, now).slot)


class Scarcity:
    """Workers are of one kind if the same reservations may use them."""

    def __init__(self, pool: Pool, promise: Promise, now: float) -> None:
        self._pool, self._promise = pool, promise
        self._rivals = rivals_of(pool, promise)
        usable = {each: workers_of(pool, each, now) & pool.fleet.usable for each in (promise, *self._rivals)}
        self._kinds = [pool.fleet.usable]
        for workers in set(usable.values()):
            self._kinds = [part for kind in self._kinds for part in (kind & workers, kind & ~workers) if part]
        self._open_to = {
            each: [at for at, kind in enumerate(self._kinds) if kind & workers] for each, workers in usable.items()
        }
        self.matters = bool(self._rivals) and len(self._open_to[promise]) > 1
        since = max(now, promise.start)
        self._moments = sorted({since, *(max(since, each.start) for each in self._rivals)})
        self._in_use: dict[Promise, Counter[int]] = {}

    def kind_of(self, worker: Worker) -> int:
        bit = worker.bit
        return next((at for at, kind in enumerate(self._kinds) if kind & bit), -1)

    def allowance(self, kind: int, taken: Mapping[int, int]) -> int:
        """In CPUs, after it has had those `taken` of each kind."""
        return min(self._spare_at(moment, kind, taken) for moment in self._moments)

    def in_the_way(self) -> tuple[Ousting, int]:
        """The others that must move for it to have its CPUs, and that can; with how many CPUs that would free.

        The book promises that all fit at each moment, not that each can stay where its jobs began.
        """
        promise, since = self._promise, self._moments[0]
        rivals = [each for each in self._rivals if each.start <= since < each.end]
        cpus = {at: max(0, self._cpus(kind) - self._use_by(promise)[at]) for at, kind in enumerate(self._kinds)}
        choices: dict[tuple[Promise, int | None], list[int]] = {(each, None): at for each, at in self._open_to.items()}
        allotment, seated = Allotment(cpus, choices), dict[tuple[Promise, int], int]()
        for rival in rivals:
            for at, used in self._use_by(rival).items():
                choices[rival, at] = [at]
                seated[rival, at] = allotment.take((rival, at), used).total()
        for rival in rivals:
            unseated = rival.reserved.cpus - sum(seated[rival, at] for at in self._use_by(rival))
            allotment.take((rival, None), unseated)
        short = promise.left - allotment.take((promise, None), promise.left).total()
        choices |= {(rival, at): [at, *self._open_to[rival]] for rival, at in seated}
        freed, ousting = allotment.take((promise, None), short).total(), Ousting()
        for (rival, at), before in seated.items():
            if at in self._open_to[promise] and allotment.held[at][rival, at] < before:
                ousting[rival.reserved.id] = ousting.get(rival.reserved.id, 0) | self._kinds[at]
        return ousting, freed if ousting else 0

    def _spare_at(self, moment: float, wanted: int, taken: Mapping[int, int]) -> int:
        promise = self._promise
        rivals = [each for each in self._rivals if each.start <= moment < each.end]
        cpus = {
            at: max(0, self._cpus(kind) - taken.get(at, 0) - sum(self._use_by(each)[at] for each in (promise, *rivals)))
            for at, kind in enumerate(self._kinds)
        }
        allotment = Allotment(cpus, self._open_to | {promise: [wanted]})
        for rival in rivals:
            allotment.take(rival, rival.left)
        return allotment.take(promise, promise.reserved.cpus).total()

    def _cpus(self, workers: int) -> int:
        known = self._pool.promises.cpus_of
        if workers not in known:
            known[workers] = sum(worker.offer.ad.cpus for worker in self._pool.fleet.among(workers))
        return known[workers]

    def _use_by(self, promise: Promise) -> Counter[int]:
        if promise not in self._in_use:
            use = self._in_use[promise] = Counter()
            for stake in promise.stakes.values():
                use[self.kind_of(stake.worker)] += stake.used.cpus + stake.awaited.cpus
        return self._in_use[promise]
