"""Functions that test a value's type, or convert it."""

import re
from math import inf, isfinite

from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.scopes import program_of
from idlegrid_classad.syntax import Literal, Record, Special
from idlegrid_classad.unparse import unparse
from idlegrid_classad.values import ERROR, UNDEFINED, AbsoluteTime, AdValue, RelativeTime, Value, fold, type_name

_TESTS = {
    "isUndefined": "undefined",
    "isError": "error",
    "isBoolean": "boolean",
    "isInteger": "integer",
    "isReal": "real",
    "isString": "string",
    "isList": "list",
    "isClassAd": "record",
    "isAbsTime": "absolute-time",
    "isRelTime": "relative-time",
}

# What C's strtod reads from the start of a string.
_LEADING_NUMBER = r"""(?aix) \s*+ ( [-+]? (?:
    (?P<hex> 0x[0-9a-f]+ (?:\.[0-9a-f]*)? (?:p[-+]?\d+)? ) | (?: \d+\.?\d* | \.\d+ ) (?:e[-+]?\d+)? | inf | nan ) )"""
_LONGEST_NUMBER = 400


def _declare_test(name: str, kind: str) -> None:
    builtin(name)(lambda value: type_name(value) == kind)


for _name, _kind in _TESTS.items():
    _declare_test(_name, _kind)


def as_real(value: Value) -> float | None:
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, AbsoluteTime | RelativeTime):
        return float(truncated(value.seconds))
    found = re.match(_LEADING_NUMBER, value[:_LONGEST_NUMBER]) if isinstance(value, str) else None
    if found is None:
        return None
    try:
        return float.fromhex(found[1]) if found["hex"] else float(found[1])
    except OverflowError:
        return -inf if found[1].startswith("-") else inf


def truncated(number: float) -> int:
    """What does not fit becomes the smallest integer, as in HTCondor."""
    return int(number) if -(2**63) <= number < 2**63 else -(2**63)


def as_integer(value: Value) -> int | None:
    if isinstance(value, int):
        return int(value)
    real = as_real(value)
    return None if real is None else truncated(real)


def as_text(value: Value, meter: Meter) -> str:
    match value:
        case str():
            return value
        case float() if isfinite(value):
            return f"{value:.15E}" if value else str(value)
        case float():
            return f'real("{str(value).upper().replace("NAN", "NaN")}")'
        case tuple():
            meter.spend(4 * len(value))
            items = [unparse(Literal(item)) if isinstance(item, str) else as_text(item, meter) for item in value]
            return f"{{ {','.join(items)} }}"
        case AdValue(ad):
            meter.spend(len(ad.by_key))
            keys = sorted(ad.by_key, key=lambda key: (len(key), key))
            record = Record(tuple([(ad.spellings[key], program_of(ad, key).inspect(meter)) for key in keys]))
            return f"[ {unparse(record)[1:-1]} ]"
        case AbsoluteTime():
            return _moment_text(value)
        case RelativeTime(seconds):
            return span_text(truncated(seconds), first_width=2)
    return unparse(Literal(value))


def span_text(seconds: int, first_width: int) -> str:
    """As in 1+02:03:04, without the leading parts that are zero."""
    minutes, second = divmod(abs(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    sign = "-" if seconds < 0 else ""
    if days:
        return f"{sign}{days}+{hour:02}:{minute:02}:{second:02}"
    first, *rest = [hour, minute, second][0 if hours else 1 if minutes else 2 :]
    return sign + ":".join([f"{first:0{first_width}}", *(f"{part:02}" for part in rest)])


def _moment_text(moment: AbsoluteTime) -> str:
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    clock = moment.wall_clock().replace(tzinfo=None).isoformat()
    return f"{clock}{'+' if moment.offset > 0 else '-'}{hours:02}:{minutes:02}"


@builtin("string", strict=(ERROR, UNDEFINED))
def _string(meter: Meter, value: Value) -> Value:
    return as_text(value, meter)


@builtin("int", strict=(UNDEFINED,))
def _int(value: Value) -> Value:
    return or_error(as_integer(value))


@builtin("real", strict=(UNDEFINED,))
def _real(value: Value) -> Value:
    return or_error(as_real(value))


@builtin("bool", strict=(UNDEFINED,))
def _bool(value: Value) -> Value:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(fold(value), UNDEFINED)
    real = as_real(value)
    return ERROR if real is None or isinstance(value, AbsoluteTime) else bool(real)


def or_error(number: int | float | None) -> int | float | Special:
    return ERROR if number is None else number
