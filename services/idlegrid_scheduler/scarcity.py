"""How much of each kind of worker a reservation may take, and still leave the others what they were promised."""

from collections import Counter
from collections.abc import Mapping

from idlegrid_model.allotment import Allotment
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promises import Promise
from idlegrid_scheduler.workers import Worker

_RIVALS_CONSIDERED = 64


def rivals_of(pool: Pool, promise: Promise) -> list[Promise]:
    """Those that will be under way before it ends, the soonest first."""
    overlapping = (each for each in pool.promises.by_id.values() if each is not promise and each.start < promise.end)
    return sorted(overlapping, key=lambda each: each.start)[:_RIVALS_CONSIDERED]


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
        return next((at for at, kind in enumerate(self._kinds) if kind & worker.bit), -1) if self.matters else 0

    def allowance(self, kind: int, taken: Mapping[int, int]) -> int:
        """In CPUs, after it has had those `taken` of each kind."""
        return min(self._spare_at(moment, kind, taken) for moment in self._moments)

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
