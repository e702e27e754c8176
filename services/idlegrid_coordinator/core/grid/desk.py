"""What the parts of the grid-wide partition share: the time, their stored values, and the present batch's effects."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from idlegrid_coordinator.core.state.changes import Changes, Record, encoded
from idlegrid_model.messages import Message, Outgoing
from idlegrid_model.routes import Route

T = TypeVar("T")

Handlers = dict[type[Message], Callable[[Any], object]]


@dataclass
class Desk:
    epoch: int
    now: datetime
    loaded: list[Record]
    changes: Changes = field(default_factory=Changes)

    def stored(self, kind: str, type: type[T]) -> dict[str, T]:
        """By name, as they were when the partition was loaded."""
        named = ((record.key.partition("/"), record.body) for record in self.loaded)
        return {name: msgspec.json.decode(body, type=type) for (prefix, _, name), body in named if prefix == kind}

    def store(self, kind: str, name: str, value: object) -> None:
        self.changes.records.append(Record(f"{kind}/{name}", encoded(value), live=True))

    def remove(self, kind: str, name: str) -> None:
        self.changes.records.append(Record(f"{kind}/{name}"))

    def send(self, route: Route, message: Message) -> None:
        self.changes.outgoing.append(Outgoing(route, message))
