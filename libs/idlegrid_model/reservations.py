"""Reservations as users ask for them and see them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from idlegrid_model.policies import GroupName
from idlegrid_model.spec import Amount, Duration, Moment

DAY = 24 * 3600

SHORTEST = 1
LONGEST = 7 * DAY
FURTHEST_AHEAD = 90 * DAY
HELD_FOR = 60
"""How long an offer holds its capacity, unless its request says otherwise."""

LONGEST_HOLD = 300
MOST_OFFERS = 32
MOST_UNENDED = 200
"""Like MOST_OFFERS, of one user."""

MOST_CPUS = 10_000_000
MOST_REQUIREMENTS_CHARACTERS = 4096
DEFAULT_SHARE = "75%"
"""Of the CPUs that take a user's jobs, how many they may have reserved at one moment."""


class ReservationState(StrEnum):
    OFFERED = "offered"
    CONFIRMED = "confirmed"
    ACTIVE = "active"
    ENDED = "ended"
    LAPSED = "lapsed"
    CANCELLED = "cancelled"

    @property
    def is_binding(self) -> bool:
        return self in (ReservationState.CONFIRMED, ReservationState.ACTIVE)

    @property
    def holds_capacity(self) -> bool:
        return self.is_binding or self is ReservationState.OFFERED


class NewReservation(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    cpus: Annotated[int, Meta(ge=1, le=MOST_CPUS)]
    start: Moment
    duration: Duration
    requirements: Annotated[str, Meta(description="A ClassAd expression that its workers must satisfy")] | None = None
    platforms: Annotated[list[str], Meta(min_length=1, max_length=50, description="By default, any")] | None = None
    groups: (
        Annotated[list[GroupName | None], Meta(min_length=1, max_length=100, description="Of workers; null is none")]
        | None
    ) = None
    max_price: Annotated[Amount, Meta(description="No dearer offer is made")] | None = None
    hold: Annotated[Duration, Meta(description="How long the offer is to last")] = HELD_FOR
    confirm: Annotated[bool, Meta(description="Confirm the offer at once")] = False


class Reservation(Struct, kw_only=True, tag_field="kind", tag="reservation"):
    id: str
    state: ReservationState
    owner: str
    cpus: int
    start: datetime
    end: datetime
    price: float
    charged: Annotated[float, Meta(description="The part of the price for the time that has passed")]
    requirements: str | None
    platforms: list[str] | None
    groups: list[str | None] | None
    application: Annotated[str, Meta(description="The one that it was made for")] | None
    created: datetime
    expires: Annotated[datetime, Meta(description="When the offer lapses, if it has not been confirmed")] | None
    expires_in: Annotated[float, Meta(description="The seconds until then, while it is offered")] | None
    cancelled: datetime | None
    at_risk: Annotated[str, Meta(description="Why the grid, as it is now, could not keep it")] | None


class Alternative(Struct):
    """The same CPUs for the same length, at a time that is possible."""

    start: datetime
    end: datetime
    price: float


Cause = Literal["no-workers", "capacity", "hours", "booked", "share", "price", "too-many", "invalid"]


class Declined(Struct, kw_only=True, tag_field="kind", tag="declined"):
    """Nothing is held."""

    id: None = None
    state: Literal["refused"] = "refused"
    cpus: int
    start: datetime
    end: datetime
    price: None = None
    reason: Cause
    message: str
    most_cpus: Annotated[int, Meta(description="How many could be had for the whole of that time")]
    alternatives: Annotated[list[Alternative], Meta(description="The nearest earlier and later times, in order")]


class ReservationsQuery(Struct, forbid_unknown_fields=True):
    user: str | None = None
    current: Annotated[bool, Meta(description="Only those that are offered, confirmed or active")] = False


class Charge(Struct, frozen=True):
    """What a reservation has cost so far. It accrued evenly from `start` to `end`."""

    reservation: str
    owner: str
    application: int | None
    cpus: int
    start: datetime
    end: datetime
    cost: float
    groups: tuple[tuple[str | None, float, float], ...]
    """The groups of workers by which it was priced, each with its parts of the CPU time and of the cost, out of 1."""
