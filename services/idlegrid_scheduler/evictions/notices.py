"""Telling workers whom to evict, and telling them again until it is done."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from idlegrid_model.protocol import Load, Vacate
from idlegrid_model.timing import LOOKAHEAD
from idlegrid_scheduler.evictions.victims import Losses, due_for
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Notice, Promise, Promises
from idlegrid_scheduler.resources import NOTHING, beyond, plus
from idlegrid_scheduler.workers import Worker

_REMIND_EVERY = 1.0
_FORGOTTEN_AFTER = 5.0

# A worker asks a job to end about two seconds before it must be gone, by when a short one should have ended by itself.
_TO_FINISH = 3.0


def give_notice(pool: Pool, changed: int, now: float) -> Iterator[tuple[Worker, Vacate]]:
    promises = pool.promises
    waiting = reduce(int.__or__, (each.workers for each in promises.open if each.berths), 0)
    told = {worker: None for worker in pool.fleet.among(waiting & changed) if _pick_victims(pool, worker, now)}
    if now >= promises.next_reminder:
        promises.next_reminder = math.inf
        _forget_stale(pool, now)
        told |= {worker: None for worker in promises.notices if worker.awaited != NOTHING}
    if (waiting or promises.notices or promises.doomed) and promises.next_reminder == math.inf:
        promises.next_reminder = now + _REMIND_EVERY
    for worker in told:
        if notice := promises.notices.get(worker):
            yield from ((worker, order) for order in _orders(notice, now))


def dismiss(promises: Promises, worker: Worker, loads: list[Load], due: float, now: float) -> list[Vacate]:
    """For jobs whose reservation is over. It is not repeated: if it is lost, they are chosen again."""
    notice = {load.key: (due, load.reservation or "") for load in loads}
    if notice:
        promises.notices.setdefault(worker, {}).update(notice)
        promises.next_reminder = min(promises.next_reminder, now + _REMIND_EVERY)
    return _orders(notice, now)


def _pick_victims(pool: Pool, worker: Worker, now: float) -> bool:
    """Whether there is something new to tell it. Claims are left out: its figures may include them already."""
    capacity = worker.offer.capacity
    free = reduce(beyond, capacity.loads, worker.size)._replace(disk=capacity.free_disk)
    stakes = sorted((each for each in worker.stakes if each.awaited != NOTHING), key=lambda each: each.promise.start)
    needed, has_news = NOTHING, False
    for stake in stakes:
        needed = plus(needed, stake.awaited)
        losses = Losses(pool.promises, stake.promise, now, stake.promise.ousts)
        lack = beyond(needed, beyond(free, worker.slack(but=stake.promise)))
        if victims := losses.victims(worker, capacity.loads, lack):
            has_news |= _note(pool.promises, worker, stake.promise, victims, now)
    return has_news


def _note(promises: Promises, worker: Worker, promise: Promise, victims: list[Load], now: float) -> bool:
    notice, due = promises.notices.setdefault(worker, {}), due_for(promise, now)
    dues = {load: max(due, now + _TO_FINISH) if _is_ending(load) else due for load in victims}
    news = [load for load in victims if dues[load] < notice.get(load.key, (math.inf,))[0]]
    notice |= {load.key: (dues[load], promise.reserved.id) for load in news}
    promises.doomed |= {(load.application, load.job): due for load in news if load.ranks}
    return bool(news)


def _is_ending(load: Load) -> bool:
    return load.left is not None and load.left < LOOKAHEAD and load.age < _TO_FINISH


def _forget_stale(pool: Pool, now: float) -> None:
    promises = pool.promises
    promises.doomed = {job: due for job, due in promises.doomed.items() if now < due + _FORGOTTEN_AFTER}
    for worker, notice in list(promises.notices.items()):
        keys = {load.key for load in worker.offer.capacity.loads} if pool.fleet.is_online(worker) else set()
        horizon = now - _FORGOTTEN_AFTER if worker.awaited == NOTHING else -math.inf
        promises.notices[worker] = {key: each for key, each in notice.items() if key in keys and each[0] > horizon}
        if not promises.notices[worker]:
            del promises.notices[worker]


def _orders(notice: Notice, now: float) -> list[Vacate]:
    alike: defaultdict[tuple[float, str], list[int]] = defaultdict(list)
    for key, (due, reservation) in notice.items():
        alike[max(0.0, due - now), reservation].append(key)
    return [Vacate(loads=keys, within=within, reservation=id) for (within, id), keys in alike.items()]
