"""Reports from the ledger, as users ask for them and get them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from idlegrid_model.errors import InvalidError
from idlegrid_model.words import suggestion

MAX_USAGE_ROWS = 100_000

NO_GROUP = "-"
"""As a filter, it stands for the workers that are in no group."""


class Dimension(StrEnum):
    USER = "user"
    APPLICATION = "application"
    GROUP = "group"
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


PERIODS = (Dimension.HOUR, Dimension.DAY, Dimension.WEEK, Dimension.MONTH)

_PERIOD_FORMATS = {"hour": "%Y-%m-%d %H:%M %z", "day": "%Y-%m-%d", "week": "%Y-%m-%d", "month": "%Y-%m"}


class UsageQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    by: Annotated[
        str,
        Meta(
            description="With commas, any of user, application and group, and one of hour, day, week and month",
            examples=["user,month"],
        ),
    ] = "user"
    since: Annotated[datetime, Meta(tz=True, description="Rounded down to a quarter of an hour")] | None = None
    until: Annotated[datetime, Meta(tz=True, description="Rounded up to a quarter of an hour")] | None = None
    time_zone: Annotated[str, Meta(max_length=100, description="Of the periods", examples=["Europe/Berlin"])] = "UTC"
    user: str | None = None
    application: str | None = None
    group: Annotated[str, Meta(description=f"`{NO_GROUP}` is the workers in no group")] | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_USAGE_ROWS, description="Only so many rows, the costliest")] | None = None


class UsageTotal(Struct, kw_only=True):
    attempts: Annotated[int, Meta(description="Those that had started, counted where and when they ended")] = 0
    cpu_seconds: Annotated[float, Meta(description="The CPUs that were asked for, times the time that they ran")] = 0.0
    measured_cpu_seconds: Annotated[float, Meta(description="What they really computed; it is not charged")] = 0.0
    memory_byte_seconds: float = 0.0
    gpu_seconds: float = 0.0
    attempt_cost: float = 0.0
    reserved_cpu_seconds: Annotated[float, Meta(description="Of reservations, used or not")] = 0.0
    reservation_cost: float = 0.0
    cost: Annotated[float, Meta(description="Of attempts and reservations together")] = 0.0


class UsageRow(UsageTotal, kw_only=True):
    """What the report is not by is null."""

    period: Annotated[datetime, Meta(description="Its start, in the report's time zone")] | None = None
    user: Annotated[str, Meta(description="Also in a report by application")] | None = None
    application: Annotated[str, Meta(description="Null too for reservations that were made for none")] | None = None
    name: Annotated[str, Meta(description="The application's; only for its owner and administrators")] | None = None
    group: Annotated[str, Meta(description="Null too for the workers in no group")] | None = None


class UsageReport(Struct, kw_only=True):
    by: list[Dimension]
    since: datetime | None
    until: datetime | None
    time_zone: str
    rows: Annotated[list[UsageRow], Meta(description="In the order of `by`")]
    omitted_rows: Annotated[int, Meta(description="Beyond the limit. The total has them")] = 0
    total: UsageTotal


def usage_table(report: UsageReport) -> tuple[list[str], list[list[object]]]:
    """Headings and rows, as CSV has them. There is no row for the total, unless the report is by nothing."""
    rows = report.rows if report.by else [UsageRow(**asdict(report.total))]
    amounts = UsageTotal.__struct_fields__
    table = [[*labels(report, row), *(getattr(row, name) for name in amounts)] for row in rows]
    return [*label_names(report), *amounts], table


def label_names(report: UsageReport) -> list[str]:
    of_application = ["application", "name", *(() if Dimension.USER in report.by else ("user",))]
    return [name for each in report.by for name in (of_application if each is Dimension.APPLICATION else [each.value])]


def labels(report: UsageReport, row: UsageRow) -> list[str | None]:
    return [
        f"{row.period:{_PERIOD_FORMATS[name]}}" if name in _PERIOD_FORMATS else getattr(row, name)
        for name in label_names(report)
    ]


def parse_dimensions(text: str) -> list[Dimension]:
    """No word at all asks for the total alone."""
    names = [each.value for each in Dimension]
    words = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    for word in words:
        if word not in names:
            hint = suggestion(word, names) or f"; choose from {', '.join(names)}"
            raise InvalidError(f"usage cannot be reported by {word[:60]!r}{hint}")
    if len(periods := [word for word in words if word in PERIODS]) > 1:
        raise InvalidError(f"a report has one length of period, not both {periods[0]} and {periods[1]}")
    return list(map(Dimension, words))
