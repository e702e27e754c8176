"""Keeping the promises: before each round, reservations' jobs get their room and start in it."""

import math
from functools import partial

from idlegrid_classad.matching import members
from idlegrid_model.limits import MAX_JOBS_PER_ASSIGNMENT
from idlegrid_model.timing import LOOKAHEAD
from idlegrid_scheduler.affinity import Choice
from idlegrid_scheduler.evictions.notices import give_notice
from idlegrid_scheduler.evictions.victims import due_for
from idlegrid_scheduler.mpi.reach import Apart, Seated
from idlegrid_scheduler.mpi.seating import Seating, Seats
from idlegrid_scheduler.outgoing import Addressed
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.proposing import Proposer
from idlegrid_scheduler.reservations.clearing import Clearing
from idlegrid_scheduler.reservations.precedence import gains_by_waiting, seniority
from idlegrid_scheduler.reservations.promises import Berth, Ousting, Promise
from idlegrid_scheduler.reservations.scarcity import Scarcity, workers_of
from idlegrid_scheduler.reservations.stakes import Stakes
from idlegrid_scheduler.resources import cpus_of, slots
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

# A worker that is so late in making room is passed over, if another will do.
_OVERDUE_AFTER = 1.5


_RETRY_AFTER = 0.5
_WORKERS_SEARCHED_A_SECOND = 2000


def honour(proposer: Proposer, *, has_news: bool) -> list[Addressed]:
    """Returns the notices for the jobs that are in the way. `has_news` is of which workers reach each other."""
    pool = proposer.pool
    if not pool.promises.open and pool.evictions.next_reminder == math.inf:
        return []
    _take_turns(proposer, has_news=has_news)
    return list(give_notice(pool, pool.fleet.changed, proposer.now))


def next_alarm(pool: Pool) -> float:
    promises = pool.promises
    moments = [promises.next_review, pool.evictions.next_reminder]
    for promise in promises.open:
        moments += (next(iter(promise.lingering.values()), math.inf), *promise.retries.values())
    return min(moments)


def _take_turns(proposer: Proposer, *, has_news: bool) -> None:
    pool = proposer.pool
    changed = pool.fleet.changed
    for promise in pool.promises.open:
        if promise.lingering or promise.workers & changed:
            Stakes(pool, promise, proposer.now).refresh(changed)
    _adopt(pool, changed, proposer.now)
    stirred = (each for each in pool.promises.open if has_news or _has_work(each, changed, proposer.now))
    turns = []
    for promise in sorted(stirred, key=lambda each: _urgency(pool, each, proposer.now)):
        if has_news:
            promise.retries.clear()
        turns.append(_Turn(proposer, promise, changed | promise.workers * has_news))
    # In two passes, so that none takes room that has just been made for another.
    for turn in turns:
        turn.attend_berths()
    for turn in turns:
        turn.find_room()


def _has_work(promise: Promise, changed: int, now: float) -> bool:
    """Most rounds bring nothing for most reservations."""
    if promise.workers & changed or promise.lingering or promise.retries or now >= promise.first_due + _OVERDUE_AFTER:
        return True
    has_cpus = promise.left > 0 or (promise.berths and len(promise.wants) > 1)
    return any(want.placeable < 0 or (want.placeable and has_cpus) for want in promise.wants)


def _urgency(pool: Pool, promise: Promise, now: float) -> tuple[float, int]:
    """The soonest goes first, and then the most particular, since the others have more to choose from."""
    return max(now, promise.start), workers_of(pool, promise, now).bit_count()


def _adopt(pool: Pool, changed: int, now: float) -> None:
    """The jobs that an earlier scheduler placed, or whose worker has been away."""
    by_id = {each.reserved.id: each for each in pool.promises.open}
    for worker in pool.fleet.among(changed & pool.fleet.connected):
        for load in () if worker.offer.capacity.suspended else worker.offer.capacity.loads:
            if load.reservation and (promise := by_id.get(load.reservation)) and not promise.workers & worker.bit:
                Stakes(pool, promise, now).note_use(worker)


