"""What a batch of decisions leaves to be done: first one write, then the messages."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw, Struct

from idlegrid_model.messages import Outgoing
from idlegrid_model.views import Attempt

JOBS_PER_HISTORY_PAGE = 256

DELETED = Raw(b"null")


class Record(Struct, omit_defaults=True):
    """The latest value of one piece of state. The fields beside `body` are what it can be found by."""

    key: str
    body: Raw = DELETED
    application: int | None = None
    listed_for: str | None = None
    live: bool = False
    """It is loaded whenever its partition is, along with the other records of its application."""


class PastAttempt(Struct, omit_defaults=True):
    job: int
    attempt: Attempt
    accepted: bool = False


class HistoryChunk(Struct):
    """Attempts that ended together, of jobs on one page. It never changes."""

    application: int
    page: int
    body: Raw


@dataclass
class Changes:
    records: list[Record] = field(default_factory=list)
    history: list[HistoryChunk] = field(default_factory=list)
    outgoing: list[Outgoing] = field(default_factory=list)
    hints: list[Outgoing] = field(default_factory=list)
    """Messages that promise nothing, and so need not wait for the write."""


def encoded(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))


def history_page(job: int) -> int:
    return job // JOBS_PER_HISTORY_PAGE
