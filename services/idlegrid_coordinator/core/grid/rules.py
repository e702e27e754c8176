"""What operators have told the scheduler. It hears all of it, after a batch that changes it and on each tick."""

from collections.abc import Callable
from functools import partial
from typing import Any

from idlegrid_coordinator.core.grid.desk import Desk, Handlers
from idlegrid_coordinator.core.grid.policies import Policies
from idlegrid_coordinator.core.grid.promotions import Promotions
from idlegrid_coordinator.core.grid.restrictions import RestrictedWorkers
from idlegrid_model import routes
from idlegrid_model.messages import FlockRule, Message, Outvoted, Quarantine, Rules
from idlegrid_model.requests import GetRules
from idlegrid_model.reserved import Reserved


class RuleBook:
    def __init__(self, desk: Desk, policies: Policies, *on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._desk = desk
        self._restricted, self._policies = RestrictedWorkers(desk), policies
        self._promotions = Promotions(desk)
        self._version = self._told = 0
        self._reservations: list[Reserved] = []
        self._flocks: dict[str, FlockRule] = {}
        changes = {**self._restricted.handlers, **self._policies.handlers, **self._promotions.handlers}
        self.handlers: Handlers = {kind: partial(self._change, apply) for kind, apply in changes.items()}
        self.handlers |= {Quarantine: self._on_accusation, Outvoted: self._on_accusation}
        self.handlers[GetRules] = lambda request: self.snapshot()

    def on_tick(self) -> None:
        self._restricted.on_tick()
        self._version += 1

    def set_reservations(self, reservations: list[Reserved]) -> None:
        self._version += reservations != self._reservations
        self._reservations = reservations

    def set_flocks(self, flocks: dict[str, FlockRule]) -> None:
        self._version += flocks != self._flocks
        self._flocks = flocks

    def tell_changes(self) -> None:
        """At the end of a batch."""
        if self._told < self._version:
            self._told = self._version
            self._desk.send(routes.SCHEDULER, self.snapshot())

    def _change(self, apply: Callable[[Any], object], message: Message) -> Rules:
        written = len(self._desk.changes.records)
        apply(message)
        for listener in self._on_change:
            listener()
        self._version += len(self._desk.changes.records) > written
        return self.snapshot()

    def _on_accusation(self, message: Quarantine | Outvoted) -> None:
        """A whole fleet may be flagged at once. That bars nobody, so it can wait for the tick."""
        was_barred = self._restricted.is_barred(message.worker)
        self._restricted.accuse(message)
        self._version += self._restricted.is_barred(message.worker) != was_barred

    def snapshot(self) -> Rules:
        version = (self._desk.epoch, self._version)
        users, groups = dict(self._policies.users), dict(self._policies.groups)
        return Rules(
            version,
            dict(self._restricted.workers),
            users,
            groups,
            self._policies.prices,
            self._reservations,
            promoted=dict(self._promotions.workers),
            flocks=self._flocks,
        )
