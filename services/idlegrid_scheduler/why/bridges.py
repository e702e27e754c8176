"""What the bridges add to the reasons why a queued job is not running, and why a flock has nothing to do."""

from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_model.explanations import Explanation
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_model.words import count, listing
from idlegrid_scheduler.bridges import borders
from idlegrid_scheduler.bridges.registry import Bridge, Bridges
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.recall import needed_masters
from idlegrid_scheduler.views import flocks
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.why.verdicts import NEVER

_QUOTED = 4
_NO_BRIDGE_HELPS = (Obstacle.USER_LIMIT, Obstacle.PLAN)


class _Prospect(NamedTuple):
    place: str
    words: str
    is_hopeful: bool
    obstacle: Obstacle | None = None


def with_bridges(pool: Pool, want: Want | None, at_home: Explanation) -> Explanation:
    """`at_home` goes by this grid's own workers."""
    if want is None or at_home.reason in _NO_BRIDGE_HELPS:
        return at_home
    told = _with_prospects(at_home, want, prospects) if (prospects := _prospects(pool, want)) else at_home
    if not (masters := needed_masters(pool, want)):
        return told
    cause = f"it needs {listing(masters)}, but a promoted worker runs only the jobs that cross its bridge"
    return replace(
        told, message=f"{told.message}; {cause}, so it waits for `idlegrid workers demote` or another worker"
    )


def _with_prospects(at_home: Explanation, want: Want, prospects: list[_Prospect]) -> Explanation:
    if at_home.reason is Obstacle.NO_WORKERS:
        at_home = replace(at_home, message="this grid has no worker of its own")
    if cause := borders.kept_home(want):
        places = listing((each.place for each in prospects), "or")
        return replace(at_home, message=f"{at_home.message}; it cannot go to {places}, since {cause}")
    prospects.sort(key=lambda each: not each.is_hopeful)
    abroad = "; ".join(each.words for each in prospects[:_QUOTED])
    if more := len(prospects[_QUOTED:]):
        abroad += f"; and {more:,} more"
    if not (prospects[0].is_hopeful and (at_home.never or at_home.reason is Obstacle.NO_WORKERS)):
        return replace(at_home, message=f"{at_home.message}; {abroad}")
    here = at_home.message.replace(NEVER, "none of this grid's own workers can run it")
    places = listing((each.place for each in prospects if each.is_hopeful), "or")
    return replace(
        at_home,
        reason=prospects[0].obstacle or Obstacle.BUSY,
        message=f"{here}; {abroad}",
        never=False,
        doubts=at_home.doubts + [f"{here}; it runs only if {places} takes it"] * _is_unproven(at_home, prospects),
    )


def _is_unproven(at_home: Explanation, prospects: list[_Prospect]) -> bool:
    """A mistake in its requirements would otherwise pass without a word at the submit."""
    return at_home.never and all(each.obstacle is None for each in prospects if each.is_hopeful)


def _prospects(pool: Pool, want: Want) -> list[_Prospect]:
    genuine = pool.bridges.genuine()
    found = [_prospect(pool, want, bridge) for _, bridge in sorted(genuine.items())]
    for name in sorted(pool.bridges.flocks.keys() - genuine.keys()):
        place = f"the grid {name}"
        if cause := borders.kept_from_flock(pool, want, name):
            found.append(_Prospect(place, f"it cannot go to {place}, since {cause}", False))
        else:
            found.append(_Prospect(place, f"the bridge to {place} is not connected", True, Obstacle.UNAVAILABLE))
    return found


def _prospect(pool: Pool, want: Want, bridge: Bridge) -> _Prospect:
    place = f"the grid {bridge.name}" if bridge.is_flock else f"the promoted worker {bridge.name}"
    if cause := borders.kept_from(pool, want, bridge):
        return _Prospect(place, f"it cannot go to {place}, since {cause}", False)
    if restraint := flocks.restraint_on(pool.bridges, bridge):
        return _Prospect(place, f"{place} gets no jobs now: {restraint}", True, Obstacle.UNAVAILABLE)
    if (ask := bridge.asks.get(want)) is None or (room := ask.room) is None:
        return _Prospect(place, f"it is being offered to {place}", True)
    if room.count:
        return _Prospect(place, f"{place} has room for such jobs, which are being sent", True, Obstacle.STARTING)
    obstacle = room.obstacle or Obstacle.BUSY
    # A host that has no worker today may have one tomorrow, as may this grid.
    is_hopeful = not ask.is_hopeless or obstacle in (Obstacle.NO_WORKERS, Obstacle.UNAVAILABLE)
    return _Prospect(place, f"{place} says: {room.message or 'it has no room now'}", is_hopeful, obstacle)


def explain_flock(pool: Pool, name: str) -> Explanation:
    reason, message = _why_idle(pool.bridges, pool.bridges.genuine().get(name))
    return Explanation(subject=name, reason=reason, message=message, workers=1)


def _why_idle(bridges: Bridges, bridge: Bridge | None) -> tuple[Obstacle, str]:
    if bridge is None:
        return Obstacle.UNAVAILABLE, flocks.NOT_CONNECTED
    if restraint := flocks.restraint_on(bridges, bridge):
        return Obstacle.UNAVAILABLE, restraint
    if flocks.state_of(bridges, bridge) is WorkerState.BUSY:
        return Obstacle.BUSY, f"it is not idle: that grid runs {count(bridge.offer.capacity.running, 'job')}"
    if not bridge.told:
        return Obstacle.NO_JOBS, "no job that may go to that grid is waiting for room"
    # The host's own words may quote another user's requirements.
    keys = {each.key for each in bridge.told}
    rooms = (ask.room for ask in bridge.asks.values() if ask.key in keys)
    obstacle = next((room.obstacle for room in rooms if room and room.obstacle), Obstacle.BUSY)
    return obstacle, "that grid takes none of the jobs that it is offered at the moment; ask why of one"
