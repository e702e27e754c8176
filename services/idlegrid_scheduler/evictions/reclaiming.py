"""After a round, when whatever is still queued has no room: takes room back from jobs that have no right to it.

Those are guests, and jobs that have outlasted their reservation or their mount's client. Earlier notices run out before
more room is asked for.
"""

import math

from idlegrid_model.protocol import Load
from idlegrid_model.timing import TICK
from idlegrid_scheduler.evictions.fair_share import FairEvictions
from idlegrid_scheduler.evictions.notices import dismiss
from idlegrid_scheduler.evictions.records import LoadsByWorker
from idlegrid_scheduler.hosting.admission import is_guest, may_stay
from idlegrid_scheduler.outgoing import Addressed
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.workers import Worker


def reclaim(pool: Pool, now: float) -> list[Addressed]:
    orders: list[Addressed] = []
    if now >= _next_look_at_guests(pool):
        orders += dismiss(pool.evictions, _guests_to_go(pool, now), now)
    if now >= _next_look_at_overstayers(pool):
        orders += dismiss(pool.evictions, _overstayers_to_go(pool, now), now)
    return orders


def next_look(pool: Pool) -> float:
    return min(_next_look_at_guests(pool), _next_look_at_overstayers(pool))


def _next_look_at_guests(pool: Pool) -> float:
    watch = pool.evictions.guests
    return watch.next_look if watch.workers else math.inf


def _next_look_at_overstayers(pool: Pool) -> float:
    """A new scheduler first hears of every worker, or it would misjudge the shares."""
    watch = pool.evictions.overstayers
    return max(watch.next_look, pool.promises.first_heard + TICK) if watch.workers else math.inf


def _guests_to_go(pool: Pool, now: float) -> LoadsByWorker:
    """Those that the policy no longer takes, or else those in the way of the grid's own jobs that have waited."""
    evictions, queue = pool.evictions, pool.queue
    online = filter(pool.fleet.is_online, evictions.guests.workers)
    found = {worker: loads for worker in online if (loads := list(filter(is_guest, worker.offer.capacity.loads)))}
    evictions.guests.keep_only(list(found), now)
    overdue = evictions.note_waiting(queue.active & ~queue.flocked if found else 0, now)
    if unwelcome := {worker: going for worker, loads in found.items() if (going := _unwelcome(pool, worker, loads))}:
        return unwelcome
    if not overdue or evictions.has_told_any(found):
        return {}
    usable = {worker: loads for worker, loads in found.items() if pool.fleet.usable & worker.bit}
    return FairEvictions(pool, usable, now, overdue).victims()


def _unwelcome(pool: Pool, worker: Worker, guests: list[Load]) -> list[Load]:
    def is_welcome(load: Load) -> bool:
        return load.guest is None or may_stay(load.guest, pool.queue.user(load.owner).policy.guests, worker.offer.ad)

    return [load for load in guests if not (is_welcome(load) or pool.evictions.has_told(worker, load))]


def _overstayers_to_go(pool: Pool, now: float) -> LoadsByWorker:
    watch = pool.evictions.overstayers
    online = filter(pool.fleet.is_online, watch.workers)
    watch.keep_only([each for each in online if any(load.reservation or load.stranded for load in each.loads())], now)
    found = {worker: loads for worker in watch.workers if (loads := _overstayers_on(pool, worker))}
    return {} if pool.evictions.has_told_any(found) else FairEvictions(pool, found, now).victims()


def _overstayers_on(pool: Pool, worker: Worker) -> list[Load]:
    loads = worker.offer.capacity.loads if pool.fleet.usable & worker.bit else ()
    return [
        load for load in loads if (load.reservation or load.stranded) and load.reservation not in pool.promises.by_id
    ]
