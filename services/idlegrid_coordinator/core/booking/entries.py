"""What is stored of an offer or a reservation. Its state follows from that and the time."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_model.booking import Need
from idlegrid_model.errors import InvalidError
from idlegrid_model.reservations import DAY, FURTHEST_AHEAD, Charge, Reservation, ReservationState
from idlegrid_model.reserved import Reserved

PRICE_DIGITS = 9


class Asked(Struct, frozen=True, kw_only=True, omit_defaults=True):
    need: Need
    """Its requirements are the three below, as one."""

    cpus: int
    start: datetime
    end: datetime
    requirements: str | None = None
    platforms: tuple[str, ...] | None = None
    groups: tuple[str | None, ...] | None = None
    max_price: float | None = None

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def moved_to(self, start: datetime) -> "Asked":
        return replace(self, start=start, end=start + self.length)


class Quote(Struct, frozen=True):
    price: float
    groups: tuple[tuple[str | None, float, float], ...]
    """As in a Charge."""


class Entry(Struct, kw_only=True, omit_defaults=True):
    id: str
    key: str
    asked: Asked
    quote: Quote
    created: datetime
    fingerprint: str = ""
    expires: datetime | None = None
    """None once it is confirmed."""

    lapsed: bool = False
    """Stored before its capacity goes to another, since the partition's next owner may have a slower clock."""

    cancelled: datetime | None = None
    application: int | None = None
    version: tuple[int, int] = (0, 0)
    """Of the application's wishes."""

    @property
    def owner(self) -> str:
        return self.asked.need.owner

    @property
    def over_at(self) -> datetime:
        """Unless it is confirmed or cancelled first."""
        return self.cancelled or self.expires or self.asked.end

    def state(self, now: datetime) -> ReservationState:
        if self.cancelled:
            return ReservationState.CANCELLED
        if self.expires:
            return ReservationState.LAPSED if self.lapsed or now >= self.expires else ReservationState.OFFERED
        if now >= self.asked.end:
            return ReservationState.ENDED
        return ReservationState.ACTIVE if now >= self.asked.start else ReservationState.CONFIRMED

    def charge(self, now: datetime, since: datetime | None = None, until: datetime | None = None) -> Charge | None:
        asked = self.asked
        start, end = max(asked.start, since or asked.start), min(self.over_at, now, until or now)
        if self.expires or end <= start:
            return None
        cost = self.quote.price * ((end - start) / asked.length)
        return Charge(self.id, self.owner, self.application, asked.cpus, start, end, cost, self.quote.groups)

    def reserved(self) -> Reserved:
        asked = self.asked
        return Reserved(
            self.id, self.owner, asked.cpus, asked.start, asked.end, asked.need.requirements, self.application
        )

    def view(self, now: datetime, at_risk: str | None = None) -> Reservation:
        asked, state, charge = self.asked, self.state(now), self.charge(now)
        return Reservation(
            id=self.id,
            state=state,
            owner=self.owner,
            cpus=asked.cpus,
            start=asked.start,
            end=asked.end,
            price=self.quote.price,
            charged=round(charge.cost, PRICE_DIGITS) if charge else 0.0,
            requirements=asked.requirements,
            platforms=None if asked.platforms is None else list(asked.platforms),
            groups=None if asked.groups is None else list(asked.groups),
            application=None if self.application is None else str(self.application),
            created=self.created,
            expires=self.expires,
            expires_in=(self.over_at - now).total_seconds() if state is ReservationState.OFFERED else None,
            cancelled=self.cancelled,
            at_risk=at_risk if state.holds_capacity else None,
        )


def latest_start(now: datetime) -> datetime:
    return now + timedelta(seconds=FURTHEST_AHEAD)


def check_start(start: datetime, now: datetime) -> None:
    if start > latest_start(now):
        raise InvalidError(f"a reservation can start at most {FURTHEST_AHEAD // DAY} days from now")


def second_before(moment: datetime) -> datetime:
    """Or the moment itself, if it is a whole second. People see and type no fractions."""
    return moment.replace(microsecond=0)


def second_after(moment: datetime) -> datetime:
    return second_before(moment + timedelta(microseconds=999_999))


def in_words(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
