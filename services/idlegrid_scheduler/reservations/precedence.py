"""When a reservation's less urgent jobs must stand back, so that they cannot starve a large or an MPI job."""

from collections.abc import Collection
from functools import reduce

from idlegrid_model.protocol import Load
from idlegrid_scheduler.mpi.reach import Apart
from idlegrid_scheduler.mpi.seating import Seating
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Promise
from idlegrid_scheduler.resources import NOTHING, beyond, plus, slots, times
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker


def seniority(want: Want) -> tuple[int, int]:
    return -want.shape.priority, want.backlog.oldest_application


def gains_by_waiting(
    pool: Pool, promise: Promise, want: Want, juniors: Collection[Want], workers: int, now: float
) -> bool:
    """Whether one more of its jobs could have room, once probes are answered and the smaller ones are gone."""

    def fitting(worker: Worker) -> int:
        room = reduce(beyond, (each for each in worker.loads() if _stays(pool, promise, want, each)), worker.size)
        for berth in (each for stake in worker.stakes for each in stake.berths):
            if not (berth in promise.berths and berth.want in juniors):
                room = beyond(room, times(berth.want.need, berth.seats[worker]))
        return slots(room, want.need)

    seating, ranks = Seating(pool, want, now), want.shape.ranks
    if any(fitting(each) >= (ranks or 1) for each in pool.fleet.among(seating.large(workers) if ranks else workers)):
        return True
    networks = seating.networks(workers if ranks else 0)
    return any(not isinstance(seating.find(seating.by_merit(each, fitting), probe=False), Apart) for each in networks)


def _stays(pool: Pool, promise: Promise, want: Want, load: Load) -> bool:
    """Nobody need stand back for the room of a job that is as large, since that comes free all at once."""
    if load.reservation == promise.reserved.id:
        return slots(plus(NOTHING, load), want.need) > 0 and load.ranks >= want.shape.ranks
    return load.reservation in pool.promises.by_id or load.application == promise.reserved.application
