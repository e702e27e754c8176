"""Whose turn it is on a worker. The rounds and `why` both ask here."""

from collections.abc import Iterator
from itertools import islice

from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

_USERS_COMPARED = 8
_WORKERS_COMPARED = 64


def preferred_by(pool: Pool, worker: Worker, wants: int) -> int:
    """A worker's Rank, and its group's preference, come before fair share. They put no guest before the grid's own."""
    if not wants or worker.party.rank is None:
        return wants
    return pool.fleet.side.best(worker.slot, wants & ~pool.queue.flocked or wants)


def next_on(pool: Pool, worker: Worker, wants: int) -> Want | None:
    return pool.queue.order.first(preferred_by(pool, worker, wants))


def next_ahead_on(pool: Pool, worker: Worker, wants: int) -> Want:
    """Whose short jobs happen to be on this worker says little of shares, so users that close together go by turns."""
    order, wants = pool.queue.order, preferred_by(pool, worker, wants)
    first = order.first(wants)
    assert first is not None
    wants &= -1 if first.user.is_guest else ~pool.queue.flocked
    close, level = [first], first.user.cpus * first.user.cost
    while close[-1].backlog.is_short and len(close) < _USERS_COMPARED:
        rival = order.first(wants := wants & ~close[-1].user.bits)
        if not (rival and rival.backlog.is_short) or (rival.user.cpus - worker.offer.ad.cpus) * rival.user.cost > level:
            break
        close.append(rival)
    return min(close, key=lambda want: want.user.turn)


def by_rank(pool: Pool, want: Want, workers: int) -> Iterator[list[Worker]]:
    """The highest first, in batches that the want ranks equally."""
    while workers:
        workers ^= (best := pool.queue.side.best(want.slot, workers))
        unread = pool.fleet.among(best)
        while batch := list(islice(unread, _WORKERS_COMPARED)):
            yield batch


def suited_to(pool: Pool, worker: Worker) -> int:
    return pool.fleet.side.partners(worker.slot) & pool.queue.active


def not_waiting_for_a_gpu(pool: Pool, worker: Worker, wants: int) -> int:
    """A job takes no place in line at a worker whose GPUs are all in use."""
    return wants if worker.free.gpus or not worker.offer.ad.gpus else pool.queue.needs.gpus.at_most(0, wants)
