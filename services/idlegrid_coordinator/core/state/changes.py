"""What a batch of decisions leaves to be done: first one write, then the messages."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from idlegrid_model.messages import Outgoing
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.states import EventKind
from idlegrid_model.views import Attempt

JOBS_PER_HISTORY_PAGE = 256
COMMON_PAGE = -(2**30)
"""Of the history: it has the parts that the fingerprints of a step's jobs have in common."""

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


class Turn(Struct, array_like=True):
    """An attempt was suspended, or continued."""

    time: datetime
    suspended: bool
    awaits_mount: bool = False


class Fingerprint(Struct, array_like=True):
    """What a job with `cache` was given."""

    key: str
    """The same for jobs that may share a result."""

    item: str
    """The same for one step and item in each submission of a workflow."""

    common: str
    """The label of the parts that it shares with its step's other jobs."""

    own: dict[str, str]
    folder: str
    """The `STEP/INDEX/` that some of its outputs are under."""

    @property
    def labels(self) -> tuple[str, str]:
        return self.key, self.item


class PastAttempt(Struct, omit_defaults=True):
    job: int
    attempt: Attempt
    accepted: bool = False
    turns: tuple[Turn, ...] = ()
    reused_from: str | None = None
    ran_because: str | None = None
    fingerprint: Fingerprint | None = None
    """Only for a result that may be reused."""

    poll: tuple[int, ...] = ()
    """If its vote ended a poll, the attempts that had voted."""

    undecided: bool = False
    is_final: bool = False
    """No answer in that poll had the quorum; and the job, having no more retries, failed of that."""


class Note(Struct, omit_defaults=True):
    """Something other than an attempt happened to an application's jobs: all, or those of a step, or some of those."""

    time: datetime
    event: EventKind
    step: str | None = None
    jobs: list[int] = []
    user: str | None = None
    message: str | None = None


decode_attempts = msgspec.json.Decoder(list[PastAttempt]).decode
decode_notes = msgspec.json.Decoder(list[Note]).decode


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


def history_page(job: int) -> int:
    return job // JOBS_PER_HISTORY_PAGE


def note_page(step_serial: int | None) -> int:
    return -1 if step_serial is None else -2 - history_page(step_serial)
