"""The book's entries: in memory while they matter, and afterwards only as what they were charged."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from idlegrid_coordinator.core.booking.entries import Asked, Entry, Quote
from idlegrid_coordinator.core.grid.desk import Desk
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_model.reservations import ReservationState
from idlegrid_model.reserved import Reserved

_KIND = "reservation"
_SERIAL = "reservation-serial"
_CHARGED = "reservation-charged/"

_KEPT = timedelta(days=7)
_OFFERS_KEPT = timedelta(hours=1)
_MOST_KEPT = 200
"""Of one user's that are over."""

_LEAST_KEPT = timedelta(minutes=1)
"""However many there are, so that a request that is repeated finds its key."""

Key = tuple[str, int | None, str]


def charged_key(over_at: datetime, id: str = "") -> str:
    """They sort by when they were over."""
    return f"{_CHARGED}{over_at.astimezone(UTC).isoformat(timespec='microseconds')}/{id}"


class Shelf:
    def __init__(self, desk: Desk, announce: Callable[[list[Reserved]], None]) -> None:
        self._desk, self._announce = desk, announce
        self.entries = desk.stored(_KIND, Entry)
        self._by_key = {_key_of(entry): entry for entry in self.entries.values()}
        self._serial = desk.stored(_SERIAL, int).get("last", 0)
        self.revision = 0
        self._announced_revision = -1

    def under(self, key: Key) -> Entry | None:
        return self._by_key.get(key)

    def holding(self) -> list[Entry]:
        """Those that hold capacity. Whatever has lapsed is stored as such first."""
        now = self._desk.now
        for entry in self.entries.values():
            if not entry.lapsed and entry.state(now) is ReservationState.LAPSED:
                entry.lapsed = True
                self.store(entry)
        return [entry for entry in self.entries.values() if entry.state(now).holds_capacity]

    def draft(self, key: str, asked: Asked, quote: Quote) -> Entry:
        """With the next id. It is in the book once it is stored."""
        self._serial += 1
        self._desk.store(_SERIAL, "last", self._serial)
        return Entry(id=str(self._serial), key=key, asked=asked, quote=quote, created=self._desk.now)

    def store(self, entry: Entry) -> None:
        self.entries[entry.id] = self._by_key[_key_of(entry)] = entry
        self._desk.store(_KIND, entry.id, entry)
        self.revision += 1

    def cancel(self, entry: Entry) -> None:
        entry.cancelled = self._desk.now
        self.store(entry)

    def announce_changes(self) -> None:
        if self._announced_revision != self.revision:
            self._announced_revision, now = self.revision, self._desk.now
            self._announce([entry.reserved() for entry in self.entries.values() if entry.state(now).is_binding])

    def on_tick(self) -> None:
        self._announced_revision = -1
        for entry in list(self._old()):
            del self.entries[entry.id], self._by_key[_key_of(entry)]
            self._desk.remove(_KIND, entry.id)
            if entry.charge(self._desk.now):
                self._desk.changes.records.append(Record(charged_key(entry.over_at, entry.id), encoded(entry)))

    def _old(self) -> Iterable[Entry]:
        now, kept = self._desk.now, Counter[str]()
        over = (entry for entry in self.entries.values() if not entry.state(now).holds_capacity)
        for entry in sorted(over, key=lambda entry: entry.over_at, reverse=True):
            kept[entry.owner] += 1
            period = _LEAST_KEPT if kept[entry.owner] > _MOST_KEPT else _OFFERS_KEPT if entry.expires else _KEPT
            if now - entry.over_at > period:
                yield entry


def _key_of(entry: Entry) -> Key:
    return entry.owner, entry.application, entry.key
