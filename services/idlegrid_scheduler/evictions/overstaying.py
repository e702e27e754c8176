"""Jobs that outlast their reservation, or their mount's client, give up their room as far as fair share says."""

import math

from idlegrid_model.protocol import Load, Vacate
from idlegrid_model.timing import TICK
from idlegrid_scheduler.evictions.fair_share import FairEvictions
from idlegrid_scheduler.evictions.notices import dismiss
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import NOTICE
from idlegrid_scheduler.workers import Worker

LOOK_EVERY = 1.0
WORKERS_A_SECOND = 2000


def next_look(pool: Pool) -> float:
    """A new scheduler first hears of every worker, or it would misjudge the shares."""
    promises = pool.promises
    return max(promises.next_look_at_hosts, promises.first_heard + TICK) if promises.former_hosts else math.inf


def reclaim(pool: Pool, now: float) -> list[tuple[Worker, Vacate]]:
    """Call after the round, when whatever is still queued has no room. Earlier notices run out before more is asked."""
    promises = pool.promises
    promises.former_hosts = {
        worker: None
        for worker in promises.former_hosts
        if pool.fleet.is_online(worker) and any(load.reservation or load.stranded for load in worker.loads())
    }
    promises.next_look_at_hosts = now + max(LOOK_EVERY, len(promises.former_hosts) / WORKERS_A_SECOND)
    found = {worker: loads for worker in promises.former_hosts if (loads := _overstayers_on(pool, worker))}
    if any(load.key in promises.notices.get(worker, ()) for worker, loads in found.items() for load in loads):
        return []
    return [
        (worker, order)
        for worker, loads in FairEvictions(pool, found, now).victims().items()
        for order in dismiss(promises, worker, loads, now + NOTICE, now)
    ]


def _overstayers_on(pool: Pool, worker: Worker) -> list[Load]:
    loads = worker.offer.capacity.loads if pool.fleet.usable & worker.bit else ()
    return [
        load for load in loads if (load.reservation or load.stranded) and load.reservation not in pool.promises.by_id
    ]
