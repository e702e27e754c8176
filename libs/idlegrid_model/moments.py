"""Points in time as people type them."""

import re
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from idlegrid_model.errors import InvalidError
from idlegrid_model.units import parse_duration

TYPED_IN: ContextVar[tzinfo | None] = ContextVar("typed_in", default=None)
"""The user's time zone, where what they have typed is read on another machine than theirs."""

_CLOCK = r"(\d{1,2}):(\d\d)(?::(\d\d)(\.\d+)?)?"
_DATED = re.compile(rf"(\d{{4}}-\d\d-\d\d)(?:[Tt ] *{_CLOCK} *([Zz]|[+-]\d\d(?::?\d\d)?)?)?", re.ASCII)
_DAYS_AGO = {"today": 0, "yesterday": 1}
_FORMS = "give +10m, a local time such as 18:30 or 'YYYY-MM-DD 18:30', or RFC 3339"


def seconds_ahead(text: str) -> float | None:
    """Of `now`, `+10m` or `10m`; None for any other form."""
    typed = text.strip().lower()
    if typed == "now":
        return 0.0
    is_relative = typed.startswith("+") or re.fullmatch(r"([\d.]+ *(ms|s|min|m|h|d) *)+", typed, re.ASCII)
    return parse_duration(typed.removeprefix("+")) if is_relative else None


def parse_moment(text: str, now: datetime, zone: tzinfo | None = None) -> datetime:
    """In UTC. A time with no offset is in `zone`, or else this machine's; one with no date is its next occurrence."""
    try:
        if (seconds := seconds_ahead(text)) is not None:
            return (now + timedelta(seconds=seconds)).astimezone(UTC)
        if match := _DATED.fullmatch(text.strip()):
            dated = _dated(match)
            return dated.astimezone(UTC) if dated.tzinfo else _local(dated, zone, text)
        if match := re.fullmatch(_CLOCK, text.strip(), re.ASCII):
            here = now.astimezone(zone).replace(tzinfo=None)
            today = datetime.combine(here.date(), _clock(*match.groups()))
            return _local(today if today > here else today + timedelta(days=1), zone, text)
    except (ValueError, OverflowError, OSError) as error:
        raise InvalidError(f"{text[:60]!r} is not a time: {error}") from None
    raise InvalidError(f"{text[:60]!r} is not a time: {_FORMS}")


def past_moment(given: date | timedelta | str, now: datetime, zone: tzinfo | None = None) -> datetime:
    """In UTC. A duration stands for so long ago. A time with no offset is in `zone`, or else this machine's."""
    text = str(given).strip()
    with suppress(InvalidError, ValueError, OverflowError, OSError):
        if (days := _DAYS_AGO.get(text.lower())) is not None:
            text = str(now.astimezone(zone).date() - timedelta(days=days))
        if match := _DATED.fullmatch(text):
            dated = _dated(match)
            return dated.replace(tzinfo=dated.tzinfo or zone).astimezone(UTC)
        return now - (given if isinstance(given, timedelta) else timedelta(seconds=parse_duration(text)))
    raise InvalidError(f"{given!r} is not a time; write 2030-01-31 14:00, today, or how long ago, as 2h")


def portable_moment(value: str | datetime | timedelta, now: datetime) -> str:
    """Text that means the same on any machine. A relative time stays so, since the grid's clock is the one to go by."""
    if isinstance(value, timedelta):
        if value < timedelta():
            raise InvalidError(f"a time {-value} ago has passed")
        return f"+{value.total_seconds():.3f}s"
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    moment = parse_moment(value, now, TYPED_IN.get())
    return value.strip() if seconds_ahead(value) is not None else moment.isoformat()


def parse_portable_moment(text: str, now: datetime) -> datetime:
    """As a service reads it, which cannot know the sender's time zone."""
    moment = parse_moment(text, now, UTC)
    if seconds_ahead(text) is None and not ((match := _DATED.fullmatch(text.strip())) and match[6]):
        raise InvalidError(f"{text[:60]!r} has no time zone: give +10m, or RFC 3339 such as 2030-01-07T18:30:00Z")
    return moment


def _dated(match: re.Match[str]) -> datetime:
    """Naive, unless it was typed with an offset."""
    naive = datetime.combine(date.fromisoformat(match[1]), _clock(*match.groups()[1:5]))
    return datetime.fromisoformat(naive.isoformat() + match[6].upper()) if match[6] else naive


def _clock(hour: str | None, minute: str | None, second: str | None, fraction: str | None) -> time:
    return time(int(hour or 0), int(minute or 0), int(second or 0), int(float(fraction or 0) * 1e6))


def _local(naive: datetime, zone: tzinfo | None, text: str) -> datetime:
    moment = naive.replace(tzinfo=zone).astimezone(UTC)
    if moment.astimezone(zone).replace(tzinfo=None) != naive:
        raise InvalidError(f"{text!r} is skipped when the clocks go forward; give another time")
    return moment
