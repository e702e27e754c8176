"""Proposing before it is needed: short jobs before a CPU is free, and the next of a chain before it is queued."""

import math
from collections.abc import Callable

from idlegrid_model.limits import MAX_JOBS_PER_ASSIGNMENT
from idlegrid_model.timing import RECALL_AFTER
from idlegrid_scheduler import choices
from idlegrid_scheduler.affinity import Choice
from idlegrid_scheduler.gathering import likely_start
from idlegrid_scheduler.plans.steering import Steering
from idlegrid_scheduler.proposing import Proposer
from idlegrid_scheduler.resources import slots
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker


def hand_short_jobs(proposer: Proposer, workers: int, steering: Steering, serve_gangs: Callable[[Want], None]) -> None:
    """An MPI job that comes first on a worker has its turn here, since no CPU there might ever come free."""
    pool, queue, sharing = proposer.pool, proposer.pool.queue, workers.bit_count()
    for served, worker in enumerate(pool.fleet.among(workers)):
        wants = choices.suited_to(pool, worker) if worker.takes_jobs_ahead else 0
        while (wants := wants & queue.active) & queue.short:
            want = choices.next_ahead_on(pool, worker, wants)
            if want.shape.ranks:
                serve_gangs(want)
                wants &= ~want.bit if worker.takes_jobs_ahead else 0
                continue
            if want.backlog.is_short and _will_soon_fit(want, worker) and steering.allows_ahead(want, worker):
                _hand(proposer, want, worker, math.ceil(_alike(want) / (sharing - served)))
            # Less urgent jobs would keep this worker's CPUs from ever coming free for these.
            if len(want.holds) < want.placeable and want.need.gpus <= worker.free.gpus:
                break
            wants &= ~want.bit


def anticipate(proposer: Proposer, workers: int) -> None:
    """In a chain or a loop, one job brings on another like it. Proposing ahead spares that one a round trip."""
    pool = proposer.pool
    for worker in pool.fleet.among(workers):
        want = worker.last_served
        if want is None or want.party.rank is not None or want.shape.ranks or want.user.is_guest:
            continue
        if want.shape.reservation or pool.promises.serving(want.shape) or choices.suited_to(pool, worker):
            continue
        if pool.fleet.side.partners(worker.slot) & want.bit and slots(worker.room, want.need):
            proposer.anticipate(want, worker)
            worker.last_served = None


def _will_soon_fit(want: Want, worker: Worker) -> bool:
    """A job that is handed ahead and lacks memory would block all those behind it."""
    if not (want.need.memory or want.need.disk):
        return True
    return likely_start(worker.free._replace(cpus=want.need.cpus), worker.loads(), want.need, 0) <= RECALL_AFTER / 2


def _alike(want: Want) -> int:
    """How many jobs there are to share out, with those that affinity may put in the place of the want's own."""
    if not want.backlog.lots or want.lane is None:
        return want.placeable
    return sum(max(0, each.placeable) for each in want.lane.wants if each.backlog.lots)


def _hand(proposer: Proposer, want: Want, worker: Worker, share: int) -> None:
    share = min(share, MAX_JOBS_PER_ASSIGNMENT)
    while share > 0 and want.placeable > 0:
        choice = proposer.choose(want, worker.bit)
        if not choice.want.backlog.is_short:
            choice = Choice(want, worker.bit)
        cost = (choice.want.backlog.expected_seconds or 0) * want.need.cpus
        most = min(share, int(worker.spare_seconds / cost))
        if most <= 0 or choice.missing_on(worker) > worker.free.disk:
            return
        share -= proposer.propose(want, choice, worker, most, cost)
