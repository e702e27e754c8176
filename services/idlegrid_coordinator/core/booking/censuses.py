"""Asking the scheduler which CPUs there are. One question is out at a time, and serves all who were waiting.

A census counts CPUs whether they are promised or not, so the book may change while one is taken. A request is decided
only on one that was asked for after it came, under the present rules, and that covers all that the book then holds.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime, timedelta

from idlegrid_coordinator.core.booking.shelf import Shelf
from idlegrid_coordinator.core.booking.supply import Supply
from idlegrid_coordinator.core.grid.desk import Desk
from idlegrid_model import routes
from idlegrid_model.booking import Census, Need, TakeCensus
from idlegrid_model.messages import Rules

_ASK_AGAIN_AFTER = timedelta(seconds=1)
_GOOD_FOR = timedelta(seconds=3)
_RECENT = timedelta(seconds=1)
_WAITERS_KEPT = timedelta(seconds=15)
_MOST_WAITERS = 256
"""Of one user. Their further requests take their turn."""


@dataclass(slots=True)
class _Waiter:
    needs: frozenset[Need]
    number: int
    """Of the first census that will do."""

    seen: datetime


class Censuses:
    def __init__(self, desk: Desk, shelf: Shelf, rules: Callable[[], Rules]) -> None:
        self._desk, self._shelf, self._rules = desk, shelf, rules
        self.latest: Supply | None = None
        self._question: TakeCensus | None = None
        self._asked = self._answered = self._wanted = 0
        self._asked_at = self._answered_at = desk.now
        self._waiters: dict[str, dict[Hashable, _Waiter]] = {}

    def supply_for(self, owner: str, request: Hashable, needs: set[Need]) -> Supply | None:
        """None until there is one by which that request may be decided."""
        own = self._waiters.setdefault(owner, {})
        if request not in own and len(own) >= _MOST_WAITERS:
            return None
        # The owner's share is of all the CPUs that take their jobs.
        waiter = own.setdefault(request, _Waiter(frozenset({*needs, Need(owner)}), self._asked + 1, self._desk.now))
        waiter.seen = self._desk.now
        if waiter.number <= self._answered:
            if self._covers(waiter.needs, _GOOD_FOR):
                del own[request]
                return self.latest
            waiter.number = self._asked + 1
        self._wanted = max(self._wanted, waiter.number)
        return None

    def refresh(self) -> bool:
        """Returns whether the latest is recent enough already, or there is nothing to count for."""
        if not self._shelf.holding() or self._covers(frozenset(), _RECENT):
            return True
        self._wanted = max(self._wanted, self._answered + 1)
        return False

    def hear(self, census: Census) -> bool:
        question = self._question
        if question is None or question.as_of is None or census.serial != question.serial:
            return False
        self.latest = Supply(question.needs, census, question.as_of)
        self._question, self._answered, self._answered_at = None, self._asked, self._desk.now
        return True

    def ask_if_wanted(self) -> None:
        """At the end of a batch."""
        if self._wanted <= self._answered:
            return
        if self._question is None:
            self._asked += 1
            self._question = TakeCensus((self._desk.epoch, self._asked), self._needs(), as_of=self._rules())
        elif abs(self._desk.now - self._asked_at) < _ASK_AGAIN_AFTER:
            return
        self._asked_at = self._desk.now
        self._desk.send(routes.SCHEDULER, self._question)

    def on_tick(self) -> None:
        now = self._desk.now
        kept = {
            owner: {request: waiter for request, waiter in own.items() if now - waiter.seen < _WAITERS_KEPT}
            for owner, own in self._waiters.items()
        }
        self._waiters = {owner: own for owner, own in kept.items() if own}
        self.refresh()

    def _needs(self) -> list[Need]:
        waiting = (need for own in self._waiters.values() for waiter in own.values() for need in waiter.needs)
        return list(dict.fromkeys([*(entry.asked.need for entry in self._shelf.holding()), *waiting]))

    def _covers(self, needs: frozenset[Need], age: timedelta) -> bool:
        supply = self.latest
        if supply is None or abs(self._desk.now - self._answered_at) > age or not supply.is_under(self._rules()):
            return False
        return supply.pools_of.keys() >= needs | {entry.asked.need for entry in self._shelf.holding()}
