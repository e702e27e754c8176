"""The forms in which Python callers give paths, names and times."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from os import PathLike
from typing import TypeVar

import msgspec

from idlegrid_model import moments
from idlegrid_model.errors import InvalidError, naming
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
    """As a query has it."""
    from zoneinfo import ZoneInfo

    if given is None:
        return None
    with naming(f"{name}: "):
        return moments.past_moment(given, datetime.now(UTC), ZoneInfo(time_zone) if time_zone else None).isoformat()
