"""What a reservation has to do with a job's waiting."""

import math

from idlegrid_model.states import Obstacle
from idlegrid_model.units import format_duration
from idlegrid_model.words import count, listing
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.reservations.promises import Promise
from idlegrid_scheduler.reservations.scarcity import workers_of
from idlegrid_scheduler.resources import cpus_of
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.why.verdicts import Verdict


def not_started(pool: Pool, want: Want, now: float) -> Verdict | None:
    id, promise = want.shape.reservation, pool.promises.named_by(want.shape)
    if promise is not None and now < promise.start:
        when = f"at {promise.reserved.start:%Y-%m-%d %H:%M:%S %Z}, in {format_duration(math.ceil(promise.start - now))}"
        return Verdict(Obstacle.RESERVATION, f"it waits for the reservation {id}, which starts {when}")
    if promise is None and want.is_early and want.backlog.count:
        return Verdict(Obstacle.RESERVATION, f"the scheduler has yet to hear when the reservation {id} starts")
    return None


def being_cleared(pool: Pool, want: Want) -> Verdict | None:
    for promise in pool.promises.serving(want.shape):
        if names := sorted({worker.name for berth in promise.berths if berth.want is want for worker in berth.seats}):
            room = f"room is being made for it on {listing(names)}, under the reservation {promise.reserved.id}"
            return Verdict(Obstacle.RESERVATION, room)
    return None


def no_help(pool: Pool, want: Want, now: float) -> str | None:
    """Why it waits its turn like any other job."""
    promise = next(iter(pool.promises.serving(want.shape)), None)
    if promise is None:
        id = want.shape.reservation
        return None if id is None else f"the reservation {id} has ended or been cancelled"
    reserved = promise.reserved
    if cpus_of(want.shape) > max(0, promise.left) and cpus_of(want.shape) <= reserved.cpus:
        return (
            f"other jobs have {promise.taken:,} of the {count(reserved.cpus, 'CPU')} of the reservation {reserved.id}"
        )
    return _misfit(pool, promise, want, now) or f"no job can be evicted to make room in the reservation {reserved.id}"


def doubts(pool: Pool, want: Want, now: float) -> list[str]:
    promise = pool.promises.named_by(want.shape)
    misfit = promise and _misfit(pool, promise, want, now)
    return [f"reservation: {misfit}, so from the start it waits its turn like any other job"] if misfit else []


def _misfit(pool: Pool, promise: Promise, want: Want, now: float) -> str | None:
    reserved = promise.reserved
    if cpus_of(want.shape) > reserved.cpus:
        return f"it needs {count(cpus_of(want.shape), 'CPU')}, and the reservation {reserved.id} has {reserved.cpus:,}"
    own, its = pool.queue.side.partners(want.slot), workers_of(pool, promise, now)
    return f"no worker of the reservation {reserved.id} can run it" if own and its and not own & its else None
