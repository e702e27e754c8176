"""The tree of masters, as users see it."""

from collections import Counter

from idlegrid_model.promotions import Promotion, PromotionStatus, Reign
from idlegrid_model.timing import SILENCE
from idlegrid_model.views import WorkerStatus
from idlegrid_model.words import count
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.promotion.masters import master_of, station_of
from idlegrid_scheduler.promotion.placing import Miss
from idlegrid_scheduler.promotion.tree import Tree
from idlegrid_scheduler.workers import Worker


def with_tree(statuses: list[WorkerStatus], fleet: Fleet, tree: Tree) -> list[WorkerStatus]:
    """Fills in their places."""
    promoted = fleet.rules.promoted if fleet.rules else {}
    online = fleet.online.values() if promoted or fleet.has_stations else ()
    workers = {worker.name: worker for worker in online}
    masters = {name: master for name, worker in workers.items() if (master := master_of(worker))}
    recruits = Counter(masters.values())
    for status in statuses:
        status.master, worker = masters.get(status.name), workers.get(status.name)
        if (promotion := promoted.get(status.name)) is not None:
            status.promotion = _status(promotion, worker, recruits[status.name], tree)
        elif (worker := worker or _just_gone(fleet, status.name)) and (reign := station_of(worker).reign):
            status.promotion = PromotionStatus(
                state="ending", by=reign.by, since=reign.since, recruits=recruits[status.name], jobs=reign.jobs
            )
    return statuses


def _just_gone(fleet: Fleet, name: str) -> Worker | None:
    """A worker is between two sessions for a moment whenever it moves."""
    worker = fleet.offline.get(name)
    return worker if worker and (fleet.wall - worker.last_seen).total_seconds() < SILENCE else None


def _status(promotion: Promotion, worker: Worker | None, recruits: int, tree: Tree) -> PromotionStatus:
    reign = station_of(worker).reign if worker else None
    if reign is None or reign.state == "ending" or (reign.since != promotion.since and reign.seat is None):
        absence = None if worker else "it is not connected"
        reign = Reign(by=promotion.by, since=promotion.since, state="waiting", message=absence)
    misses = tree.misses.get(reign.seat.term) if reign.seat else None
    return PromotionStatus(
        state=reign.state,
        message=reign.message or (_unreached(misses) if misses else None),
        by=promotion.by,
        since=promotion.since,
        recruit=promotion.recruit,
        recruits=recruits,
        jobs=reign.jobs,
    )


def _unreached(misses: dict[str, Miss]) -> str:
    name = min(misses)
    return f"{count(len(misses), 'worker')} could not reach it; {name} says: {misses[name].cause}"
