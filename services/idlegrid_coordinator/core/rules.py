"""What operators have told the scheduler. It hears all of it, after a batch that changes it and on each tick."""

from collections.abc import Callable
from functools import partial
from typing import Any

from idlegrid_coordinator.core.desk import Desk, Handlers
from idlegrid_coordinator.core.policies import Policies
from idlegrid_coordinator.core.restrictions import RestrictedWorkers
from idlegrid_model import routes
from idlegrid_model.messages import Message, Outvoted, Quarantine, Rules
from idlegrid_model.requests import GetRules


class RuleBook:
    def __init__(self, desk: Desk, policies: Policies, *on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._desk = desk
        self._restricted, self._policies = RestrictedWorkers(desk), policies
        self._version = self._told = 0
        changes = {**self._restricted.handlers, **self._policies.handlers}
        self.handlers: Handlers = {kind: partial(self._change, apply) for kind, apply in changes.items()}
        self.handlers |= {Quarantine: self._on_accusation, Outvoted: self._on_accusation}
        self.handlers[GetRules] = lambda request: self._snapshot()

    def on_tick(self) -> None:
        self._restricted.on_tick()
        self._version += 1

    def tell_changes(self) -> None:
        """At the end of a batch."""
        if self._told < self._version:
            self._told = self._version
            self._desk.send(routes.SCHEDULER, self._snapshot())

    def _change(self, apply: Callable[[Any], object], message: Message) -> Rules:
        written = len(self._desk.changes.records)
        apply(message)
        for listener in self._on_change:
            listener()
        self._version += len(self._desk.changes.records) > written
        return self._snapshot()

    def _on_accusation(self, message: Quarantine | Outvoted) -> None:
        """A whole fleet may be flagged at once. That bars nobody, so it can wait for the tick."""
        was_barred = self._restricted.is_barred(message.worker)
        self._restricted.accuse(message)
        self._version += self._restricted.is_barred(message.worker) != was_barred

    def _snapshot(self) -> Rules:
        version = (self._desk.epoch, self._version)
        return Rules(version, dict(self._restricted.workers), dict(self._policies.users), dict(self._policies.groups))
