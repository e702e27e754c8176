"""The bookkeeping of a reservation's room: what its jobs use, what they await, and what is kept for the next."""

from functools import reduce

from idlegrid_classad.matching import members
from idlegrid_model.shapes import Resources
from idlegrid_model.timing import SHORT_GRACE
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Berth, Promise, Stake
from idlegrid_scheduler.resources import NOTHING, beyond, plus, times
from idlegrid_scheduler.workers import Worker

LINGER = 3.0
"""How long room is kept for a reservation's next job."""


class Stakes:
    """For one round."""

    def __init__(self, pool: Pool, promise: Promise, now: float) -> None:
        self._pool, self._promise, self._now = pool, promise, now

    def refresh(self, changed: int) -> None:
        promise = self._promise
        for slot in members(changed & promise.workers):
            if stake := promise.stakes.get(slot):
                if self._is_there(stake.worker):
                    self._restate(stake, stake.awaited)
                else:
                    if not self._pool.fleet.is_online(stake.worker):
                        promise.unseen[stake.worker.offer.of.session] = stake.used.cpus, self._now + SHORT_GRACE
                    self._give_up(stake)
        while promise.lingering and next(iter(promise.lingering.values())) <= self._now:
            del promise.lingering[stake := next(iter(promise.lingering))]
            stake.peak, stake.recent = _larger(stake.recent, stake.used), NOTHING
            self._restate(stake, stake.awaited)

    def note_use(self, worker: Worker) -> None:
        """After its jobs have been proposed there, or found there."""
        stake = self._stake_in(worker)
        used = self._used_on(worker)
        self._promise.unseen.pop(worker.offer.of.session, None)
        stake.peak, stake.recent = _larger(stake.peak, used), _larger(stake.recent, used)
        self._restate(stake, stake.awaited)

    def add(self, berth: Berth) -> None:
        self._promise.berths[berth] = None
        self._promise.first_due = min(self._promise.first_due, berth.due)
        self._pool.queue.count_proposed(berth.want, berth.jobs)
        for worker, count in berth.seats.items():
            stake = self._stake_in(worker)
            stake.berths[berth] = None
            self._restate(stake, plus(stake.awaited, times(berth.want.need, count)))

    def remove(self, berth: Berth) -> None:
        del self._promise.berths[berth]
        self._pool.queue.count_proposed(berth.want, -berth.jobs)
        for worker, count in berth.seats.items():
            stake = self._promise.stakes[worker.slot]
            del stake.berths[berth]
            self._restate(stake, beyond(stake.awaited, times(berth.want.need, count)))

    def shed(self) -> None:
        """What is kept for its next jobs counts toward its CPUs."""
        promise = self._promise
        excess = sum(stake.slack.cpus for stake in promise.lingering) - max(0, promise.left)
        for stake in list(promise.lingering) if excess > 0 else ():
            if cpus := min(excess, stake.slack.cpus):
                excess -= cpus
                stake.peak = stake.peak._replace(cpus=stake.peak.cpus - cpus) if cpus < stake.slack.cpus else stake.used
                stake.recent = NOTHING
                self._restate(stake, stake.awaited)

    def close(self) -> None:
        for berth in list(self._promise.berths):
            self.remove(berth)
        for stake in list(self._promise.stakes.values()):
            self._give_up(stake)

    def _is_there(self, worker: Worker) -> bool:
        """Jobs that stand still for a machine's owner are not what was promised."""
        return self._pool.fleet.is_online(worker) and not worker.offer.capacity.suspended

    def _used_on(self, worker: Worker) -> Resources:
        id = self._promise.reserved.id
        return reduce(plus, (load for load in worker.loads() if load.reservation == id), NOTHING)

    def _stake_in(self, worker: Worker) -> Stake:
        promise = self._promise
        if (stake := promise.stakes.get(worker.slot)) is None:
            stake = promise.stakes[worker.slot] = Stake(promise, worker)
            promise.workers |= worker.bit
            worker.stakes += (stake,)
        return stake

    def _give_up(self, stake: Stake) -> None:
        self._pool.evictions.overstayers.workers[stake.worker] = None
        for berth in list(stake.berths):
            self.remove(berth)
        if stake in stake.worker.stakes:
            self._forget(stake)

    def _restate(self, stake: Stake, awaited: Resources) -> None:
        promise, used = self._promise, self._used_on(stake.worker)
        promise.taken += used.cpus + awaited.cpus - stake.used.cpus - stake.awaited.cpus
        stake.used, stake.awaited = used, awaited
        if any(each.promise.ousts.get(promise.reserved.id, 0) & stake.worker.bit for each in stake.worker.stakes):
            stake.peak = stake.recent = NOTHING
        if stake.slack == NOTHING:
            promise.lingering.pop(stake, None)
        elif stake not in promise.lingering:
            promise.lingering[stake], stake.recent = self._now + LINGER, NOTHING
        if used == awaited == stake.peak == NOTHING:
            self._forget(stake)
        else:
            self._recount(stake.worker)

    def _forget(self, stake: Stake) -> None:
        promise, worker = self._promise, stake.worker
        promise.taken -= stake.used.cpus
        promise.workers ^= worker.bit
        promise.lingering.pop(stake, None)
        del promise.stakes[worker.slot]
        worker.stakes = tuple(each for each in worker.stakes if each is not stake)
        self._recount(worker)

    def _recount(self, worker: Worker) -> None:
        fleet, promises, bit = self._pool.fleet, self._pool.promises, worker.bit
        if fleet.is_online(worker):
            fleet.recount(worker)
            fleet.changed |= bit
        taken = sum(stake.used.cpus + stake.awaited.cpus for stake in worker.stakes)
        if bool(promises.taken_up & bit) != (taken >= worker.offer.ad.cpus):
            promises.taken_up ^= bit
        if bool(promises.with_idle_cpus & bit) != bool(worker.stakes and worker.idle.cpus):
            promises.with_idle_cpus ^= bit


def _larger(a: Resources, b: Resources) -> Resources:
    return plus(a, beyond(b, a))
