"""What the api asks of each partition's ledger, and of the grid's prices."""

import math
from typing import NamedTuple

from msgspec import Struct

from idlegrid_model.accounts import PERIODS, Dimension
from idlegrid_model.messages import Rules
from idlegrid_model.periods import period_start
from idlegrid_model.prices import PriceChange
from idlegrid_model.requests import Request

SLOT_SECONDS = 900
"""The ledger's unit of time. Every time zone's hours begin on one. Slot N begins N of them after 1970."""


class Amounts(Struct, array_like=True, gc=False):
    attempts: int = 0
    cpu_seconds: float = 0.0
    measured_cpu_seconds: float = 0.0
    memory_byte_seconds: float = 0.0
    gpu_seconds: float = 0.0
    cost: float = 0.0

    def add(self, other: "Amounts", times: float = 1.0) -> None:
        """But for the attempts, which cannot be divided."""
        self.cpu_seconds += other.cpu_seconds * times
        self.measured_cpu_seconds += other.measured_cpu_seconds * times
        self.memory_byte_seconds += other.memory_byte_seconds * times
        self.gpu_seconds += other.gpu_seconds * times
        self.cost += other.cost * times

    def merge(self, other: "Amounts") -> None:
        self.attempts += other.attempts
        self.add(other)


class Heading(NamedTuple):
    """What a row is of. What its report is not by is 0 or empty, as is no application or no group."""

    period: int = 0
    """Its start, in seconds since 1970."""

    user: str = ""
    application: int = 0
    group: str = ""


class Extract(Struct, kw_only=True):
    """What is wanted of the ledger."""

    by: list[Dimension]
    time_zone: str = "UTC"
    first_slot: int = 0
    stop_slot: int | None = None
    user: str | None = None
    application: int | None = None
    group: str | None = None
    reader: str | None = None
    """Only their own is read, and what ran on the groups below. None reads everyone's."""

    administered: tuple[str, ...] = ()

    @property
    def period(self) -> Dimension | None:
        return next((each for each in self.by if each in PERIODS), None)

    @property
    def only_user(self) -> str | None:
        """If no other's can be in it."""
        return self.user or (None if self.administered else self.reader)

    def period_of(self, slot: int) -> int:
        return period_start(slot * SLOT_SECONDS, self.period, self.time_zone) if self.period else 0

    def heading(self, period: int, user: str, application: int, group: str) -> Heading:
        by_application = Dimension.APPLICATION in self.by
        return Heading(
            period,
            user if by_application or Dimension.USER in self.by else "",
            application if by_application else 0,
            group if Dimension.GROUP in self.by else "",
        )

    def includes(self, user: str, application: int, group: str) -> bool:
        return (
            self.user in (None, user)
            and self.application in (None, application)
            and self.group in (None, group)
            and (self.reader in (None, user) or group in self.administered)
        )


class LedgerPage(Struct):
    """Later pages may have more for the same headings."""

    rows: list[tuple[Heading, Amounts]]
    names: dict[int, str]
    """Of the applications."""

    next_cursor: str | None = None


class PostLedger(Request[None]):
    """So that a reading which follows finds all that has been charged."""


class ReadLedger(Request[LedgerPage]):
    extract: Extract
    cursor: str | None = None


class SetPrices(Request[Rules]):
    change: PriceChange


def spread(start: float, end: float) -> list[tuple[int, float]]:
    """The slots from one time to another, each with its part of the whole. There is one at least."""
    first, last = int(start // SLOT_SECONDS), math.ceil(end / SLOT_SECONDS) - 1
    if last <= first:
        return [(first, 1.0)]
    return [
        (slot, (min(end, (slot + 1) * SLOT_SECONDS) - max(start, slot * SLOT_SECONDS)) / (end - start))
        for slot in range(first, last + 1)
    ]
