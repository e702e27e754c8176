"""Figures for the whole fleet, and for each user and group."""

from collections import Counter

from msgspec.structs import asdict

from idlegrid_model.figures import FleetSummary, WorkerCount
from idlegrid_model.policies import GroupPolicy, GroupStatus, UserStatus
from idlegrid_model.states import WorkerState
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.hosting.admission import is_guest
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.views.states import busy_cpus, cpus_in_use, known_workers, state_of


def summarise(fleet: Fleet) -> FleetSummary:
    states, online = {state: WorkerCount() for state in WorkerState}, WorkerCount()
    workers = known_workers(fleet)
    for worker in workers:
        state = state_of(fleet, worker)
        is_online = state is not WorkerState.OFFLINE
        for count in (states[state], online) if is_online else (states[state],):
            count.workers += 1
            count.cpus += worker.offer.ad.cpus
            count.busy_cpus += cpus_in_use(fleet, worker)
            count.running += worker.offer.capacity.running if is_online else 0
    platforms = Counter(worker.offer.ad.platform for worker in workers)
    return FleetSummary(states=states, online=online, free_cpus=_free_cpus(fleet), platforms=platforms)


def list_users(pool: Pool) -> list[UserStatus]:
    loads = [
        *(load for worker in pool.fleet.online.values() for load in worker.offer.capacity.loads),
        *pool.bridges.loads(),
    ]
    running = Counter(load.owner for load in loads)
    running_guests = Counter(load.owner for load in filter(is_guest, loads))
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
        if name not in pool.queue.removed or user.usage or user.cpus or user.wants or user.sponsored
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
        "busy": sum(busy_cpus(worker.offer) for worker in fleet.online.values()),
        "free": _free_cpus(fleet),
        "withheld": sum(
            max(0, worker.offer.ad.cpus - busy_cpus(worker.offer))
            for worker in fleet.online.values()
            if worker.offer.capacity.withheld
        ),
    }


def _free_cpus(fleet: Fleet) -> int:
    return sum(worker.offer.capacity.free_cpus for worker in fleet.among(fleet.usable))
