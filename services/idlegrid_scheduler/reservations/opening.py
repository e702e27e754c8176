"""Opens and closes reservations at their times, and sorts the wants among them."""

import math
from collections import defaultdict
from collections.abc import Iterator

from idlegrid_classad.matching import members
from idlegrid_model.timing import TICK
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.precedence import seniority
from idlegrid_scheduler.reservations.promises import NOTICE, Promise
from idlegrid_scheduler.reservations.scarcity import rivals_of
from idlegrid_scheduler.reservations.stakes import Stakes
from idlegrid_scheduler.wants import Want

# A new scheduler takes so long to hear of every worker, and so of the jobs that are in a reservation's room already.
_ROLL_CALL = 1.0


def review(pool: Pool, now: float) -> None:
    """Call before the table is settled."""
    promises = pool.promises
    if now < promises.next_review and not pool.queue.has_new_reserving:
        return
    pool.queue.has_new_reserving = False
    promises.cpus_of.clear()
    _follow_rules(pool, now)
    moments = [*_sort_wants(pool, now), *(now + TICK / 2 for _ in promises.open[:1])]
    for promise in promises.by_id.values():
        moments += (promise.start - NOTICE, promise.start, promise.end)
    promises.next_review = min((each for each in moments if each > now), default=math.inf)
    for promise in promises.open:
        promise.retries, promise.pressing, promise.laggards = {}, set(), 0
        promise.unseen = {session: each for session, each in promise.unseen.items() if now < each[1]}
    if last := max(promises.open, key=lambda each: each.end, default=None):
        # A want that is not asked for is forgotten, and would have to be matched again when it is needed.
        for each in (*promises.open, *rivals_of(pool, last)):
            pool.queue.want(each.shape, now)


def _follow_rules(pool: Pool, now: float) -> None:
    promises = pool.promises
    before, was_open = promises.by_id, set(promises.open)
    promises.by_id = {}
    for reserved in promises.told:
        if now < (end := promises.moment(reserved.end)):
            promise = promises.by_id[reserved.id] = before.get(reserved.id) or Promise(reserved)
            promise.reserved, promise.start, promise.end = reserved, promises.moment(reserved.start), end
    promises.note_past(before.keys() - promises.by_id.keys())
    promises.open = [each for each in promises.by_id.values() if now >= each.start - NOTICE]
    for promise in was_open.difference(promises.open):
        Stakes(pool, promise, now).close()
    for promise in promises.open:
        if promise not in was_open or promise.has_started != (now >= promise.start):
            pool.fleet.changed |= pool.fleet.connected
        if promise.start < promises.first_heard and promise not in was_open:
            promise.unseen[""] = promise.reserved.cpus, promises.first_heard + _ROLL_CALL
        promise.has_started = now >= promise.start


def _sort_wants(pool: Pool, now: float) -> Iterator[float]:
    """Yields the times until which they wait."""
    promises, queue = pool.promises, pool.queue
    wants: defaultdict[Promise, list[Want]] = defaultdict(list)
    for want in map(queue.wants.__getitem__, members(queue.reserving)):
        if want.backlog.count or want.proposed:
            for promise in promises.serving(want.shape):
                wants[promise].append(want)
            if (id := want.shape.reservation) is not None:
                yield (until := promises.awaited_until(id, now))
                queue.set_early(want, now < until)
    for promise in promises.open:
        promise.wants = sorted(wants[promise], key=seniority)
