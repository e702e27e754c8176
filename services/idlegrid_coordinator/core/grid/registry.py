"""The grid-wide partition's decisions. Each subject has a part of its own, which keeps its records under one prefix."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any

from idlegrid_coordinator.core.booking.book import Book
from idlegrid_coordinator.core.grid.audit import audit_handlers
from idlegrid_coordinator.core.grid.desk import Desk
from idlegrid_coordinator.core.grid.flocks import Flocks
from idlegrid_coordinator.core.grid.hosted import HostedApplications
from idlegrid_coordinator.core.grid.modules import Modules
from idlegrid_coordinator.core.grid.policies import Policies
from idlegrid_coordinator.core.grid.quota_book import QuotaBook
from idlegrid_coordinator.core.grid.retention import RetentionPeriod
from idlegrid_coordinator.core.grid.rules import RuleBook
from idlegrid_coordinator.core.grid.tokens import Tokens
from idlegrid_coordinator.core.state.changes import Changes, Record
from idlegrid_model.identities import RemoveUser, RevokeMachine
from idlegrid_model.messages import Message, Tick
from idlegrid_model.requests import DemoteWorker
from idlegrid_model.storage import FindReleased


class Registry:
    def __init__(self, epoch: int, now: datetime, records: Iterable[Record]) -> None:
        self.desk = Desk(epoch, now, list(records))
        policies = Policies(self.desk)
        tokens = Tokens(self.desk, policies)
        quotas, retention = QuotaBook(self.desk, policies), RetentionPeriod(self.desk)
        rules = RuleBook(self.desk, policies, tokens.on_policies_changed, quotas.tell_changes)
        self._rules, self.book = rules, Book(self.desk, rules.snapshot, rules.set_reservations)
        flocks = Flocks(self.desk, tokens.handlers, lambda: rules.snapshot().restricted, rules.set_flocks)
        modules = Modules(self.desk)
        hosted = HostedApplications(self.desk, modules)
        self._on_ticks = (
            rules.on_tick,
            retention.on_tick,
            tokens.on_tick,
            quotas.on_tick,
            self.book.on_tick,
            flocks.on_tick,
        )
        self._handlers: dict[type[Message], Callable[[Any], object]] = {
            **tokens.handlers,
            **modules.handlers,
            **hosted.handlers,
            **flocks.handlers,
            **rules.handlers,
            **quotas.handlers,
            **self.book.handlers,
            **retention.handlers,
            **audit_handlers(self.desk),
            RevokeMachine: partial(self._revoke, tokens.handlers[RevokeMachine]),
            RemoveUser: partial(self._remove_user, tokens.handlers[RemoveUser]),
            FindReleased: lambda request: modules.released(request.holders) + hosted.released(request.holders),
            Tick: self._on_tick,
        }
        self.desk.loaded.clear()

    def handle(self, message: Message) -> object:
        return self._handlers[type(message)](message)

    def take_changes(self) -> Changes:
        self.book.tell_changes()
        self._rules.tell_changes()
        changes, self.desk.changes = self.desk.changes, Changes()
        return changes

    def _remove_user(self, revoke: Callable[[RemoveUser], object], request: RemoveUser) -> object:
        """A name that has no token, such as a mistyped one, loses its settings instead."""
        if not (revoked := revoke(request)):
            self._rules.handlers[RemoveUser](request)
        return revoked

    def _revoke(self, revoke: Callable[[RevokeMachine], object], request: RevokeMachine) -> object:
        """A master would otherwise keep its recruits, and leave its promotion to the next machine of its name."""
        machine = revoke(request)
        self.handle(DemoteWorker(request.name))
        return machine

    def _on_tick(self, tick: Tick) -> None:
        for on_tick in self._on_ticks:
            on_tick()
