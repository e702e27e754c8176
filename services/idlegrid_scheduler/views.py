"""Workers, users and groups as users see them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import asdict

from idlegrid_classad import Budget, BudgetSpentError, ClassAd, Special, parse
from idlegrid_model.errors import InvalidError
from idlegrid_model.figures import FleetSummary, WorkerCount
from idlegrid_model.hours import next_opening
from idlegrid_model.messages import Offer
from idlegrid_model.policies import GroupPolicy, GroupStatus, UserStatus
from idlegrid_model.protocol import Load
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_model.views import WorkersQuery, WorkerStatus
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.guests import is_guest
from idlegrid_scheduler.masters import master_of
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.workers import Worker

_CONSTRAINT_STEPS = 500_000


def list_workers(
    fleet: Fleet, query: WorkersQuery | None = None, flocks: Sequence[WorkerStatus] = ()
) -> list[WorkerStatus]:
    """Flocks come last. They have no ad to meet a constraint, and no group."""
    query = query or WorkersQuery()
    workers = [worker for worker in _known(fleet) if _is_wanted(fleet, worker, query)]
    if query.constraint is not None:
        workers = _meeting(fleet, query.constraint, workers)
    workers.sort(key=lambda worker: worker.name)
    if query.order == "busiest":
        workers.sort(key=lambda worker: -_cpus_in_use(fleet, worker))
    wanted: list[Worker | WorkerStatus] = [*workers, *(each for each in flocks if _is_wanted_flock(each, query))]
    listed = wanted[query.offset :][: query.limit]
    return [_status(fleet, each, brief=query.brief) if isinstance(each, Worker) else each for each in listed]


def summarise(fleet: Fleet) -> FleetSummary:
    states, online = {state: WorkerCount() for state in WorkerState}, WorkerCount()
    workers = _known(fleet)
    for worker in workers:
        state = state_of(fleet, worker)
        is_online = state is not WorkerState.OFFLINE
        for count in (states[state], online) if is_online else (states[state],):
            count.workers += 1
            count.cpus += worker.offer.ad.cpus
            count.busy_cpus += _cpus_in_use(fleet, worker)
            count.running += worker.offer.capacity.running if is_online else 0
    platforms = Counter(worker.offer.ad.platform for worker in workers)
    return FleetSummary(states=states, online=online, free_cpus=_free_cpus(fleet), platforms=platforms)


def list_users(pool: Pool, beyond_bridges: Iterable[Load] = ()) -> list[UserStatus]:
    loads = [*(load for worker in pool.fleet.online.values() for load in worker.offer.capacity.loads), *beyond_bridges]
    running, running_guests = (
        Counter(load.owner for load in loads),
        Counter(load.owner for load in filter(is_guest, loads)),
    )
    return [
        UserStatus(
            **asdict(user.policy),
            name=name,
            usage=user.usage,
            cpus=sum(each.cpus for each in (user, *user.sponsored.values())),
            running=running[name],
            running_guests=running_guests[name],
            queued=sum(want.backlog.count for each in (user, *user.sponsored.values()) for want in each.wants.values()),
        )
        for name, user in sorted(pool.queue.users.items())
    ]


def list_groups(fleet: Fleet) -> list[GroupStatus]:
    """With those that workers name but that nobody has set up, which is how a misspelt one is noticed."""
    sizes = Counter(worker.offer.ad.group for worker in fleet.online.values())
    groups = {name: GroupPolicy() for name in sizes if name is not None} | (fleet.rules.groups if fleet.rules else {})
    return [
        GroupStatus(**asdict(group), name=name, workers=sizes[name], open=not fleet.terms_of(name).closed)
        for name, group in sorted(groups.items())
    ]


def count_workers(pool: Pool) -> dict[str, int]:
    counts = Counter(state_of(pool.fleet, worker) for worker in pool.fleet.online.values())
    counts[WorkerState.OFFLINE] = len(pool.fleet.offline)
    return {state: counts[state] for state in WorkerState}


def count_cpus(pool: Pool) -> dict[str, int]:
    """Free CPUs count only on workers that may be given jobs."""
    fleet = pool.fleet
    return {
        "busy": sum(_busy_cpus(worker.offer) for worker in fleet.online.values()),
        "free": _free_cpus(fleet),
        "withheld": sum(
            max(0, worker.offer.ad.cpus - _busy_cpus(worker.offer))
            for worker in fleet.online.values()
            if worker.offer.capacity.withheld
        ),
    }


def _known(fleet: Fleet) -> list[Worker]:
    names = {worker.name for worker in fleet.online.values()}
    return [*fleet.online.values(), *(worker for name, worker in fleet.offline.items() if name not in names)]


def _is_wanted(fleet: Fleet, worker: Worker, query: WorkersQuery) -> bool:
    return (
        query.name in (None, worker.name)
        and query.group in (None, worker.offer.ad.group)
        and (query.master is None or (fleet.is_online(worker) and query.master == master_of(worker)))
        and (query.search is None or query.search.casefold() in worker.name.casefold())
        and (query.state is None or query.state is state_of(fleet, worker))
    )


def _is_wanted_flock(flock: WorkerStatus, query: WorkersQuery) -> bool:
    return (
        query.name in (None, flock.name)
        and query.group is query.constraint is query.master is None
        and (query.search or "").casefold() in flock.name.casefold()
        and query.state in (None, flock.state)
    )


def _free_cpus(fleet: Fleet) -> int:
    return sum(worker.offer.capacity.free_cpus for worker in fleet.among(fleet.usable))


def _cpus_in_use(fleet: Fleet, worker: Worker) -> int:
    return _busy_cpus(worker.offer) if fleet.connected & worker.bit else 0


def _busy_cpus(offer: Offer) -> int:
    """Not all that are not free: a worker that takes no jobs offers none."""
    capacity = offer.capacity
    if capacity.station is not None and capacity.station.busy_cpus:
        return min(offer.ad.cpus, capacity.station.busy_cpus)
    # A volunteer's tab tells no loads, and each of its jobs has one CPU.
    taken = sum(load.cpus for load in capacity.loads) if capacity.loads else capacity.running
    return 0 if capacity.suspended else min(offer.ad.cpus, taken)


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


def _meeting(fleet: Fleet, constraint: str, workers: list[Worker]) -> list[Worker]:
    expression, budget = parse(constraint), Budget(_CONSTRAINT_STEPS)
    try:
        return [worker for worker in workers if expression.holds(_listed_ad(fleet, worker), budget=budget)]
    except BudgetSpentError:
        raise InvalidError("the constraint takes too long to evaluate for every worker; make it simpler") from None


def _listed_ad(fleet: Fleet, worker: Worker) -> ClassAd:
    return ClassAd({"State": state_of(fleet, worker).value}) | worker.party.ad


def _attributes(classad: ClassAd) -> dict[str, object]:
    values = {name: classad.constant(name) for name in classad}
    return {
        name: str(classad[name]) if value is None else value
        for name, value in values.items()
        if not isinstance(value, Special)
    }


def _status(fleet: Fleet, worker: Worker, *, brief: bool) -> WorkerStatus:
    ad, state = worker.offer.ad, state_of(fleet, worker)
    return WorkerStatus(
        name=ad.name,
        state=state,
        platform=ad.platform,
        version=ad.version,
        last_seen=worker.last_seen,
        cpus=ad.cpus,
        memory=ad.memory,
        gpus=ad.gpus,
        group=ad.group,
        running=0 if state is WorkerState.OFFLINE else worker.offer.capacity.running,
        only_user=ad.only_user,
        busy_cpus=_cpus_in_use(fleet, worker),
        attributes={} if brief else _attributes(_listed_ad(fleet, worker)),
        message=restraint_on(fleet, worker),
        flag=fleet.flag_on(worker),
    )
