"""Holding workers for jobs that do not fit yet, so that a stream of smaller ones cannot starve them."""

import math
from collections import Counter
from itertools import islice

from idlegrid_scheduler import choices, gathering
from idlegrid_scheduler.proposing import Proposer
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

_WORKERS_COMPARED = 4

# So many wants may find, in one round, that holding a worker would gain them nothing. Those behind them can wait.
_LOOKS = 3

# A job keeps the first worker that is held for it. It gets a second if that one looks so many times sooner.
_MUCH_SOONER = 2
_WORTH_A_SECOND_WORKER = 1.0


class Holding:
    """For one round."""

    def __init__(self, proposer: Proposer) -> None:
        self._proposer = proposer
        self._pool = proposer.pool
        self._looks: Counter[Worker] = Counter()
        self._looked_out = 0

    def is_holdable(self, worker: Worker) -> bool:
        return worker.held_for is None and self._looks[worker] < _LOOKS

    def review(self, fresh: int, changed: int) -> None:
        """Starts the jobs that have their room, and ends the holds that have lost their point."""
        pool = self._pool
        for worker in pool.fleet.among(pool.held & (pool.fleet.known if fresh else changed)):
            want = worker.held_for
            assert want is not None
            suited = choices.suited_to(pool, worker)
            if not suited & want.bit or self._is_outranked(want, worker, suited & fresh):
                pool.let_go(worker)
            elif gathering.slots(worker.free, want.need):
                pool.let_go(worker)
                self._proposer.propose(want, self._proposer.choose(want, worker.bit), worker, 1)
            elif worker.bit & changed and self._wait(worker, want) == math.inf:
                pool.let_go(worker)

    def trim(self) -> None:
        pool = self._pool
        while pool.queue.overheld:
            want, _ = pool.queue.overheld.popitem()
            for worker in want.holds[want.placeable + 1 if want.placeable > 0 else 0 :]:
                pool.let_go(worker)

    def candidate_for(self, want: Want, workers: int) -> Worker | None:
        """None of the workers has room for it. Returns the one that would be best to hold, if any is worth it."""
        pool = self._pool
        workers &= ~(pool.held | self._looked_out)
        if want.need.gpus:
            workers = pool.fleet.rooms.gpus.at_least(1, workers)
        if not workers:
            return None
        compared = islice(pool.fleet.among(pool.queue.side.best(want.slot, workers)), _WORKERS_COMPARED)
        return min(compared, key=lambda worker: self._wait(worker, want))

    def hold(self, want: Want, worker: Worker) -> bool:
        """False if the want has holds enough, and need not be asked again."""
        pool, wait = self._pool, self._wait(worker, want)
        if len(want.holds) >= want.placeable:
            present = min(self._wait(held, want) for held in (want.holds[0], want.holds[-1]))
            if present < _WORTH_A_SECOND_WORKER or _MUCH_SOONER * wait >= present:
                return False
        if wait == math.inf or gathering.unneeded(worker.free, worker.loads(), want.need) == worker.free:
            self._looks[worker] += 1
            if not self.is_holdable(worker):
                self._looked_out |= worker.bit
            return True
        for held in want.holds[want.placeable :]:
            pool.let_go(held)
        pool.hold(worker, want)
        pool.queue.order.take_turn(want, 0)
        return True

    def backfill(self, fresh: int, changed: int) -> None:
        """Lends held room to jobs whose timeouts end them before it can be used."""
        pool, queue = self._pool, self._pool.queue
        held = pool.held & pool.fleet.with_cpus
        if not held or not queue.timeouts.at_most(2**60, queue.active):
            return
        for worker in pool.fleet.among(held if queue.timeouts.at_most(2**60, fresh) else held & changed):
            assert worker.held_for is not None
            start = gathering.earliest_start(worker.free, worker.loads(), worker.held_for.need)
            if 0 < (seconds := start - (self._proposer.now - worker.heard)) < math.inf:
                self._lend(worker, seconds)

    def _lend(self, worker: Worker, seconds: float) -> None:
        pool, queue = self._pool, self._pool.queue
        wants = queue.timeouts.at_most(int(seconds), choices.suited_to(pool, worker))
        while want := choices.next_on(pool, worker, queue.needs.at_most(worker.free, wants & queue.active)):
            if (want.shape.timeout or math.inf) <= seconds and gathering.slots(worker.free, want.need):
                self._proposer.propose(want, self._proposer.choose(want, worker.bit), worker, 1)
            else:
                wants ^= want.bit

    def _is_outranked(self, want: Want, worker: Worker, newcomers: int) -> bool:
        """By a job of the same user's with a higher priority, or by one that the worker prefers."""
        if not newcomers:
            return False
        own = self._pool.queue.order.first(newcomers & want.user.bits)
        preferred = choices.preferred_by(self._pool, worker, newcomers | want.bit)
        return not preferred & want.bit or (own is not None and own.shape.priority > want.shape.priority)

    def _wait(self, worker: Worker, want: Want) -> float:
        return gathering.likely_start(worker.free, worker.loads(), want.need, self._proposer.now - worker.heard)
