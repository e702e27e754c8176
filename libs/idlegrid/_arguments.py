"""The forms in which Python callers give paths, names and times."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from os import PathLike
from typing import TypeVar

import msgspec

from idlegrid_model.errors import InvalidError
from idlegrid_model.units import parse_duration

T = TypeVar("T")

StrPath = str | PathLike[str]
WorkflowSource = StrPath | Mapping[str, object]

Names = Iterable[str] | str
"""Text has commas between them."""

Duration = float | str | timedelta
"""Seconds, or as typed: `10m`."""

Moment = str | float | datetime | timedelta
"""As typed after --deadline; or so long from now."""

Time = date | timedelta | str
"""In the past, where a duration stands for so long ago."""

_DAYS_AGO = {"today": 0, "yesterday": 1}


def seconds_in(duration: Duration | None) -> float | None:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    return parse_duration(duration) if isinstance(duration, str) else duration


def converted(values: Mapping[str, object], kind: type[T]) -> T:
    """Keywords as a request, with an error that names the one of the wrong type."""
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        message = re.sub(r"Expected (.*) - at `\$\.(\w+).*", r"\2: expected \1", str(error))
        raise InvalidError(message.replace("`float`", "a number").replace("`int`", "a whole number")) from None


def past_moment(name: str, given: Time | None, time_zone: str | None = None) -> str | None:
    """A time with no zone is in `time_zone`, or else this machine's."""
    if given is None:
        return None
    with suppress(InvalidError, ValueError, OverflowError, OSError):
        time = given if isinstance(given, timedelta) else _parsed(str(given), time_zone)
        if time_zone and isinstance(time, datetime) and time.tzinfo is None:
            time = time.replace(tzinfo=_zone(time_zone))
        return (datetime.now(UTC) - time if isinstance(time, timedelta) else time.astimezone(UTC)).isoformat()
    raise InvalidError(f"{name}: {given!r} is not a time; write 2030-01-31 14:00, today, or how long ago, as 2h")


def _parsed(text: str, time_zone: str | None) -> datetime | timedelta:
    if (days := _DAYS_AGO.get(text.strip().lower())) is not None:
        day = datetime.now(_zone(time_zone)) - timedelta(days=days)
        return datetime(day.year, day.month, day.day)
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        return timedelta(seconds=parse_duration(text))


def _zone(name: str | None) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    return ZoneInfo(name) if name else None
