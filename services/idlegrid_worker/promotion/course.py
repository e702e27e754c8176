"""Where a worker's agent and its bridge should be. Nothing here does I/O."""

from typing import Protocol, TypeVar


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
