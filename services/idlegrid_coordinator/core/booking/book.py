"""Offers, confirmations and cancellations."""

import hashlib
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

import msgspec

from idlegrid_coordinator.core.booking import timetable
from idlegrid_coordinator.core.booking.appraisal import appraise
from idlegrid_coordinator.core.booking.censuses import Censuses
from idlegrid_coordinator.core.booking.entries import Asked, Entry, check_start, in_words, second_after, second_before
from idlegrid_coordinator.core.booking.shelf import Shelf
from idlegrid_coordinator.core.booking.supply import Supply
from idlegrid_coordinator.core.booking.wishes import WishList
from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_model.booking import (
    CancelReservation,
    Census,
    ConfirmReservation,
    GetReservation,
    ListReservations,
    Need,
    Reserve,
    Wishes,
)
from idlegrid_model.checks.reservations import hold_of, length_of, whole_requirements
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError, naming
from idlegrid_model.messages import Rules
from idlegrid_model.moments import parse_portable_moment, seconds_ahead
from idlegrid_model.reservations import Declined, NewReservation, Reservation, ReservationState
from idlegrid_model.reserved import Reserved
from idlegrid_model.tokens import Caller

# A start that has only just passed is taken as now. The end stays, so what was possible still is.
_JUST_PASSED = timedelta(seconds=30)

# The larger the book, the less often its risks are worked out again, so that looking at it stays cheap.
_ASSESSED_A_SECOND = 25


class Book:
    def __init__(self, desk: Desk, rules: Callable[[], Rules], announce: Callable[[list[Reserved]], None]) -> None:
        self._desk = desk
        self.shelf = Shelf(desk, announce)
        self._censuses = Censuses(desk, self.shelf, rules)
        self._wishes = WishList(desk, self.shelf, self._censuses, self._view)
        self._risks: dict[str, str] = {}
        self._risks_of: tuple[Supply, int] | None = None
        self._risks_kept_until = desk.now
        self.handlers: Handlers = {
            Reserve: self._reserve,
            ConfirmReservation: self._confirm,
            CancelReservation: self._cancel,
            GetReservation: lambda request: self._view(self._find(request.caller, request.id)),
            ListReservations: self._list,
            Wishes: self._wishes.hear,
            Census: self._on_census,
        }
        self.shelf.announce_changes()

    def on_tick(self) -> None:
        self.shelf.on_tick()
        self._censuses.on_tick()
        self._wishes.on_tick()

    def tell_changes(self) -> None:
        """At the end of a batch."""
        self.shelf.announce_changes()
        self._censuses.ask_if_wanted()

    def _on_census(self, census: Census) -> None:
        if self._censuses.hear(census):
            self._wishes.grant_waiting()

    def _reserve(self, request: Reserve) -> Reservation | Declined | None:
        new, owner, now = request.new, request.caller.user, self._desk.now
        fingerprint = hashlib.sha256(msgspec.json.encode(new)).hexdigest()[:32]
        if entry := self.shelf.under((owner, None, request.key)):
            if entry.fingerprint != fingerprint:
                raise ConflictError("this Idempotency-Key was used for a different request; make a new key")
            return self._view(entry)
        asked, hold = _asked(owner, new, now), timedelta(seconds=hold_of(new))
        if (supply := self._censuses.supply_for(owner, (request.key, fingerprint), {asked.need})) is None:
            return None
        outcome = appraise(asked, self.shelf.holding(), supply, now, offer=not new.confirm)
        if isinstance(outcome, Declined):
            return outcome
        entry = self.shelf.draft(request.key, asked, outcome)
        entry.fingerprint, entry.expires = fingerprint, None if new.confirm else min(now + hold, asked.end)
        self.shelf.store(entry)
        return entry.view(now)

    def _confirm(self, request: ConfirmReservation) -> Reservation:
        entry = self._find(request.caller, request.id)
        match entry.state(self._desk.now):
            case ReservationState.OFFERED:
                entry.expires = None
                self.shelf.store(entry)
            case ReservationState.LAPSED:
                raise ConflictError(f"the offer {entry.id} lapsed at {in_words(entry.over_at)}; request another")
            case ReservationState.CANCELLED:
                raise ConflictError(f"the reservation {entry.id} has been cancelled; request another")
        return self._view(entry)

    def _cancel(self, request: CancelReservation) -> Reservation:
        entry = self._find(request.caller, request.id)
        if (state := entry.state(self._desk.now)) is ReservationState.ENDED:
            raise ConflictError(f"the reservation {entry.id} ended at {in_words(entry.over_at)}")
        if state.holds_capacity:
            self.shelf.cancel(entry)
            self._wishes.tell_of(entry)
        return self._view(entry)

    def _list(self, request: ListReservations) -> list[Reservation] | None:
        query, now = request.query, self._desk.now
        entries = [
            entry
            for entry in self.shelf.entries.values()
            if request.caller.may_manage(entry.owner) and query.user in (None, entry.owner)
        ]
        current = [entry for entry in entries if entry.state(now).holds_capacity]
        if current and not self._censuses.refresh() and request.patient:
            return None
        return [self._view(entry) for entry in _by_start(current if query.current else entries)]

    def _find(self, caller: Caller, id: str) -> Entry:
        entry = self.shelf.entries.get(id)
        if entry is None or not caller.may_manage(entry.owner):
            raise NotFoundError(f"there is no reservation {id}; `idlegrid reservation list` shows yours")
        return entry

    def _view(self, entry: Entry) -> Reservation:
        if entry.state(self._desk.now).holds_capacity:
            self._assess_risks()
        return entry.view(self._desk.now, self._risks.get(entry.id))

    def _assess_risks(self) -> None:
        now, supply = self._desk.now, self._censuses.latest
        if supply and self._risks_of != (supply, self.shelf.revision) and now >= self._risks_kept_until:
            holding = self.shelf.holding()
            self._risks, self._risks_of = timetable.risks(holding, supply, now), (supply, self.shelf.revision)
            self._risks_kept_until = now + timedelta(seconds=len(holding) // _ASSESSED_A_SECOND)


def _by_start(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (entry.asked.start, int(entry.id)))


def _asked(owner: str, new: NewReservation, now: datetime) -> Asked:
    start = _start(new.start, now)
    end = start + timedelta(seconds=length_of(new))
    if start < now - _JUST_PASSED or end <= now:
        raise InvalidError(f"start: {in_words(start)} has passed; give a later time, or now")
    return Asked(
        need=Need(owner, whole_requirements(new.requirements, new.platforms, new.groups)),
        cpus=new.cpus,
        start=max(start, second_before(now)),
        end=end,
        requirements=new.requirements,
        platforms=None if new.platforms is None else tuple(new.platforms),
        groups=None if new.groups is None else tuple(new.groups),
        max_price=new.max_price,
    )


def _start(text: str, now: datetime) -> datetime:
    with naming("start: "):
        start, ahead = parse_portable_moment(text, now), seconds_ahead(text)
    check_start(start, now)
    return start if ahead is None else second_after(start) if ahead else second_before(start)
