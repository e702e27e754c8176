"""Quotas on a user's queued jobs and stored bytes."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from idlegrid_model.messages import Message
from idlegrid_model.policies import JobCount
from idlegrid_model.requests import Request
from idlegrid_model.spec import Size
from idlegrid_model.timing import TICK
from idlegrid_model.units import format_size
from idlegrid_model.words import count


class Quota(Struct, kw_only=True):
    """Null is no limit."""

    max_queued: Annotated[int | None, Meta(description="The most jobs that have not ended")] = None
    max_stored: Annotated[int | None, Meta(description="The most bytes in the warehouses, with every copy")] = None


class QuotaChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is left out stays as it is."""

    max_queued: JobCount | UnsetType | None = UNSET
    max_stored: Size | UnsetType | None = UNSET


class QuotaStatus(Quota, kw_only=True):
    user: str
    queued: int
    stored: int


class GetQuota(Request[Quota]):
    user: str | None
    """None for the grid's default."""


class SetDefaultQuota(Request[Quota]):
    change: QuotaChange


class QueueLimits(Message):
    """To a users' partition: the default on queued jobs, and those of its users who have their own."""

    lifetime = TICK

    default: int | None = None
    users: dict[str, int | None] = {}


class CountQueued(Request[int]):
    user: str


def too_many_jobs(user: str, queued: int, more: int, most: int) -> str:
    remedy = "wait for some to end, or cancel some" if more <= most else "divide the work"
    return (
        f"{count(more, 'more job')} would pass the quota on queued jobs: {user} has {queued:,} that have not ended, and"
        f" may have {most:,}; {remedy}, or ask an administrator for `idlegrid user set {user} --max-queued N`"
    )


def too_many_bytes(user: str, stored: int, more: int, most: int) -> str:
    cause = (
        f"{format_size(more)} more would pass the quota on stored bytes"
        if more
        else "the quota on stored bytes is used up"
    )
    return (
        f"{cause}: {user} has {format_size(stored)}, and may have {format_size(most)};"
        f" free some with `idlegrid delete`, or ask an administrator for `idlegrid user set {user} --max-stored SIZE`"
    )
