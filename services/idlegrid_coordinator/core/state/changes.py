"""What a batch of decisions leaves to be done: first one write, then the messages."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from idlegrid_coordinator.core.state.history import Note, PastAttempt, decode_attempts
from idlegrid_model.messages import Outgoing
from idlegrid_model.plans import ApplicationEvent

DELETED = Raw(b"null")


class Record(Struct, omit_defaults=True):
    """The latest value of one piece of state. The fields beside `body` are what it can be found by."""

    key: str
    body: Raw = DELETED
    application: int | None = None
    listed_for: str | None = None
    live: bool = False
    """It is loaded whenever its partition is, along with the other records of its application."""

    ended: datetime | None = None
    lapses: bool = False
    """It is kept only as long as the marker of a deleted record."""

    is_new: bool = False
    """Its key was never used before. So if it is deleted before it has been folded, it needs no marker."""


class Erasure(Struct, omit_defaults=True):
    """All that is stored of an application goes, or else the attempts of the jobs from one number up to another."""

    application: int
    jobs: tuple[int, int] | None = None
    by: str | None = None
    can_wait: bool = False
    """For the next fold. A bridge deletes its visits as fast as it brings them."""

    def applied_to(self, attempts: bytes) -> bytes:
        kept = [past for past in decode_attempts(attempts) if self.jobs and past.job not in range(*self.jobs)]
        return msgspec.json.encode(kept)


class HistoryChunk(Struct, omit_defaults=True):
    """Attempts that ended together, of jobs on one page; or on a page below zero, notes."""

    application: int
    page: int
    body: Raw
    labels: list[str] = []
    """It can be found by these, from any application."""

    went_well: bool = False
    """Whoever looks for the causes of failures can pass it over."""


@dataclass
class Changes:
    records: list[Record] = field(default_factory=list)
    history: list[HistoryChunk] = field(default_factory=list)
    outgoing: list[Outgoing] = field(default_factory=list)
    hints: list[Outgoing] = field(default_factory=list)
    """Messages that promise nothing, and so need not wait for the write."""

    erasures: list[Erasure] = field(default_factory=list)
    ended: dict[int, list[PastAttempt]] = field(default_factory=dict)
    notes: list[tuple[int, Note]] = field(default_factory=list)
    """With `ended`, what `history` holds, by application and before it was encoded."""

    plannings: list[tuple[int, ApplicationEvent]] = field(default_factory=list)


def encoded(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))
