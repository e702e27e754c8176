"""The audit log: who did what to the grid, when, from where, and how that ended."""

import re
import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field

from idlegrid_model.messages import Message
from idlegrid_model.requests import Request

MAX_ENTRIES_PER_PAGE = 1000

_LONGEST_TEXT = 1000
# Someone may paste a token where its id belongs. The grid's own secrets are this long, and a hash is longer.
_SECRET = re.compile(r"idlegrid-[\w.-]{20,}|(?<![0-9a-f])[0-9a-f]{48}(?![0-9a-f])[\w.-]*")

Moment = Annotated[datetime, Meta(tz=True)]


class Ending(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    FAILED = "failed"
    UNKNOWN = "unknown"


class AuditEntry(Struct, kw_only=True):
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    user: str
    address: Annotated[str, Meta(description="Where the request came from")] = ""
    action: Annotated[str, Meta(description="For a request, its route's operationId", examples=["set_user"])]
    subject: Annotated[str, Meta(description="What it was done to")] = ""
    owner: Annotated[str, Meta(description="Whose that is, if not the user's own")] | None = None
    details: str = ""
    outcome: Annotated[Ending, Meta(description="Unknown if it is under way, or was cut short")] = Ending.DONE
    cause: Annotated[str, Meta(description="Why it was not done")] = ""

    def __post_init__(self) -> None:
        self.address, self.subject, self.details, self.cause = map(
            _fit_to_keep, (self.address, self.subject, self.details, self.cause)
        )

    @property
    def cursor(self) -> str:
        return f"{cursor_at(self.time)}-{self.id}"


class AuditQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    user: Annotated[str, Meta(description="Who acted, or whose thing it was")] | None = None
    action: Annotated[str, Meta(description="Any part of the action")] | None = None
    subject: str | None = None
    outcome: Ending | None = None
    since: Moment | None = None
    until: Moment | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_ENTRIES_PER_PAGE)] = 100
    cursor: Annotated[str, Meta(pattern="^[0-9a-z-]+$", max_length=64)] | None = None

    def matches(self, entry: AuditEntry) -> bool:
        """But for its time."""
        return (
            self.user in (None, entry.user, entry.owner)
            and (self.action or "") in entry.action
            and self.subject in (None, entry.subject)
            and self.outcome in (None, entry.outcome)
        )


class AuditPage(Struct):
    """Entries, newest first."""

    entries: list[AuditEntry]
    next_cursor: str | None = None


class AddEntry(Request[None]):
    """It takes the place of any entry with the same time and id."""

    entry: AuditEntry


class LateEntry(Message):
    """The same, for the broker to keep until a coordinator is back."""

    entry: AuditEntry


class ListEntries(Request[AuditPage]):
    query: AuditQuery


def cursor_at(time: datetime) -> str:
    """Text that sorts as the times do."""
    return f"{max(0, round(time.timestamp() * 1e6)):018d}"


def _fit_to_keep(text: str) -> str:
    text = _SECRET.sub("[secret]", text.encode(errors="replace").decode())
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
