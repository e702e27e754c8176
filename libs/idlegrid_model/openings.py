"""The moments at which a group of workers opens and closes."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from idlegrid_model.hours import is_open, parse_hours

_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)


def turns_between(hours: str, time_zone: str, start: datetime, end: datetime) -> list[datetime]:
    """In order, and strictly between the two. Each opens the group if it was closed, and otherwise closes it."""
    first, last = start.astimezone(UTC).date(), end.astimezone(UTC).date()
    days = (first + offset * _DAY for offset in range((last - first).days + 1))
    return [turn for day in days for turn in _turns_on(hours, time_zone, day) if start < turn < end]


@lru_cache(maxsize=16384)
def _turns_on(hours: str, time_zone: str, day: date) -> tuple[datetime, ...]:
    midnight, zone = datetime.combine(day, time(), UTC), ZoneInfo(time_zone)
    offsets = {moment.astimezone(zone).utcoffset() or timedelta() for moment in (midnight - _MINUTE, midnight + _DAY)}
    edges = {edge * _MINUTE for start, length in parse_hours(hours).spans for edge in (start, start + length)}
    candidates = {midnight + (edge - offset) % _DAY for edge in edges for offset in offsets}
    if len(offsets) > 1:
        # The clocks change, on a quarter of an hour, and may jump over an edge.
        candidates.update(midnight + minute * _MINUTE for minute in range(0, 24 * 60, 15))
    return tuple(
        each
        for each in sorted(candidates)
        if is_open(hours, time_zone, each) != is_open(hours, time_zone, each - _MINUTE)
    )