class _Turn:
    def __init__(self, proposer: Proposer, promise: Promise, changed: int) -> None:
        self._proposer, self._pool, self._now = proposer, proposer.pool, proposer.now
        self._promise, self._changed = promise, changed
        self._stakes = Stakes(proposer.pool, promise, proposer.now)

    def attend_berths(self) -> None:
        promise = self._promise
        for berth in reversed(list(promise.berths)) if any(want.placeable < 0 for want in promise.wants) else ():
            if berth.want.placeable < 0:
                self._stakes.remove(berth)
        stakes = map(promise.stakes.__getitem__, members(promise.workers & self._changed))
        for berth in dict.fromkeys(berth for stake in stakes for berth in stake.berths):
            if berth.workers & ~self._workers_for(berth.want):
                self._stakes.remove(berth)
            else:
                self._start(berth)
        if self._now >= promise.first_due + _OVERDUE_AFTER:
            self._pass_over_laggards()

    def find_room(self) -> None:
        promise = self._promise
        retries, promise.retries = promise.retries, {}
        promise.wants.sort(key=seniority)
        for want in promise.wants:
            if not self._find_room_for(want, retries.get(want, -math.inf)):
                break
        if not promise.berths:
            promise.ousts = {}
        if promise.lingering:
            self._stakes.shed()
        if promise.has_started and promise.left >= 0:
            self._hand_ahead()

    def _workers_for(self, want: Want) -> int:
        pool = self._pool
        return pool.queue.side.partners(want.slot) & workers_of(pool, self._promise, self._now) & pool.fleet.usable

    def _fitting(self, want: Want, worker: Worker) -> int:
        return slots(worker.idle_for(self._promise), want.need)

    def _pass_over_laggards(self) -> None:
        promise = self._promise
        for berth in [each for each in promise.berths if self._now >= each.due + _OVERDUE_AFTER]:
            late = (each for each, count in berth.seats.items() if self._fitting(berth.want, each) < count)
            promise.laggards |= sum(worker.bit for worker in late)
            self._stakes.remove(berth)
        promise.first_due = min((berth.due for berth in promise.berths), default=math.inf)

    def _find_room_for(self, want: Want, retry: float) -> bool:
        """False if its jobs must wait for the reservation's CPUs or room, which less urgent ones are not to take."""
        promise, cpus = self._promise, cpus_of(want.shape)
        if want.placeable <= 0 or cpus > promise.reserved.cpus or not (workers := self._workers_for(want)):
            return True
        may_evict = self._now >= retry
        if may_evict and promise.left < want.placeable * cpus:
            self._overtake(want, workers)
        if promise.left < cpus:
            return False
        if may_evict or workers & self._changed:
            self._clear(want, workers, promise.left // cpus, {}, may_evict=may_evict)
        if may_evict and want.placeable > 0 and promise.left >= cpus:
            ousting, freed = Scarcity(self._pool, promise, self._now).in_the_way()
            for id, ousted in ousting.items():
                promise.ousts[id] = promise.ousts.get(id, 0) | ousted
            self._clear(want, workers, min(promise.left // cpus, math.ceil(freed / cpus)), ousting, may_evict=True)
        if want.placeable <= 0 or promise.left < cpus:
            return want.placeable <= 0
        pause = max(_RETRY_AFTER, workers.bit_count() / _WORKERS_SEARCHED_A_SECOND)
        promise.retries[want] = self._now + pause if may_evict else retry
        if may_evict:
            promise.pressing.discard(want)
            if self._gains_by_waiting(want, workers):
                promise.pressing.add(want)
        return want not in promise.pressing

    def _juniors(self, want: Want) -> set[Want]:
        wants = self._promise.wants
        return set(wants[wants.index(want) + 1 :])

    def _gains_by_waiting(self, want: Want, workers: int) -> bool:
        juniors = self._juniors(want)
        return bool(juniors) and gains_by_waiting(self._pool, self._promise, want, juniors, workers, self._now)

    def _overtake(self, want: Want, workers: int) -> None:
        """Less urgent jobs that have not started give up their berths."""
        juniors = self._juniors(want)
        berths = [berth for berth in self._promise.berths if berth.want in juniors] if juniors else []
        if berths and self._gains_by_waiting(want, workers):
            for berth in berths:
                self._stakes.remove(berth)

    def _clear(self, want: Want, workers: int, most: int, ousting: Ousting, *, may_evict: bool) -> None:
        """Gives berths to at most so many of its jobs."""
        clearing = partial(Clearing, self._pool, self._promise, want, self._now, ousting, may_evict=may_evict)
        jobs = min(most, want.placeable)
        if want.shape.ranks:
            while jobs and (seats := clearing().for_ranks(workers)):
                self._berth(want, seats)
                jobs -= 1
        elif jobs:
            for worker, count in clearing().for_jobs(workers, jobs).items():
                self._berth(want, {worker: count})

    def _berth(self, want: Want, seats: Seats) -> None:
        berth = Berth(want, seats, sum(worker.bit for worker in seats), due_for(self._promise, self._now))
        self._stakes.add(berth)
        self._start(berth)

    def _start(self, berth: Berth) -> None:
        """As much of it as has room."""
        if berth.want.shape.ranks:
            self._start_ranks(berth)
            return
        want, ((worker, count),) = berth.want, berth.seats.items()
        if not (self._promise.has_started and (fitting := min(count, self._fitting(want, worker)))):
            return
        self._stakes.remove(berth)
        self._propose(want, worker, fitting)
        self._stakes.note_use(worker)
        if count > fitting:
            self._stakes.add(Berth(want, {worker: count - fitting}, berth.workers, berth.due))

    def _start_ranks(self, berth: Berth) -> None:
        want = berth.want
        found = Seating(self._pool, want, self._now).check(berth.seats)
        has_room = all(self._fitting(want, worker) >= ranks for worker, ranks in berth.seats.items())
        if isinstance(found, Apart):
            self._stakes.remove(berth)
        elif isinstance(found, Seated) and has_room and self._promise.has_started:
            self._stakes.remove(berth)
            self._proposer.seat(want, found.places, self._promise)
            for worker in berth.seats:
                self._stakes.note_use(worker)

    def _propose(self, want: Want, worker: Worker, jobs: int, each_ahead: float = 0.0) -> None:
        while jobs > 0 and want.placeable > 0:
            if (choice := self._proposer.choose(want, worker.bit)).want is not want:
                choice = Choice(want, worker.bit)
            jobs -= self._proposer.propose(want, choice, worker, jobs, each_ahead, promise=self._promise)

    def _hand_ahead(self) -> None:
        """Only where short jobs could take no CPUs but its own, and while no other of its jobs waits for those."""
        promise, fleet = self._promise, self._pool.fleet
        queued = [want for want in promise.wants if want.backlog.count]
        if len(queued) != 1 or not (want := queued[0]).bit & self._pool.queue.short:
            return
        cost = (want.backlog.expected_seconds or LOOKAHEAD) * want.need.cpus
        for worker in fleet.among(promise.workers & fleet.changed & self._workers_for(want)):
            stake = promise.stakes[worker.slot]
            if len(worker.stakes) == 1 and not (worker.idle.cpus or stake.kept.cpus) and self._has_own_lanes(worker):
                seconds = min(worker.spare_seconds, stake.used.cpus * LOOKAHEAD)
                share = math.ceil(want.placeable / len(promise.stakes))
                self._propose(want, worker, min(share, int(seconds / cost), MAX_JOBS_PER_ASSIGNMENT), cost)

    def _has_own_lanes(self, worker: Worker) -> bool:
        others = (load for load in worker.loads() if load.reservation != self._promise.reserved.id)
        return all(load.left is None or load.left > LOOKAHEAD for load in others)
