"""Evicting guests: for the grid's own jobs that have waited, and when the policy no longer takes them."""

import math

from idlegrid_model.protocol import Load, Vacate
from idlegrid_scheduler.evictions.fair_share import FairEvictions, LoadsByWorker
from idlegrid_scheduler.evictions.notices import dismiss
from idlegrid_scheduler.evictions.overstaying import LOOK_EVERY, WORKERS_A_SECOND
from idlegrid_scheduler.hosting.admission import is_guest, may_stay
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import NOTICE
from idlegrid_scheduler.workers import Worker


def next_look(pool: Pool) -> float:
    return pool.guest_hosts.next_look if pool.guest_hosts.workers else math.inf


def evict_guests(pool: Pool, now: float) -> list[tuple[Worker, Vacate]]:
    """Call after the round, when whatever is still queued has no room."""
    guest_hosts, queue = pool.guest_hosts, pool.queue
    found = {worker: loads for worker in guest_hosts.workers if (loads := _guests_on(pool, worker))}
    guest_hosts.workers = dict.fromkeys(found)
    guest_hosts.next_look = now + max(LOOK_EVERY, len(found) / WORKERS_A_SECOND)
    overdue = guest_hosts.note_waiting(queue.active & ~queue.flocked if found else 0, now)
    going = _unwelcome(pool, found) or _in_the_way(pool, found, overdue, now)
    return [
        (worker, order)
        for worker, loads in going.items()
        for order in dismiss(pool.promises, worker, loads, now + NOTICE, now)
    ]


def _guests_on(pool: Pool, worker: Worker) -> list[Load]:
    return list(filter(is_guest, worker.offer.capacity.loads)) if pool.fleet.is_online(worker) else []


def _unwelcome(pool: Pool, found: LoadsByWorker) -> LoadsByWorker:
    def must_go(worker: Worker, load: Load) -> bool:
        policy = pool.queue.user(load.owner).policy.guests
        return not (load.guest is None or may_stay(load.guest, policy, worker.offer.ad) or _is_told(pool, worker, load))

    return {
        worker: going for worker, loads in found.items() if (going := [each for each in loads if must_go(worker, each)])
    }


def _in_the_way(pool: Pool, found: LoadsByWorker, overdue: int, now: float) -> LoadsByWorker:
    """Earlier notices run out before more is asked."""
    if not overdue or any(_is_told(pool, worker, load) for worker, loads in found.items() for load in loads):
        return {}
    usable = {worker: loads for worker, loads in found.items() if pool.fleet.usable & worker.bit}
    return FairEvictions(pool, usable, now, overdue).victims()


def _is_told(pool: Pool, worker: Worker, load: Load) -> bool:
    return load.key in pool.promises.notices.get(worker, ())
