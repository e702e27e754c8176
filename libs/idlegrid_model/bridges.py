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


BridgeState = Literal["connecting", "working", "unreachable", "refused"]
"""How it stands with the host. It is `refused` if the host answers, but not as that grid or not for that token."""


class BridgeStatus(Struct, frozen=True, kw_only=True):
    state: BridgeState = "connecting"
    message: Annotated[str, Meta(description="What is wrong, if anything is")] | None = None
    running: Annotated[int, Meta(description="Jobs that are running at the host")] = 0
    queued: Annotated[int, Meta(description="Jobs that are on their way there, or wait there")] = 0


class Shore(Struct, frozen=True, omit_defaults=True):
    """How a bridge reaches one of its two grids."""

    url: str
    token: str
    """With the pin of that grid's authority, if it has one of its own."""

    ca_file: str | None = None
    plain_http: bool = False


class FlockOrders(Struct, frozen=True, kw_only=True):
    """The first line of JSON on the standard input of `python -m idlegrid_worker.bridge`.

    It then prints a BridgeStatus on a line whenever that changes. When its input closes it leaves the jobs at the host,
    for the next bridge of that name. After the line WITHDRAW it first takes them back.
    """

    name: str
    """As a worker of the home."""

    home_id: str
    """The host knows the bridge's visits by this and the user, so no two bridges may share both."""

    home: Shore
    """Its token is a machine's own, or a join token."""

    seed: Annotated[bytes, Meta(min_length=32, max_length=32)]
    """Of that machine's key."""

    host: Shore
    host_id: str | None = None
    """No job is sent to a grid that has another."""

    log_level: str = "info"


WITHDRAW = b"withdraw\n"
