"""Which of a worker's jobs to evict for a reservation: those that lose least, and no more than are needed."""

import bisect
from collections.abc import Callable, Sequence
from functools import reduce

from idlegrid_model.protocol import Load
from idlegrid_model.shapes import Resources
from idlegrid_scheduler.hosting.admission import is_guest
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Ousting, Promise
from idlegrid_scheduler.resources import NOTHING, beyond, plus
from idlegrid_scheduler.workers import Worker

LEAST_NOTICE = 2.0
"""What an evicted job gets to save itself, however pressing the reservation."""

# Victims are to be gone so long before the start, which is about what it takes for the scheduler to hear of it.
_MARGIN = 0.2

# Losses are in CPU seconds. These put kinds of job behind all others.
_OF_THE_SAME_APPLICATION = 1e9
_OF_ANOTHER_RESERVATION = 1e10
OF_AN_MPI_JOB = 1e12
_WORTH_OF_A_GUEST = 1e-9


def due_for(promise: Promise, now: float) -> float:
    return max(now + LEAST_NOTICE, promise.start - _MARGIN)


def ends_within(load: Load, elapsed: float, seconds: float) -> bool:
    return load.left is not None and 0 < load.left - elapsed <= seconds


def work_of(load: Load, elapsed: float) -> float:
    work = max(load.cpus, load.ranks) * (load.age + elapsed + 1)
    return work * (_WORTH_OF_A_GUEST if is_guest(load) else 1) + OF_AN_MPI_JOB * bool(load.ranks)


def kind_of(loss: float) -> int:
    """Losses of one kind differ only in their CPU seconds."""
    return bisect.bisect_left((0.0, _OF_THE_SAME_APPLICATION, _OF_ANOTHER_RESERVATION, OF_AN_MPI_JOB), loss)


def choose(loads: Sequence[Load], lack: Resources, loss: Callable[[Load], float]) -> list[Load] | None:
    """None if all of them would not make up what is lacking."""
    chosen, rest = [], lack
    for load in sorted(loads, key=loss):
        if (less := beyond(rest, load)) != rest:
            chosen.append(load)
            rest = less
    if rest != NOTHING:
        return None
    surplus = beyond(reduce(plus, chosen, NOTHING), lack)
    needed = []
    for load in reversed(chosen):
        if beyond(plus(NOTHING, load), surplus) == NOTHING:
            surplus = beyond(surplus, load)
        else:
            needed.append(load)
    return needed


class Losses:
    """What it costs to evict jobs for the sake of one reservation."""

    def __init__(self, pool: Pool, claimant: Promise, now: float, ousting: Ousting) -> None:
        self._pool, self._now, self._ousting = pool, now, ousting
        self._within = due_for(claimant, now) - now + _MARGIN
        self._spared = claimant.reserved.application
        self._served = {want.backlog.oldest_application for want in claimant.wants}
        self.doomed: set[tuple[int, int]] = set()
        """MPI jobs that are taken to be going, besides those that have had notice."""

    def victims(self, worker: Worker, loads: Sequence[Load], lack: Resources) -> list[Load] | None:
        if lack == NOTHING:
            return []
        evictable = [each for each in loads if self._may_go(worker, each)]
        return choose(evictable, lack, lambda load: self.of(worker, load))

    def of(self, worker: Worker, load: Load) -> float:
        elapsed = self._now - worker.heard
        if self._is_going(worker, load) or ends_within(load, elapsed, self._within):
            return 0.0
        work = work_of(load, elapsed) + _OF_ANOTHER_RESERVATION * (load.reservation in self._ousting)
        return work + _OF_THE_SAME_APPLICATION * (load.application in self._served)

    def _may_go(self, worker: Worker, load: Load) -> bool:
        is_reserved = load.reservation in self._pool.promises.by_id
        if is_reserved and not self._ousting.get(load.reservation or "", 0) & worker.bit:
            return False
        return load.application != self._spared

    def _is_going(self, worker: Worker, load: Load) -> bool:
        evictions = self._pool.evictions
        if load.ranks and ((job := (load.application, load.job)) in self.doomed or job in evictions.doomed):
            return True
        return evictions.has_told(worker, load)
