"""What a worker is doing, in the words and figures that users see."""

from idlegrid_model.hours import next_opening
from idlegrid_model.messages import Offer
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.workers import Worker


def state_of(fleet: Fleet, worker: Worker) -> WorkerState:
    if not fleet.connected & worker.bit:
        return WorkerState.OFFLINE
    if (restriction := fleet.restriction_on(worker)) and restriction.state:
        return restriction.state
    capacity = worker.offer.capacity
    if capacity.draining:
        return WorkerState.DRAINING
    if fleet.terms_for(worker).closed:
        return WorkerState.PAUSED
    if capacity.withheld is not None:
        return capacity.withheld.state
    return WorkerState.BUSY if capacity.running else WorkerState.IDLE


def obstacle_on(fleet: Fleet, worker: Worker) -> Obstacle:
    """Of a worker that may not be given jobs."""
    if state_of(fleet, worker) not in (WorkerState.OWNER, WorkerState.PAUSED):
        return Obstacle.UNAVAILABLE
    return Obstacle.HOURS if fleet.terms_for(worker).closed else Obstacle.OWNER


def restraint_on(fleet: Fleet, worker: Worker) -> str | None:
    """What an operator or its owner has done that keeps jobs from the worker."""
    if (restriction := fleet.restriction_on(worker)) is not None:
        return restriction.message
    if (group := fleet.group_of(worker.offer)) is None or not fleet.terms_for(worker).closed:
        withheld = worker.offer.capacity.withheld
        return withheld.message if withheld and state_of(fleet, worker) is withheld.state else None
    opening = next_opening(group.hours, group.time_zone, fleet.wall)
    then = f"; it opens on {opening:%A at %H:%M} ({group.time_zone})" if opening else ""
    return f"the group {worker.offer.ad.group} is outside its hours, {group.hours}{then}"


def busy_cpus(offer: Offer) -> int:
    """Not all that are not free: a worker that takes no jobs offers none."""
    capacity = offer.capacity
    if capacity.station is not None and capacity.station.busy_cpus:
        return min(offer.ad.cpus, capacity.station.busy_cpus)
    # A volunteer's tab tells no loads, and each of its jobs has one CPU.
    taken = sum(load.cpus for load in capacity.loads) if capacity.loads else capacity.running
    return 0 if capacity.suspended else min(offer.ad.cpus, taken)


def cpus_in_use(fleet: Fleet, worker: Worker) -> int:
    return busy_cpus(worker.offer) if fleet.connected & worker.bit else 0


def known_workers(fleet: Fleet) -> list[Worker]:
    names = {worker.name for worker in fleet.online.values()}
    return [*fleet.online.values(), *(worker for name, worker in fleet.offline.items() if name not in names)]
