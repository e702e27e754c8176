"""Telling workers whom to evict, and telling them again until it is done."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from idlegrid_model.protocol import Load, Vacate
from idlegrid_model.timing import LOOKAHEAD
from idlegrid_scheduler.evictions.records import Evictions, LoadsByWorker, Notice
from idlegrid_scheduler.evictions.victims import Losses, due_for
from idlegrid_scheduler.outgoing import Addressed
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import NOTICE, Promise
from idlegrid_scheduler.resources import NOTHING, beyond, plus
from idlegrid_scheduler.workers import Worker

_REMIND_EVERY = 1.0
_FORGOTTEN_AFTER = 5.0

# A worker asks a job to end about two seconds before it must be gone, by when a short one should have ended by itself.
_TO_FINISH = 3.0


def give_notice(pool: Pool, changed: int, now: float) -> Iterator[Addressed]:
    evictions = pool.evictions
    waiting = reduce(int.__or__, (each.workers for each in pool.promises.open if each.berths), 0)
    told = {worker: None for worker in pool.fleet.among(waiting & changed) if _pick_victims(pool, worker, now)}
    if now >= evictions.next_reminder:
        evictions.next_reminder = math.inf
        _forget_stale(pool, now)
        told |= {worker: None for worker in evictions.notices if worker.awaited != NOTHING}
    if (waiting or evictions.notices or evictions.doomed) and evictions.next_reminder == math.inf:
        evictions.next_reminder = now + _REMIND_EVERY
    for worker in told:
        if notice := evictions.notices.get(worker):
            yield from _orders(worker, notice, now)


def dismiss(evictions: Evictions, going: LoadsByWorker, now: float) -> Iterator[Addressed]:
    """For jobs that have no right to their room. It is not repeated: if it is lost, they are chosen again."""
    for worker, loads in going.items():
        if notice := {load.key: (now + NOTICE, load.reservation or "") for load in loads}:
            evictions.notices.setdefault(worker, {}).update(notice)
            evictions.next_reminder = min(evictions.next_reminder, now + _REMIND_EVERY)
            yield from _orders(worker, notice, now)


def _pick_victims(pool: Pool, worker: Worker, now: float) -> bool:
    """Whether there is something new to tell it. Claims are left out: its figures may include them already."""
    capacity = worker.offer.capacity
    free = reduce(beyond, capacity.loads, worker.size)._replace(disk=capacity.free_disk)
    stakes = sorted((each for each in worker.stakes if each.awaited != NOTHING), key=lambda each: each.promise.start)
    needed, has_news = NOTHING, False
    for stake in stakes:
        needed = plus(needed, stake.awaited)
        losses = Losses(pool, stake.promise, now, stake.promise.ousts)
        lack = beyond(needed, beyond(free, worker.slack(but=stake.promise)))
        if victims := losses.victims(worker, capacity.loads, lack):
            has_news |= _note(pool.evictions, worker, stake.promise, victims, now)
    return has_news


def _note(evictions: Evictions, worker: Worker, promise: Promise, victims: list[Load], now: float) -> bool:
    notice, due = evictions.notices.setdefault(worker, {}), due_for(promise, now)
    dues = {load: max(due, now + _TO_FINISH) if _is_ending(load) else due for load in victims}
    news = [load for load in victims if dues[load] < notice.get(load.key, (math.inf,))[0]]
    notice |= {load.key: (dues[load], promise.reserved.id) for load in news}
    evictions.doomed |= {(load.application, load.job): due for load in news if load.ranks}
    return bool(news)


def _is_ending(load: Load) -> bool:
    return load.left is not None and load.left < LOOKAHEAD and load.age < _TO_FINISH


def _forget_stale(pool: Pool, now: float) -> None:
    evictions = pool.evictions
    evictions.doomed = {job: due for job, due in evictions.doomed.items() if now < due + _FORGOTTEN_AFTER}
    for worker, notice in list(evictions.notices.items()):
        keys = {load.key for load in worker.offer.capacity.loads} if pool.fleet.is_online(worker) else set()
        horizon = now - _FORGOTTEN_AFTER if worker.awaited == NOTHING else -math.inf
        evictions.notices[worker] = {key: each for key, each in notice.items() if key in keys and each[0] > horizon}
        if not evictions.notices[worker]:
            del evictions.notices[worker]


def _orders(worker: Worker, notice: Notice, now: float) -> Iterator[Addressed]:
    alike: defaultdict[tuple[float, str], list[int]] = defaultdict(list)
    for key, (due, reservation) in notice.items():
        alike[max(0.0, due - now), reservation].append(key)
    for (within, id), keys in alike.items():
        yield worker.offer.of, Vacate(loads=keys, within=within, reservation=id)
