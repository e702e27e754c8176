"""Which recruits the root calls back, for jobs that cannot go down to their master and have no other worker."""

from collections.abc import Iterator
from itertools import islice

from idlegrid_scheduler.bridges.borders import kept_from, kept_from_master
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.masters import station_of
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker


def called_back(pool: Pool, below: dict[str, int], masters: int) -> int:
    """`below` has the workers of each tree, by its topmost master. `masters` cannot leave theirs."""
    fleet, genuine, called = pool.fleet, pool.bridges.genuine(), 0
    trees = [(genuine[name], workers) for name, workers in below.items() if name in genuine]
    able = fleet.usable | sum(worker.bit for worker in fleet.among(sum(below.values())) if _is_willing(worker))
    for want in _waiting(pool) if trees else ():
        barred = sum(workers for bridge, workers in trees if kept_from(pool, want, bridge))
        partners = pool.queue.side.partners(want.slot) & able if barred else 0
        if partners and not _are_enough(fleet, want, partners & ~barred):
            called |= _recruits_for(fleet, want, partners & ~masters, barred)
    return called


def needed_masters(pool: Pool, want: Want) -> list[str]:
    """Those without which its jobs cannot run, and to which they cannot go. No master is ever called back."""
    fleet = pool.fleet
    if fleet.rules is None or not fleet.rules.promoted or want.shape.spare:
        return []
    partners = pool.queue.side.partners(want.slot) & fleet.connected
    away = (each for each in fleet.among(partners & ~fleet.usable) if station_of(each).away)
    masters = [
        each for each in away if each.name in fleet.rules.promoted and kept_from_master(pool, want, each.offer.ad)
    ]
    others = partners & ~sum(each.bit for each in masters)
    is_stuck = _are_enough(fleet, want, partners) and not _are_enough(fleet, want, others)
    return sorted(each.name for each in masters) if is_stuck else []


def _waiting(pool: Pool) -> Iterator[Want]:
    """A reservation has its workers already, and a spare attempt can be done without."""
    queue = pool.queue
    wants = (want for want in queue.wants.values() if want.bit & queue.active)
    return (want for want in wants if not (want.shape.spare or want.shape.reservation))


def _is_willing(worker: Worker) -> bool:
    return worker.offer.capacity.withheld is None


def _recruits_for(fleet: Fleet, want: Want, partners: int, recruits: int) -> int:
    """Always the first ones, so that those which have come back are not sent away for others."""
    if not _are_enough(fleet, want, partners):
        return 0
    wanted = want.placeable * max(1, want.shape.ranks)
    return sum(worker.bit for worker in islice(fleet.among(partners & recruits), max(0, wanted)))


def _are_enough(fleet: Fleet, want: Want, workers: int) -> bool:
    if not want.shape.ranks:
        return bool(workers)
    return sum(worker.offer.ad.cpus // want.need.cpus for worker in fleet.among(workers)) >= want.shape.ranks
