"""A *bridge* is a worker to one grid, the *home*, and a client of another, the *host*.

It has no machine to describe. The home names the shapes that it cannot start, and the bridge says what the host
would take of each.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.states import Obstacle

BridgeKind = Literal["flock", "master"]
"""It leads to another grid, or down to that of a promoted worker."""

MAX_SHAPES_ASKED = 200


class Room(Struct, omit_defaults=True):
    """What a host would do with jobs of one shape."""

    key: int
    """The asker's own, for that shape."""

    count: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    """So many could start now. Shapes that are asked about together do not count the same CPU twice."""

    slots: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    """So many could run at once, if the workers that would take them had nothing else to do."""

    platform: Annotated[str, Meta(max_length=100)] | None = None
    """Of the workers that `count` is on, or else of most of `slots`."""

    obstacle: Obstacle | None = None
    message: Annotated[str, Meta(max_length=1000)] | None = None
    """Both say why `count` is 0."""
