"""A confirmed reservation, as the scheduler hears of it."""

from datetime import datetime

from msgspec import Struct


class Reserved(Struct, frozen=True, omit_defaults=True):
    id: str
    owner: str
    cpus: int
    start: datetime
    end: datetime
    requirements: str | None = None
    application: int | None = None
    """The one that it was made for, whose jobs use it without naming it."""
