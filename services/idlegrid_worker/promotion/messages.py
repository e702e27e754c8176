"""What a master's worker and its keeper say to each other, as lines of JSON on the keeper's standard streams."""

from msgspec import Struct

from idlegrid_model.promotions import GroupRules, NewRecruit, Seat
from idlegrid_runtime.trust import Trust

ROOT = "root"
"""In place of a master's term."""

LONGEST_LINE = 1 << 22


class Founding(Struct, frozen=True, kw_only=True):
    """The first line."""

    name: str
    group: str | None
    only_user: str | None
    root_url: str
    address: str
    ports: list[int]
    """Both as the machine's owner has chosen."""


class Uplink(Struct, frozen=True, kw_only=True):
    """How the bridge reaches the grid that it takes its work from."""

    term: str
    token: str
    """With that grid's address."""

    seed: bytes
    trust: Trust


class Instructions(Struct, frozen=True, kw_only=True):
    """Every later line. When they end, the keeper returns the work and removes the grid."""

    roster: dict[str, NewRecruit] = {}
    rules: GroupRules | None = None
    disk: int | None = None
    uplink: Uplink | None = None
    standing: frozenset[str] = frozenset()
    """The terms of the parents at which the bridge may finish what it holds before it goes to `uplink`."""


class Account(Struct, frozen=True, kw_only=True):
    """From the keeper, whenever it changes."""

    seat: Seat | None = None
    admitted: frozenset[str] = frozenset()
    uplink: str | None = None
    """The term of the one in use."""

    jobs: int = 0
    trouble: str | None = None
    failure: str | None = None
    """Why it is about to end."""
