"""An MPI job's turn: it starts on all its workers at once, or holds a complete set of them, or holds none.

No two deadlock, since each that holds anything waits only for running jobs. None starves, since it takes a ticket at
its first turn, and may take over what is held under later ones.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from functools import reduce
from itertools import accumulate

from idlegrid_classad.matching import members
from idlegrid_model.shapes import Resources
from idlegrid_model.timing import TICK
from idlegrid_scheduler import choices
from idlegrid_scheduler.gathering import likely_start
from idlegrid_scheduler.mpi.reach import Apart, Probing, Seated
from idlegrid_scheduler.mpi.seating import Outlook, Seating, Seats
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.proposing import Proposer
from idlegrid_scheduler.resources import cpus_of, plus, slots
from idlegrid_scheduler.wants import GangWait, Want
from idlegrid_scheduler.workers import Worker

# For so long after its first turn, a job may hold workers that have yet to be shown to reach each other.
_ON_TRUST_FOR = 3.0

_LOOK_AGAIN_AFTER = 1.0
_WORTH_MOVING = 1.0

# Looking for better seats takes about a tenth of this, so wide jobs, or many, leave the scheduler most of its time.
_REST_FOR_A_RANK, _REST_FOR_A_GANG = 4e-4, 1e-2
_FEW_RANKS, _FEW_GANGS = 16, 4

# A job that is still gathering chooses again after so long, and then each time that its wait has doubled. Guesses of
# when jobs end are poor, so one that chose more often might never stay anywhere for long enough.
_CHOOSE_AGAIN_AFTER = 10.0
_MUCH_SOONER = 2

# A job that needs most of the grid does not keep it idle for the sake of one that has run for longer than this, and
# half its own wait. That grows, so jobs of any one length cannot starve it.
_PATIENCE = 600.0


class Gangs:
    """For one round."""

    def __init__(self, proposer: Proposer) -> None:
        self._proposer, self._pool, self._now = proposer, proposer.pool, proposer.now

    def take_news(self) -> bool:
        """Whether there is news of which workers reach each other. If so, every MPI job looks again."""
        if not self._pool.reach.take_news(self._now):
            return False
        queue = self._pool.queue
        queue.changed |= queue.gangs
        for slot in members(queue.gangs):
            if gang_wait := queue.wants[slot].gang_wait:
                gang_wait.failures.clear()
        return True

    def might_move(self, fresh: int, changed: int) -> Iterator[Want]:
        """Those that are gathering, and might do better elsewhere. That takes no turn: their share stays the same."""
        pool = self._pool
        for want in map(pool.queue.wants.__getitem__, members(pool.gathering & pool.queue.active)):
            if want.gang_wait and self._now < want.gang_wait.rests_until:
                continue
            workers = pool.queue.side.partners(want.slot) & pool.fleet.with_cpus & (-1 if want.bit & fresh else changed)
            if pool.fleet.rooms.at_least(want.need, workers) or (want.gang_wait and self._is_due(want.gang_wait)):
                yield want

    def serve(self, want: Want, prefers_another: Callable[[Worker], bool] = lambda _: False) -> bool:
        """False if no more can be done for it. `prefers_another` gives a worker to a job that it would rather have."""
        pool = self._pool
        gang_wait = want.gang_wait = want.gang_wait or GangWait(pool.take_ticket(), self._now, self._now)
        workers = pool.queue.side.partners(want.slot) & pool.fleet.usable
        if want.placeable <= 0 or self._has_failed(gang_wait, workers):
            return False
        if want.holds and self._now < gang_wait.rests_until:
            return False
        for_others = _REST_FOR_A_GANG * (pool.gathering.bit_count() - _FEW_GANGS)
        gang_wait.rests_until = self._now + max(for_others, _REST_FOR_A_RANK * (want.shape.ranks - _FEW_RANKS))
        seating = Seating(pool, want, self._now)
        if gang_wait.is_hopeless and self._loses_hope(gang_wait, seating, workers):
            return False
        if places := seating.at_once(workers):
            if not any(prefers_another(place.worker) for place in places):
                self._proposer.seat(want, places)
            return True
        if want.user.is_guest or (outlook := self._choose(want, gang_wait, seating, workers)) is None:
            return False
        lost = [
            worker
            for worker in outlook.seats
            if (prefers_another(worker) if worker.free.cpus else self._gives_way(want, gang_wait, worker))
        ]
        if lost:
            return True
        self._hold(want, gang_wait, outlook.seats)
        return False

    def review(self, want: Want, *, is_fresh: bool) -> None:
        """Starts it if all its room has come, or lets go if its workers will no longer do."""
        seats = want.seats()
        is_ready = all(slots(worker.free, want.need) >= ranks for worker, ranks in seats.items())
        if not (is_ready or is_fresh):
            return
        seating = Seating(self._pool, want, self._now)
        found = seating.check(seats)
        if isinstance(found, Seated) and is_ready and want.placeable > 0:
            self._proposer.seat(want, found.places)
        elif isinstance(found, Apart):
            self._pool.let_go(want.holds[0])

    def _choose(self, want: Want, gang_wait: GangWait, seating: Seating, workers: int) -> Outlook | None:
        """The seats to hold, if they are better than those that it has."""
        pool = self._pool
        is_due = self._is_due(gang_wait)
        is_settled = bool(want.holds) and not is_due
        near = workers & (pool.fleet.with_cpus | sum(each.bit for each in want.holds)) if is_settled else workers
        if self._has_failed(gang_wait, circumstances := (near, pool.held & near, pool.tickets)):
            return None
        barred = sum(
            each.bit for each in pool.fleet.among(pool.held & near) if not _may_take(pool, want, gang_wait, each)
        )
        outlook = seating.soonest(near & ~barred, on_trust=self._is_on_trust(gang_wait))
        if not is_settled:
            gang_wait.chosen = self._now
            gang_wait.stands_aside = outlook is not None and self._would_idle_the_grid(want, gang_wait, outlook.seats)
        if gang_wait.stands_aside:
            outlook = None
        if outlook and (not want.holds or _is_better(outlook, seating.outlook(want.seats()), is_due)):
            return outlook
        if (
            want.holds
            and outlook is None
            and is_due
            and (gang_wait.stands_aside or seating.outlook(want.seats()).wait == math.inf)
        ):
            pool.let_go(want.holds[0])
        if want.holds or not self._loses_hope(gang_wait, seating, workers):
            gang_wait.failures = {circumstances: self._now + _LOOK_AGAIN_AFTER}
        return None

    def _would_idle_the_grid(self, want: Want, gang_wait: GangWait, seats: Seats) -> bool:
        fleet, twice = self._pool.fleet, 2 * cpus_of(want.shape)
        if any(cpus >= twice for cpus in accumulate(worker.offer.ad.cpus for worker in fleet.among(fleet.usable))):
            return False
        patience = _PATIENCE + (self._now - gang_wait.began) / 2
        for worker, ranks in seats.items():
            young = (load for load in worker.passing_loads() if load.age + self._now - worker.heard < patience)
            if slots(reduce(plus, young, worker.free), want.need) < ranks:
                return True
        return False

    def _loses_hope(self, gang_wait: GangWait, seating: Seating, workers: int) -> bool:
        """Then it costs the rounds nothing until there are other workers, or news of probes."""
        hopeful = (Seated, Probing) if self._is_on_trust(gang_wait) else Seated
        gang_wait.is_hopeless = not any(isinstance(each, hopeful) for each in seating.if_empty(workers))
        if gang_wait.is_hopeless:
            gang_wait.failures = {workers: self._now + TICK}
        return gang_wait.is_hopeless

    def _is_on_trust(self, gang_wait: GangWait) -> bool:
        return self._now < gang_wait.began + _ON_TRUST_FOR

    def _is_due(self, gang_wait: GangWait) -> bool:
        return self._now - gang_wait.chosen >= max(_CHOOSE_AGAIN_AFTER, gang_wait.chosen - gang_wait.began)

    def _has_failed(self, gang_wait: GangWait, circumstances: Hashable) -> bool:
        return bool(gang_wait.failures) and self._now < gang_wait.failures.get(circumstances, -math.inf)

    def _gives_way(self, want: Want, gang_wait: GangWait, worker: Worker) -> bool:
        """The turn came on another worker. On this full one it may be another job's, which then holds it first."""
        pool = self._pool
        if worker.held_for is not None:
            return False
        others = choices.not_waiting_for_a_gpu(pool, worker, choices.suited_to(pool, worker) & ~pool.queue.gangs)
        rival = choices.next_on(pool, worker, others | want.bit)
        if rival is None or rival is want or rival.shape.spare or rival.user.is_guest:
            return False
        if len(rival.holds) >= rival.placeable:
            return False
        loads, elapsed = worker.loads(), self._now - worker.heard
        for_cpus = likely_start(worker.free, loads, Resources(rival.need.cpus), elapsed)
        if not likely_start(worker.free, loads, rival.need, elapsed) == for_cpus < math.inf:
            return False
        pool.hold(worker, rival, gang_wait.ticket)
        pool.queue.order.take_turn(rival, 0)
        return True

    def _hold(self, want: Want, gang_wait: GangWait, seats: Seats) -> None:
        pool = self._pool
        if want.holds:
            pool.let_go(want.holds[0])
        else:
            pool.queue.order.take_turn(want, 0)
        # With the workers goes the place in line of a less urgent job, or three could take from each other for ever.
        gang_wait.ticket = min([gang_wait.ticket, *(worker.held_since for worker in seats if worker.held_for)])
        for worker, ranks in seats.items():
            pool.let_go(worker)
            pool.hold(worker, want, gang_wait.ticket, ranks)
            pool.fleet.changed |= worker.bit


def _may_take(pool: Pool, want: Want, gang_wait: GangWait, worker: Worker) -> bool:
    if (holder := worker.held_for) is None or holder is want:
        return True
    if not choices.preferred_by(pool, worker, holder.bit | want.bit) & want.bit:
        return False
    if holder.user is want.user and holder.shape.priority != want.shape.priority:
        return holder.shape.priority < want.shape.priority
    return gang_wait.ticket < worker.held_since


def _is_better(new: Outlook, present: Outlook, is_due: bool) -> bool:
    """Room that has been gathered is given up only for more, unless it is time to choose again."""
    if present.wait < _WORTH_MOVING:
        return False
    return new.missing < present.missing or (is_due and _MUCH_SOONER * new.wait < present.wait)
