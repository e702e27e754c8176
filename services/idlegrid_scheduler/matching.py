"""One round of matchmaking: fill the free CPUs, lend out what is held, and then hand short jobs ahead."""

from collections import defaultdict
from functools import partial

from idlegrid_model.messages import Outgoing
from idlegrid_scheduler import ahead, choices
from idlegrid_scheduler.affinity import Choice
from idlegrid_scheduler.evictions import reclaiming
from idlegrid_scheduler.holding import Holding
from idlegrid_scheduler.outgoing import to_gateways
from idlegrid_scheduler.plans.steering import Steering
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.proposing import Proposer
from idlegrid_scheduler.reservations import honouring, opening
from idlegrid_scheduler.resource_index import lowest
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

# Asking so many workers what they could take costs about as much as finding that one want has no worker left.
_WORKERS_PER_WANT = 5

# With so many workers to choose from for each user, shares are fair enough if a turn fills a whole worker.
_PLENTY = 4


def schedule(pool: Pool, now: float) -> list[Outgoing]:
    """Reservations' jobs go first, then all others by fair share, and last room is reclaimed for what is left."""
    pool.expire_claims(now)
    opening.review(pool, now)
    pool.settle(now)
    proposer = Proposer(pool, now)
    holding = Holding(proposer)
    orders = honouring.honour(proposer, has_news=holding.gangs.take_news())
    _match(proposer, holding)
    orders += reclaiming.reclaim(pool, now) + pool.fleet.take_terms() + pool.reach.take_orders(now)
    waits = [wait.until for wait in pool.waits.values()]
    pool.alarm = min(honouring.next_alarm(pool), reclaiming.next_look(pool), pool.reach.next_news(), *waits)
    return proposer.messages() + to_gateways(orders)


def _match(proposer: Proposer, holding: Holding) -> None:
    pool = proposer.pool
    holding.trim()
    # A wait ends with the time, or when another job would use the room, and neither changes the want itself.
    while pool.waits:
        pool.queue.changed |= pool.waits.popitem()[0].bit
    while pool.fleet.changed or pool.queue.changed:
        _Pass(proposer, holding).run()
        holding.trim()


