"""What the REST API tells an operator about queues, health and migrations."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

from idlegrid_model.formats import StoreStatus

MAX_PEEKED = 200
"""How many messages can be seen at the head of a parked queue."""


class QueueKind(StrEnum):
    INBOX = "inbox"
    PRIVATE = "private"
    GRACE = "grace"
    LEASE = "lease"
    PARKED = "parked"
    DISCARDED = "discarded"
    OTHER = "other"


class QueueStatus(Struct, kw_only=True):
    name: str
    kind: QueueKind
    dead_letter: Annotated[bool, Meta(description="Whether it holds dead letters, or is there to make them")]
    messages: Annotated[int, Meta(description="Those that wait to be delivered")]
    unacknowledged: Annotated[int, Meta(description="Those that consumers hold; some seconds old")] | None = None
    consumers: int
    available: Annotated[bool, Meta(description="False if it is missing, has no leader, or does not answer")] = True


class ParkedMessage(Struct, kw_only=True):
    position: Annotated[int, Meta(description="From 1, in the order of replay and purge")]
    type: str | None
    queue: Annotated[str, Meta(description="Where it came from, and where a replay sends it")] | None
    died: datetime | None
    cause: str | None
    bytes: int
    body: Annotated[Any, Meta(description="Decoded, if it is JSON and not too long")] = None
    text: (
        Annotated[str, Meta(description="Otherwise the start of it, with bytes that are not UTF-8 escaped")] | None
    ) = None
    note: Annotated[str, Meta(description="Why the body is not decoded")] | None = None


class Portion(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=0, description="By default, all that are parked now")] | None = None


class Cleared(Struct, kw_only=True):
    """What a replay or a purge did."""

    messages: Annotated[int, Meta(description="How many were replayed, or purged")] = 0
    kept: Annotated[int, Meta(description="How many stay parked, at the back, as their queue is gone or unknown")] = 0
    remaining: Annotated[int, Meta(description="How many one request had no time for; ask again with this limit")] = 0


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"
    BROKEN = "broken"


class Finding(Struct, frozen=True):
    severity: Severity
    part: Annotated[str, Meta(description="Such as broker, database, coordinator or workers")]
    message: str
    remedy: str | None = None


class Checkup(Struct, kw_only=True):
    findings: list[Finding]
    probes: Annotated[
        dict[str, str], Meta(description="For each warehouse that answers, a URL at which it should say 404")
    ] = {}


class Diagnosis(Struct, kw_only=True):
    """A checkup, with what only the client can see."""

    healthy: bool
    """Nothing is broken. There may be warnings."""

    reached: bool
    """Whether the API gave its checkup."""

    findings: list[Finding]


class KeptStore(StoreStatus, kw_only=True):
    service: str
    warehouse: str | None = None
    instance: Annotated[str, Meta(description="The process that would migrate it")]

    @property
    def title(self) -> str:
        return f"{self.name} ({self.warehouse})" if self.warehouse else self.name


class Migrations(Struct, kw_only=True):
    stores: list[KeptStore]
    refusal: Annotated[str, Meta(description="Why nothing may be migrated yet")] | None = None

    @property
    def pending(self) -> list[KeptStore]:
        return [store for store in self.stores if store.pending]
