"""Holding workers for jobs that do not fit yet, so that a stream of smaller ones cannot starve them."""

import math
from collections import Counter
from itertools import islice

from idlegrid_scheduler import choices, gathering
from idlegrid_scheduler.mpi.gangs import Gangs
from idlegrid_scheduler.proposing import Proposer
from idlegrid_scheduler.resources import slots
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

_WORKERS_COMPARED = 4

# So many wants may find, in one round, that holding a worker would gain them nothing. Those that lack CPUs
# are counted apart, or else wants that wait for a long job's memory would use up every look.
_LOOKS = 3

# A job keeps the first worker that is held for it. It gets a second if that one looks so many times sooner.
_MUCH_SOONER = 2
_WORTH_A_SECOND_WORKER = 1.0


class Holding:
    """For one round."""

    def __init__(self, proposer: Proposer) -> None:
        self._proposer = proposer
        self._pool = proposer.pool
        self.gangs = Gangs(proposer)
        self._looks: Counter[tuple[Worker, bool]] = Counter()
        self._looked_out = {False: 0, True: 0}
        """The workers that have had their looks, by whether those were from wants that lack CPUs there."""

    def possible_holders(self, worker: Worker, wants: int) -> int:
        if worker.held_for is not None:
            return 0
        wants = choices.not_waiting_for_a_gpu(self._pool, worker, wants)
        out = [self._looks.get((worker, lacks_cpus), 0) >= _LOOKS for lacks_cpus in (False, True)]
        if not any(out):
            return wants
        with_cpus = self._pool.queue.needs.cpus.at_most(worker.free.cpus, wants)
        return (0 if out[False] else with_cpus) | (0 if out[True] else wants ^ with_cpus)

    def review(self, fresh: int, changed: int) -> None:
        """Starts the jobs that have their room, and ends the holds that have lost their point."""
        pool, gangs = self._pool, dict[Want, None]()
        for worker in pool.fleet.among(pool.held & (pool.fleet.known if fresh else changed)):
            if (want := worker.held_for) is None:
                continue
            suited = choices.suited_to(pool, worker)
            if not suited & want.bit or self._is_outranked(want, worker, suited & fresh & ~pool.queue.gangs):
                pool.let_go(worker)
            elif want.shape.ranks:
                if worker.bit & changed or want.bit & fresh:
                    gangs[want] = None
            elif slots(worker.free, want.need):
                pool.let_go(worker)
                self._proposer.start(want, worker, worker.free)
            elif worker.bit & changed and self._wait(worker, want) == math.inf:
                pool.let_go(worker)
        for want in gangs:
            if want.holds:
                self.gangs.review(want, is_fresh=bool(want.bit & fresh))

    def trim(self) -> None:
        pool = self._pool
        while pool.queue.overheld:
            want, _ = pool.queue.overheld.popitem()
            if want.shape.ranks and want.placeable > 0:
                continue
            for worker in want.holds[want.placeable + 1 if want.placeable > 0 else 0 :]:
                pool.let_go(worker)

    def candidate_for(self, want: Want, workers: int) -> Worker | None:
        """None of the workers has room for it. Returns the one that would be best to hold, if any is worth it."""
        pool = self._pool
        workers &= 0 if want.shape.spare or want.user.is_guest else ~pool.held
        if any(self._looked_out.values()):
            with_cpus = pool.fleet.rooms.cpus.at_least(want.need.cpus, workers)
            workers = with_cpus & ~self._looked_out[False] | (workers ^ with_cpus) & ~self._looked_out[True]
        if want.need.gpus:
            workers = pool.fleet.rooms.gpus.at_least(1, workers)
        if not workers:
            return None
        compared = islice(pool.fleet.among(pool.queue.side.best(want.slot, workers)), _WORKERS_COMPARED)
        return min(compared, key=lambda worker: self._wait(worker, want))

    def hold(self, want: Want, worker: Worker) -> bool:
        """False if the want has holds enough, and need not be asked again."""
        pool = self._pool
        if len(want.holds) >= want.placeable:
            present = min(self._wait(held, want) for held in (want.holds[0], want.holds[-1]))
            if present < _WORTH_A_SECOND_WORKER or _MUCH_SOONER * self._wait(worker, want) >= present:
                return False
        if not self._gains(want, worker):
            lacks_cpus = want.need.cpus > worker.free.cpus
            self._looks[worker, lacks_cpus] += 1
            if self._looks[worker, lacks_cpus] >= _LOOKS:
                self._looked_out[lacks_cpus] |= worker.bit
            return True
        for held in want.holds[want.placeable :]:
            pool.let_go(held)
        pool.hold(worker, want, pool.take_ticket())
        pool.queue.order.take_turn(want, 0)
        return True

    def backfill(self, fresh: int, changed: int) -> None:
        """Lends held room to jobs that will have ended before it can be used."""
        pool, queue = self._pool, self._pool.queue
        held = pool.held & pool.fleet.with_cpus
        if not held or not queue.lengths.at_most(2**60, queue.active):
            return
        gangs: dict[Want, float] = {}
        for worker in pool.fleet.among(held if queue.lengths.at_most(2**60, fresh) else held & changed):
            if (want := worker.held_for) is None:
                continue
            if want.shape.ranks and want not in gangs:
                gangs[want] = max(map(self._earliest_start, want.holds))
            if 0 < (seconds := gangs[want] if want in gangs else self._earliest_start(worker)) < math.inf:
                self._lend(worker, seconds)

    def _earliest_start(self, worker: Worker) -> float:
        start = gathering.earliest_start(worker.free, worker.loads(), worker.held_need)
        return start - (self._proposer.now - worker.heard)

    def _lend(self, worker: Worker, seconds: float) -> None:
        pool, queue = self._pool, self._pool.queue
        wants = queue.lengths.at_most(int(seconds), choices.suited_to(pool, worker))
        wants &= ~worker.held_for.bit if worker.held_for else -1
        while want := choices.next_on(pool, worker, queue.needs.at_most(worker.free, wants & queue.active)):
            if not self._proposer.lend(want, worker, seconds):
                wants ^= want.bit

    def _is_outranked(self, want: Want, worker: Worker, newcomers: int) -> bool:
        """By a job that has a use for the worker: one that it prefers, or the same user's with a higher priority."""
        pool = self._pool
        if not (newcomers := choices.not_waiting_for_a_gpu(pool, worker, newcomers)):
            return False
        preferred = choices.preferred_by(pool, worker, newcomers | want.bit)
        rival = pool.queue.order.first(preferred & want.user.bits if preferred & want.bit else preferred)
        if rival is None or (preferred & want.bit and rival.shape.priority <= want.shape.priority):
            return False
        return bool(slots(worker.free, rival.need)) or self._gains(rival, worker)

    def _gains(self, want: Want, worker: Worker) -> bool:
        """Whether holding the worker would set aside anything that the want will need."""
        keeps_something = gathering.unneeded(worker.free, worker.loads(), want.need) != worker.free
        return keeps_something and self._wait(worker, want) < math.inf

    def _wait(self, worker: Worker, want: Want) -> float:
        return gathering.likely_start(worker.free, worker.passing_loads(), want.need, self._proposer.now - worker.heard)