class _Pass:
    """Only pairs in which the want is fresh or the worker has changed are looked at."""

    def __init__(self, proposer: Proposer, holding: Holding) -> None:
        self._proposer = proposer
        self._holding = holding
        self._pool = proposer.pool
        self._steering = Steering(proposer.pool, proposer.now)
        self._queue, self._fleet = self._pool.queue, self._pool.fleet
        self._fresh, self._changed = self._queue.changed & self._queue.active, self._fleet.changed
        self._exhausted = 0
        """The wants that no worker is left for."""

        self._reachable = -1
        """The wants that the changed workers had a use for, when they were last asked."""

        self._served_in_vain = 0
        self._misfits: defaultdict[Want, int] = defaultdict(int)
        self._unholdable: defaultdict[Want, int] = defaultdict(int)
        self._declined: defaultdict[Worker, int] = defaultdict(int)
        """The wants that the worker prefers, but that it can do nothing for."""

        self._openers: dict[Worker, Want] = {}
        """What was last started on each worker that was empty."""

    def run(self) -> None:
        queue, fleet = self._queue, self._fleet
        self._holding.review(self._fresh, self._changed)
        self._changed |= fleet.changed
        queue.changed = fleet.changed = 0
        for gang in self._holding.gangs.might_move(self._fresh, self._changed) if self._pool.gathering else ():
            while gang.holds and self._serve_gang(gang):
                pass
        while fleet.with_cpus and (want := queue.order.first(contenders := self._contenders())):
            self._serve(want, alone=contenders == want.bit)
        self._holding.backfill(self._fresh, self._changed)
        if queue.active & queue.short:
            workers = fleet.with_spare_seconds & (fleet.known if self._fresh & queue.short else self._changed)
            ahead.hand_short_jobs(self._proposer, workers, self._steering, self._serve_all_gangs)
        ahead.anticipate(self._proposer, self._changed & fleet.with_cpus)

    def _contenders(self) -> int:
        wants = self._queue.active & ~self._exhausted
        changed = self._changed & self._fleet.with_cpus
        if wants and self._served_in_vain >= changed.bit_count() // _WORKERS_PER_WANT:
            self._reachable, self._served_in_vain = self._fresh, 0
            for worker in self._fleet.among(changed):
                self._reachable |= self._takers(worker)
        return wants & self._reachable

    def _takers(self, worker: Worker) -> int:
        """The wants that might start on the worker, or hold it."""
        wants = choices.suited_to(self._pool, worker)
        holders = self._holding.possible_holders(worker, wants) | wants & self._queue.gangs
        return holders if holders == wants else holders | self._queue.needs.at_most(worker.room, wants)

    def _exhaust(self, want: Want) -> None:
        self._exhausted |= want.bit
        self._served_in_vain += 1

    def _serve(self, want: Want, *, alone: bool) -> None:
        """Starts some of its jobs, holds a worker for it, or finds that neither can be done."""
        workers = self._queue.side.partners(want.slot) & self._fleet.with_cpus
        if not want.bit & self._fresh:
            workers &= self._changed
        if want.shape.ranks:
            if not (workers and self._serve_gang(want)):
                self._exhaust(want)
        elif not (want.backlog.steps and self._follow_plan(want)):
            self._start_or_hold(want, workers, alone=alone)

    def _start_or_hold(self, want: Want, workers: int, *, alone: bool) -> None:
        plenty = workers.bit_count() >= _PLENTY * len(self._queue.order)
        if choice := self._fitting(want, workers):
            worker = self._fleet.by_slot[lowest(choice.workers)]
            if not self._serve_favourite(worker, want, fill=plenty):
                fill = alone or plenty
                self._proposer.propose(want, choice, worker, choice.slots_in(worker.room, worker) if fill else 1)
                if not worker.offer.capacity.loads:
                    self._openers[worker] = want
        elif (held := self._holding.candidate_for(want, workers & ~self._unholdable[want])) is None:
            self._exhaust(want)
        elif not (self._fill_before_holding(held, want) or self._serve_favourite(held, want, fill=plenty)):
            self._unholdable[want] |= held.bit
            if not self._holding.hold(want, held):
                self._exhaust(want)

    def _serve_gang(self, want: Want) -> bool:
        return self._holding.gangs.serve(want, partial(self._serve_favourite, want=want, fill=False))

    def _serve_all_gangs(self, want: Want) -> None:
        while want.bit & self._queue.active & ~self._exhausted:
            if not self._serve_gang(want):
                self._exhaust(want)

    def _follow_plan(self, want: Want) -> bool:
        """False if no plan has anything to say, as when the job fits nowhere."""
        if (pick := self._steering.pick(want)) is None:
            if is_waiting := want in self._pool.waits:
                self._exhaust(want)
            return is_waiting
        if not self._serve_favourite(pick.worker, pick.want, fill=False):
            self._proposer.propose_step(want, pick.want, pick.step, pick.worker)
            self._steering.note(pick)
        return True

    def _fitting(self, want: Want, workers: int) -> Choice | None:
        """The workers with room that the want ranks highest, and of those, the ones nearest to its files."""
        if workers.bit_count() > 1:
            workers = self._fleet.rooms.at_least(want.need, workers)
        if want in self._misfits:
            workers &= ~self._misfits[want]
        while workers:
            choice = self._proposer.choose(want, self._queue.side.best(want.slot, workers))
            worker = self._fleet.by_slot[lowest(choice.workers)]
            if choice.slots_in(worker.room, worker):
                return choice
            self._misfits[want] |= worker.bit
            workers ^= worker.bit
        return None

    def _fill_before_holding(self, worker: Worker, want: Want) -> bool:
        """Or else one small job would have the worker to itself. Like jobs that start together end about together."""
        opener = self._openers.pop(worker, None)
        if opener is None or opener is want or not opener.bit & self._queue.active:
            return False
        return self._proposer.start(opener, worker, worker.room, fill=True)

    def _serve_favourite(self, worker: Worker, want: Want, *, fill: bool) -> bool:
        """If the worker would rather have other jobs than this want's, it goes to those."""
        if worker.party.rank is None:
            return False
        rivals = self._takers(worker) & ~(self._exhausted | self._declined[worker])
        preferred = choices.preferred_by(self._pool, worker, rivals | want.bit)
        if preferred & want.bit or (favourite := self._queue.order.first(preferred)) is None:
            return False
        if favourite.shape.ranks:
            if not self._holding.gangs.serve(favourite):
                self._exhaust(favourite)
        elif not self._proposer.start(favourite, worker, worker.room, fill=fill):
            self._declined[worker] |= favourite.bit
            if self._holding.possible_holders(worker, favourite.bit):
                self._holding.hold(favourite, worker)
        return True
