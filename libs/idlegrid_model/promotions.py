"""A promoted worker is the *master* of a grid of its own, for which its *recruits* work.

All of them keep a socket to the grid that they enrolled at, the *root*, which alone decides who works where. It tells
each a Posting, and each tells it a Station. Neither holds a secret.
"""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.files import Sha256

MAX_DEPTH = 3
"""Of masters below each other."""

MAX_RECRUITS = 2000

ALLOWS_PROMOTION, ALLOWS_RECRUITMENT, SUBNETS = "AllowsPromotion", "AllowsRecruitment", "Subnets"
"""Attributes of a worker's ad."""

PromotionState = Literal["waiting", "starting", "leading", "paused", "failed", "ending"]
Term = Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
Remark = Annotated[str, Meta(max_length=1000)]
PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Number = Annotated[int, Meta(ge=0, le=10**9)]


class NewPromotion(Struct, forbid_unknown_fields=True):
    recruit: (
        Annotated[str, Meta(description="A ClassAd expression that its recruits satisfy; null is those on its subnet")]
        | None
    ) = None


class Promotion(Struct, frozen=True, kw_only=True):
    """As it is stored."""

    by: str
    since: datetime
    recruit: str | None = None
    parent: str | None = None
    """The master that it takes its work from, while that one leads."""


class PromotionStatus(Struct, kw_only=True):
    state: Annotated[
        PromotionState, Meta(description="`waiting` until the worker has heard; `ending` once it is demoted")
    ]
    message: Annotated[str, Meta(description="What it is doing, or what went wrong")] | None = None
    by: str
    since: datetime
    recruit: str | None = None
    recruits: Annotated[int, Meta(description="How many workers are directly below it")] = 0
    jobs: Annotated[int, Meta(description="How many it has taken from its parent, running or not")] = 0


class NewRecruit(Struct, frozen=True, forbid_unknown_fields=True):
    public_key: PublicKey
    digest: Annotated[Sha256, Meta(description="Of the token that it has made for itself")]
    group: str | None = None
    promoted: Annotated[bool, Meta(description="It is a master too, and joins with its bridge")] = False


class Seat(Struct, frozen=True, kw_only=True):
    """Where a master's grid is."""

    master: Annotated[str, Meta(max_length=200)]
    term: Term
    """Each start of a master's grid is a new one, which knows nothing of the last."""

    address: Annotated[str, Meta(max_length=50)]
    """With its network, as in 10.0.0.5/24."""

    gateway: Port
    warehouse: Port
    pin: Annotated[str, Meta(pattern=r"^[\w-]+$", max_length=200)] | None = None
    host: Annotated[str, Meta(max_length=32)] = ""
    """The same for workers that share a loopback interface."""


class GroupRules(Struct, frozen=True, omit_defaults=True):
    """As much of a group's policy as a master's grid enforces."""

    hours: str | None = None
    time_zone: str = "UTC"
    disk: int | None = None
    allowed: list[str] | None = None
    preferred: list[str] = []


class Charter(Struct, frozen=True, kw_only=True):
    """What a master is to do."""

    by: str
    since: datetime
    """Tells one promotion from the next."""

    roster: dict[str, NewRecruit] = {}
    group: str | None = None
    """Its join token may have bound it to one that it does not know of."""

    rules: GroupRules | None = None


class Enlistment(Struct, frozen=True, kw_only=True):
    """A worker's place in one master's grid, or its wish for one."""

    master: Annotated[str, Meta(max_length=200)]
    term: Term
    key: tuple[PublicKey, Sha256] | None = None
    """Its public key and the digest of its token, for this grid alone. It makes them once it has reached it."""

    joined: bool = False
    """It works there, or its bridge does."""

    trouble: Remark | None = None
    """Why it cannot reach that grid."""


class Reign(Struct, frozen=True, kw_only=True):
    """How a master's grid is."""

    by: Annotated[str, Meta(max_length=200)]
    since: datetime
    """Both are of the charter that it goes by."""

    state: PromotionState
    message: Remark | None = None
    seat: Seat | None = None
    """While it leads."""

    admitted: Annotated[frozenset[Sha256], Meta(max_length=2 * MAX_RECRUITS)] = frozenset()
    jobs: Number = 0


class Station(Struct, frozen=True, omit_defaults=True):
    """An absolute snapshot of a worker's part in a tree. One that has no part has none."""

    away: bool = False
    """It takes no jobs from the root."""

    busy_cpus: Number = 0
    """With a master's jobs."""

    enlistments: Annotated[tuple[Enlistment, ...], Meta(max_length=3)] = ()
    """There are several while it finishes its jobs at one master, to go to another."""

    reign: Reign | None = None
