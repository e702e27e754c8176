"""The hours of the week in which a group's workers may be used, as people type them. They follow the wall clock."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from idlegrid_model.errors import InvalidError
from idlegrid_model.words import suggestion

_DAY = 24 * 60
_WEEK = 7 * _DAY
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EVERY_DAY = list(range(7))
_SETS_OF_DAYS = {"weekdays": [0, 1, 2, 3, 4], "weekends": [5, 6], "daily": _EVERY_DAY, "always": _EVERY_DAY}

_CLOCK = r"(\d{1,2})(?::(\d\d))? ?([ap]m)?"
_SPAN = re.compile(rf"{_CLOCK}-{_CLOCK}", re.ASCII)
_PART = re.compile(r"([a-z,-]*) ?(\d.*)?", re.ASCII)
# A comma with nothing but days on both sides of it makes a list of days.
_BETWEEN_PARTS = re.compile(r" ?(?:, |(?<=\d),|(?<=[ap]m),|,(?=\d))")
_FORM = "write days, times or both, such as 'mon-fri 18:00-08:00, sat-sun'"


class Hours(NamedTuple):
    spans: tuple[tuple[int, int], ...]
    """In minutes: the start, from Monday's midnight, and the length."""

    def minutes_until_open(self, local: datetime) -> int | None:
        now = local.weekday() * _DAY + local.hour * 60 + local.minute
        waits = (0 if (now - start) % _WEEK < length else (start - now) % _WEEK for start, length in self.spans)
        return min(waits, default=None)


@lru_cache(maxsize=1024)
def parse_hours(text: str) -> Hours:
    """A span past midnight belongs to the day on which it starts."""
    plain = re.sub(" ?[-\u2013\u2014] ?| to ", "-", " ".join(text.lower().split()))
    if plain == "never":
        return Hours(())
    try:
        return Hours(tuple(sorted({span for rule in plain.split(";") for span in _spans(rule.strip())})))
    except InvalidError as error:
        raise InvalidError(f"the hours {text[:100]!r} cannot be read: {error}") from None


def check_time_zone(name: str) -> str:
    """Returns the name as the time zone database spells it."""
    zones = _zones()
    if name.lower() in zones:
        return zones[name.lower()]
    in_city = [zone for key, zone in zones.items() if key.endswith("/" + name.lower().replace(" ", "_"))]
    hint = f"; did you mean {min(in_city)!r}?" if in_city else suggestion(name, zones.values())
    raise InvalidError(f"{name!r} is not a time zone{hint or '; give a name such as Europe/Berlin or UTC'}")


def is_open(hours: str | None, time_zone: str, at: datetime) -> bool:
    return hours is None or parse_hours(hours).minutes_until_open(at.astimezone(ZoneInfo(time_zone))) == 0


def next_opening(hours: str | None, time_zone: str, at: datetime) -> datetime | None:
    """In that time zone: `at` itself if it is within the hours, and None if no time is."""
    zone = ZoneInfo(time_zone)
    local = at.astimezone(zone)
    while wait := (0 if hours is None else parse_hours(hours).minutes_until_open(local)):
        moment = local.astimezone(UTC).replace(second=0, microsecond=0)
        later = (moment + timedelta(minutes=wait)).astimezone(zone)
        if later.utcoffset() != local.utcoffset():
            # The clocks change on the way, and they do that on a quarter of an hour.
            later = (moment + timedelta(minutes=min(wait, 15 - moment.minute % 15))).astimezone(zone)
        local = later
    return None if wait is None else local


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}


def _spans(rule: str) -> Iterator[tuple[int, int]]:
    """Times without days continue the times before them, or else hold for every day."""
    continued, lone_day = _EVERY_DAY, None
    for part in _BETWEEN_PARTS.split(rule):
        match = _PART.fullmatch(part)
        if not part or match is None:
            raise InvalidError(_FORM)
        named, times = match.groups()
        days = [day for word in named.split(",") for day in _days(word)] if named else continued
        if lone_day and named and times:
            raise InvalidError(
                f"write '{lone_day},{named} {times}' for those times on both, or '{lone_day}; {part}' for a whole day"
            )
        start, length = _span(times) if times else (0, _DAY)
        yield from ((day * _DAY + start, length) for day in days)
        continued = days if times else _EVERY_DAY
        lone_day = named if len(days) == 1 and not times else None


def _days(word: str) -> list[int]:
    for name, days in _SETS_OF_DAYS.items():
        if word in (name, name.removesuffix("s")):
            return days
    first, dash, last = word.partition("-")
    start, end = _day(first), _day(last if dash else first)
    return [(start + offset) % 7 for offset in range((end - start) % 7 + 1)]


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) >= 2 and f"{name}s".startswith(word):
            return number
    raise InvalidError(f"{word!r} is not a day{suggestion(word, [*_DAYS, *_SETS_OF_DAYS]) or f'; {_FORM}'}")


def _span(times: str) -> tuple[int, int]:
    match = _SPAN.fullmatch(times)
    if match is None:
        raise InvalidError(f"{times!r} is not a span of time; {_FORM}")
    start, end = _minute(*match.groups()[:3]), _minute(*match.groups()[3:])
    if bool(match[3]) != bool(match[6]) or (0 < end < start <= 12 * 60 and not (match[6] or match[4][0] == "0")):
        raise InvalidError(f"{times!r} can be read in two ways; use a 24-hour clock, as in 09:00-17:00 or 09:00-05:00")
    return start % _DAY, (end - start) % _DAY or _DAY


def _minute(hour: str, minute: str | None, half: str | None) -> int:
    hours, minutes = int(hour), int(minute or 0)
    if minutes > 59 or hours * 60 + minutes > _DAY or (half and not 1 <= hours <= 12):
        raise InvalidError(f"{hours}:{minutes:02}{half or ''} is not a time of day")
    return (hours % 12 + 12 * (half == "pm") if half else hours) * 60 + minutes
