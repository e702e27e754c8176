"""Whose turn it is on a worker. The rounds and `why` both ask here."""

from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker


def preferred_by(pool: Pool, worker: Worker, wants: int) -> int:
    """A worker's Rank, and its group's preference, come before fair share."""
    return pool.fleet.side.best(worker.slot, wants) if wants and worker.party.rank is not None else wants


def next_on(pool: Pool, worker: Worker, wants: int) -> Want | None:
    return pool.queue.order.first(preferred_by(pool, worker, wants))


def suited_to(pool: Pool, worker: Worker) -> int:
    return pool.fleet.side.partners(worker.slot) & pool.queue.active


def not_waiting_for_a_gpu(pool: Pool, worker: Worker, wants: int) -> int:
    """A job takes no place in line at a worker whose GPUs are all in use."""
    return wants if worker.free.gpus or not worker.offer.ad.gpus else pool.queue.needs.gpus.at_most(0, wants)
