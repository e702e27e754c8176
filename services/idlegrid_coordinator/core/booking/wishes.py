"""Reserving for applications. Each says all that it wants, so a message that is lost or repeated does no harm."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from idlegrid_coordinator.core.booking.appraisal import appraise, declined
from idlegrid_coordinator.core.booking.censuses import Censuses
from idlegrid_coordinator.core.booking.entries import Asked, Entry, check_start
from idlegrid_coordinator.core.booking.shelf import Shelf
from idlegrid_coordinator.core.booking.supply import Supply
from idlegrid_coordinator.core.grid.desk import Desk
from idlegrid_model import routes
from idlegrid_model.booking import Granted, Need, Wish, Wishes
from idlegrid_model.checks.reservations import check_length, whole_requirements
from idlegrid_model.errors import InvalidError
from idlegrid_model.ids import partition_of_application
from idlegrid_model.reservations import Declined, Reservation
from idlegrid_model.timing import STALE_AFTER

# By then the broker has dropped any older Wishes.
_REMEMBERED_FOR = timedelta(seconds=STALE_AFTER)


@dataclass(slots=True)
class _Heard:
    wishes: Wishes
    at: datetime
    is_answered: bool = False


class WishList:
    def __init__(self, desk: Desk, shelf: Shelf, censuses: Censuses, view: Callable[[Entry], Reservation]) -> None:
        self._desk, self._shelf, self._censuses, self._view = desk, shelf, censuses, view
        self._heard: dict[int, _Heard] = {}

    def hear(self, wishes: Wishes) -> None:
        entries = self._entries_of(wishes.application)
        if wishes.version < self._version(wishes.application, entries):
            return
        heard = self._heard[wishes.application] = _Heard(wishes, self._desk.now)
        wanted = {wish.key for wish in wishes.wishes}
        dropped = [entry for entry in entries if entry.key not in wanted and entry.state(self._desk.now).is_binding]
        for entry in dropped:
            entry.version = wishes.version
            self._shelf.cancel(entry)
        heard.is_answered = not (wanted or dropped)
        self._grant(heard)

    def grant_waiting(self) -> None:
        for heard in self._heard.values():
            self._grant(heard)

    def tell_of(self, entry: Entry) -> None:
        """Its application, if it has one, that someone has changed it."""
        if entry.application is not None:
            self._tell(entry.application, entry.owner, self._entries_of(entry.application), {})

    def on_tick(self) -> None:
        now = self._desk.now
        self._heard = {id: heard for id, heard in self._heard.items() if now - heard.at < _REMEMBERED_FOR}
        by_application: defaultdict[int, list[Entry]] = defaultdict(list)
        for entry in self._shelf.entries.values():
            if entry.application is not None:
                by_application[entry.application].append(entry)
        for application, entries in by_application.items():
            if any(entry.state(now).is_binding for entry in entries):
                self._tell(application, entries[0].owner, entries, {})

    def _grant(self, heard: _Heard) -> None:
        if heard.is_answered:
            return
        wishes = heard.wishes
        new = (wish for wish in wishes.wishes if not self._shelf.under((wishes.owner, wishes.application, wish.key)))
        read = {wish.key: _read(wishes.owner, wish, self._desk.now) for wish in new}
        refused = {key: each for key, each in read.items() if isinstance(each, Declined)}
        if asked := {key: each for key, each in read.items() if isinstance(each, Asked)}:
            needs = frozenset(each.need for each in asked.values())
            if (supply := self._censuses.supply_for(wishes.owner, (wishes.application, needs), set(needs))) is None:
                return
            refused |= self._book(wishes, asked, supply)
        heard.is_answered = True
        self._tell(wishes.application, wishes.owner, self._entries_of(wishes.application), refused)

    def _book(self, wishes: Wishes, wanted: dict[str, Asked], supply: Supply) -> dict[str, Declined]:
        refused = {}
        for key, asked in wanted.items():
            outcome = appraise(asked, self._shelf.holding(), supply, self._desk.now, offer=False)
            if isinstance(outcome, Declined):
                refused[key] = outcome
            else:
                entry = self._shelf.draft(key, asked, outcome)
                entry.application, entry.version = wishes.application, wishes.version
                self._shelf.store(entry)
        return refused

    def _tell(self, application: int, owner: str, entries: list[Entry], refused: dict[str, Declined]) -> None:
        views = {entry.key: self._view(entry) for entry in entries}
        granted = Granted(application, owner, self._version(application, entries), views, refused)
        self._desk.send(routes.partition(partition_of_application(application)), granted)

    def _entries_of(self, application: int) -> list[Entry]:
        return [entry for entry in self._shelf.entries.values() if entry.application == application]

    def _version(self, application: int, entries: list[Entry]) -> tuple[int, int]:
        heard = self._heard.get(application)
        return max([heard.wishes.version if heard else (0, 0), *(entry.version for entry in entries)])


def _read(owner: str, wish: Wish, now: datetime) -> Asked | Declined:
    asked = Asked(
        need=Need(owner),
        cpus=wish.cpus,
        start=max(wish.start, now),
        end=wish.end,
        requirements=wish.requirements,
        platforms=wish.platforms,
        groups=wish.groups,
        max_price=wish.max_price,
    )
    try:
        if wish.cpus < 1:
            raise InvalidError("a reservation needs a CPU at least")
        check_start(asked.start, now)
        check_length(asked.length.total_seconds())
        return replace(asked, need=Need(owner, whole_requirements(wish.requirements, wish.platforms, wish.groups)))
    except InvalidError as error:
        return declined(asked, "invalid", str(error))
