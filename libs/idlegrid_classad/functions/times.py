"""Functions of moments and spans of time."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

from idlegrid_classad.functions.kinds import as_integer, span_text, truncated
from idlegrid_classad.functions.registry import ALWAYS, builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.values import ERROR, UNDEFINED, AbsoluteTime, AdValue, RelativeTime, Table, Value, moment

_DAY = 86_400
_SPAN = r"""(?aix) (-?) (?: (\d+) \s* [d+] )? \s* (?: (\d+) \s* (?: h | :(?=.*[:m]) ) )? \s* (?: (\d+) \s* [m:] )?
    \s* (?: (\d+ (?:\.\d*)?) \s* s? )?"""
_LONGEST_TIME = 40


@builtin("time", dynamic_below=ALWAYS)
def _now() -> int:
    return int(time.time())


@builtin("currentTime", dynamic_below=ALWAYS)
def _current_time() -> Value:
    return _local(_now())


@builtin("timeZoneOffset", dynamic_below=ALWAYS)
def _time_zone_offset() -> Value:
    return RelativeTime(float(time.localtime().tm_gmtoff))


@builtin("dayTime", dynamic_below=ALWAYS)
def _day_time() -> Value:
    return RelativeTime(float((_now() + time.localtime().tm_gmtoff) % _DAY))


def _local(seconds: int) -> Value:
    try:
        return moment(seconds, time.localtime(seconds).tm_gmtoff)
    except (OverflowError, OSError):
        return ERROR


def _as_moment(value: Value | None) -> Value:
    if value is None:
        return _current_time()
    if type(value) is int or type(value) is float:
        return _local(truncated(value))
    return value if isinstance(value, AbsoluteTime) else ERROR


@builtin("absTime", dynamic_below=1)
def _absolute_time(value: Value | None = None, offset: Value | None = None) -> Value:
    if value is UNDEFINED:
        return UNDEFINED
    when = _read_moment(value) if isinstance(value, str) else _as_moment(value)
    if offset is None or not isinstance(when, AbsoluteTime):
        return when
    east = as_integer(offset)
    return ERROR if east is None else moment(when.seconds, east)


def _read_moment(text: str) -> Value:
    try:
        when = datetime.fromisoformat(text.strip())
    except ValueError:
        return ERROR
    offset = when.utcoffset()
    if offset is not None:
        return moment(int(when.timestamp()), int(offset.total_seconds()))
    as_if_utc = int(when.replace(tzinfo=UTC).timestamp())
    nearby = _local(as_if_utc)
    return _local(as_if_utc - nearby.offset) if isinstance(nearby, AbsoluteTime) else ERROR


@builtin("relTime", takes=({int, float, str, AbsoluteTime, RelativeTime},), strict=(UNDEFINED,))
def _relative_time(meter: Meter, value: int | float | str | AbsoluteTime | RelativeTime) -> Value:
    if not isinstance(value, str):
        return RelativeTime(float(value if isinstance(value, int | float) else value.seconds))
    meter.spend(len(value))
    found = re.fullmatch(_SPAN, " ".join(value.split())) if len(value) <= _LONGEST_TIME else None
    if found is None or not any(found.groups()[1:]):
        return ERROR
    seconds = sum(float(part or 0) * unit for part, unit in zip(found.groups()[1:], (_DAY, 3600, 60, 1), strict=True))
    return RelativeTime(-seconds if found[1] else seconds)


@builtin("interval")
def _interval(value: Value) -> Value:
    seconds = as_integer(value)
    return ERROR if seconds is None else span_text(seconds, first_width=1)


@builtin("formatTime", dynamic_below=1)
def _format_time(meter: Meter, value: Value | None = None, form: Value = "%c") -> Value:
    when = _as_moment(value)
    if not isinstance(when, AbsoluteTime) or not isinstance(form, str):
        return ERROR
    meter.spend(5 + 2 * len(form))
    if re.search(r"%[-_0^#+]*+[1-9][0-9]{2}", form):  # C's strftime would pad to any width.
        return ERROR
    try:
        return when.wall_clock().strftime(form)
    except ValueError:
        return ERROR


def _moment_parts(when: AbsoluteTime) -> dict[str, Value]:
    clock = when.wall_clock()
    date: dict[str, Value] = {"Type": "AbsoluteTime", "Year": clock.year, "Month": clock.month, "Day": clock.day}
    return date | {"Hours": clock.hour, "Minutes": clock.minute, "Seconds": clock.second, "Offset": when.offset}


def _span_parts(seconds: int) -> dict[str, Value]:
    sign, size = -1 if seconds < 0 else 1, abs(seconds)
    parts = {"Days": size // _DAY, "Hours": size // 3600 % 24, "Minutes": size // 60 % 60, "Seconds": size % 60}
    return {name: sign * part for name, part in parts.items()}


@builtin("splitTime", strict=(UNDEFINED,))
def _split_time(place: AdValue, meter: Meter, value: Value) -> Value:
    meter.spend(10)
    if isinstance(value, RelativeTime):
        whole = truncated(value.seconds)
        parts = {"Type": "RelativeTime", **_span_parts(whole)}
        parts["Seconds"] = value.seconds - whole + (abs(whole) % 60) * (-1 if whole < 0 else 1)
    elif isinstance(when := _as_moment(value), AbsoluteTime):
        parts = _moment_parts(when)
    else:
        return ERROR
    return AdValue(Table(parts), place.my, place.target, place)


def _declare_part(name: str, of_moment: Callable[[datetime], int] | None) -> None:
    @builtin(f"get{name}")
    def part(value: Value) -> Value:
        if isinstance(value, RelativeTime):
            return _span_parts(truncated(value.seconds)).get(name, ERROR)
        here = _local(value.seconds) if isinstance(value, AbsoluteTime) else ERROR
        return of_moment(here.wall_clock()) if of_moment and isinstance(here, AbsoluteTime) else ERROR


_declare_part("Year", lambda clock: clock.year)
_declare_part("Month", lambda clock: clock.month)
_declare_part("DayOfYear", lambda clock: clock.timetuple().tm_yday - 1)
_declare_part("DayOfMonth", lambda clock: clock.day)
_declare_part("DayOfWeek", lambda clock: clock.isoweekday() % 7)
_declare_part("Days", None)
_declare_part("Hours", lambda clock: clock.hour)
_declare_part("Minutes", lambda clock: clock.minute)
_declare_part("Seconds", lambda clock: clock.second)
