"""Reading the audit log."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from idlegrid._connection import Connection
from idlegrid_model.audit import MAX_ENTRIES_PER_PAGE, AuditEntry, AuditPage
from idlegrid_model.errors import InvalidError
from idlegrid_model.units import parse_duration

Time = date | timedelta | str

_DAYS_AGO = {"today": 0, "yesterday": 1}


def read_entries(
    connection: Connection, since: Time | None, until: Time | None, **filters: str | None
) -> Iterator[AuditEntry]:
    query: dict[str, object] = {**filters, "since": past_moment("since", since), "until": past_moment("until", until)}
    while True:
        page = connection.get("/audit", AuditPage, wait=0, limit=MAX_ENTRIES_PER_PAGE, **query)
        yield from page.entries
        if page.next_cursor is None:
            return
        query["cursor"] = page.next_cursor


def past_moment(name: str, given: Time | None, time_zone: str | None = None) -> str | None:
    """A time with no zone is in `time_zone`, or else this machine's."""
    if given is None:
        return None
    with suppress(InvalidError, ValueError, OverflowError, OSError):
        time = given if isinstance(given, timedelta) else _parsed(str(given), time_zone)
        if time_zone and isinstance(time, datetime) and time.tzinfo is None:
            time = time.replace(tzinfo=ZoneInfo(time_zone))
        return (datetime.now(UTC) - time if isinstance(time, timedelta) else time.astimezone(UTC)).isoformat()
    raise InvalidError(f"{name}: {given!r} is not a time; write 2030-01-31 14:00, today, or how long ago, as 2h")


def _parsed(text: str, time_zone: str | None) -> datetime | timedelta:
    if (days := _DAYS_AGO.get(text.strip().lower())) is not None:
        day = datetime.now(ZoneInfo(time_zone) if time_zone else None) - timedelta(days=days)
        return datetime(day.year, day.month, day.day)
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        return timedelta(seconds=parse_duration(text))
