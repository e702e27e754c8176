"""Where a worker's agent and its bridge should be, and when its grid must go. Nothing here does I/O."""

import math
from typing import Protocol, TypeVar

from idlegrid_worker.owner.stance import Jobs, Stance


class Place(Protocol):
    is_admitted: bool
    is_over: bool


PlaceT = TypeVar("PlaceT", bound=Place)


def destination(at: PlaceT | None, *wanted: PlaceT | None) -> PlaceT | None:
    """None is the root. It is the first that is wanted; but until that one has let it in, it stays where it is."""
    best = next((place for place in wanted if place is not None and not place.is_over), None)
    if best is None or best.is_admitted:
        return best
    return None if at is None or at.is_over else at


class OwnerPatience:
    """A master's grid holds memory as a suspended job does, so its owner bears with it for just as long."""

    def __init__(self, evict_after: float) -> None:
        self.objection: str | None = None
        """Why its owner wants the whole machine now."""

        self._evict_after = evict_after
        self._welcome_at = -math.inf

    def observe(self, stance: Stance, now: float, *, has_jobs: bool) -> None:
        if stance.withheld is None or (has_jobs and stance.jobs is Jobs.RUN and not stance.eviction):
            self._welcome_at = now
        if stance.withheld is None:
            self.objection = None
        elif self.objection or stance.eviction or now - self._welcome_at > self._evict_after:
            self.objection = stance.withheld.message
