"""What operators have told the scheduler. It hears all of it at once, on every change and every tick."""

from collections.abc import Callable
from functools import partial
from typing import Any

from idlegrid_coordinator.core.desk import Desk, Handlers
from idlegrid_coordinator.core.policies import Policies
from idlegrid_coordinator.core.restrictions import RestrictedWorkers
from idlegrid_model import routes
from idlegrid_model.messages import Message, Rules
from idlegrid_model.requests import GetRules


class RuleBook:
    def __init__(self, desk: Desk, policies: Policies, *on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._desk = desk
        self._restricted, self._policies = RestrictedWorkers(desk), policies
        self._version = 0
        changes = {**self._restricted.handlers, **self._policies.handlers}
        self.handlers: Handlers = {kind: partial(self._change, apply) for kind, apply in changes.items()}
        self.handlers[GetRules] = lambda request: self._snapshot()

    def on_tick(self) -> None:
        self._restricted.on_tick()
        self._tell()

    def _change(self, apply: Callable[[Any], object], message: Message) -> Rules:
        written = len(self._desk.changes.records)
        apply(message)
        for listener in self._on_change:
            listener()
        return self._tell() if len(self._desk.changes.records) > written else self._snapshot()

    def _tell(self) -> Rules:
        self._version += 1
        snapshot = self._snapshot()
        self._desk.send(routes.SCHEDULER, snapshot)
        return snapshot

    def _snapshot(self) -> Rules:
        version = (self._desk.epoch, self._version)
        return Rules(version, dict(self._restricted.workers), dict(self._policies.users), dict(self._policies.groups))
