"""Functions that order strings by the numbers in them, so that 1.9 comes before 1.10."""

from collections.abc import Callable
from itertools import zip_longest
from operator import eq, ge, gt, le, lt

from idlegrid_classad.functions.kinds import as_text
from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.values import ERROR, UNDEFINED, Value, encoded

_DIGITS = b"0123456789"


@builtin("versioncmp", strict=(UNDEFINED, ERROR))
def _compare(meter: Meter, left: Value, right: Value) -> int:
    first, second = encoded(as_text(left, meter)), encoded(as_text(right, meter))
    meter.spend(2 + min(len(first), len(second)) // 8)
    for position, (a, b) in enumerate(zip_longest(first, second, fillvalue=0)):
        if a != b:
            start = len(first[:position].rstrip(_DIGITS))
            return _compare_numbers(_number_at(first, start), _number_at(second, start)) or a - b
    return 0


def _number_at(text: bytes, start: int) -> bytes:
    return text[start : len(text) - len(text[start:].lstrip(_DIGITS))]


def _compare_numbers(left: bytes, right: bytes) -> int:
    """Zero leaves it to the first character that differs. Leading zeros make a number a fraction, as in strverscmp."""
    if not left or not right:
        return 0
    left_zeros, right_zeros = (len(digits) - max(len(digits.lstrip(b"0")), 1) for digits in (left, right))
    return right_zeros - left_zeros if left_zeros or right_zeros else len(left) - len(right)


def _declare(name: str, holds: Callable[[int, int], bool]) -> None:
    builtin(name, strict=(UNDEFINED, ERROR))(lambda meter, left, right: holds(_compare(meter, left, right), 0))


for _suffix, _holds in {"GT": gt, "GE": ge, "LT": lt, "LE": le, "EQ": eq}.items():
    _declare(f"version{_suffix}", _holds)


@builtin("version_in_range")
def _in_range(meter: Meter, version: Value, lowest: Value, highest: Value) -> Value:
    if UNDEFINED in (lowest, highest):
        return UNDEFINED
    if version is UNDEFINED or ERROR in (version, lowest, highest):
        return ERROR
    return _compare(meter, lowest, version) <= 0 and _compare(meter, version, highest) <= 0
