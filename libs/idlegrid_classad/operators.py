"""The operators that evaluate all their operands."""

import operator
from collections.abc import Callable
from math import copysign, inf, isnan, nan
from typing import Any

from idlegrid_classad.values import (
    ERROR,
    NUMBERS,
    UNDEFINED,
    AbsoluteTime,
    AdValue,
    RelativeTime,
    Value,
    fold,
    moment,
    truth,
    wrap,
)

Operation = Callable[[Any, Any], Value]

_TIMES = (AbsoluteTime, RelativeTime)


def _mismatch(left: Value, right: Value) -> Value:
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(holds: Callable[[Any, Any], bool]) -> Operation:
    def compare(left: Any, right: Any) -> Value:
        kind, other = type(left), type(right)
        if kind is other:
            if kind is str:
                return holds(fold(left), fold(right))
            if kind in NUMBERS:
                return holds(left, right)
            if kind in _TIMES:
                return holds(left.seconds, right.seconds)
        elif kind in NUMBERS and other in NUMBERS:
            return holds(float(left), float(right))
        return _mismatch(left, right)

    return compare


def _identical(left: Any, right: Any) -> Value:
    if type(left) is not type(right):
        return False
    return ERROR if type(left) in (tuple, AdValue) else bool(left == right)


def _not_identical(left: Value, right: Value) -> Value:
    return _not(_identical(left, right))


def _arithmetic(symbol: str, on_integers: Operation, on_reals: Operation) -> Operation:
    def calculate(left: Any, right: Any) -> Value:
        kind, other = type(left), type(right)
        if kind not in NUMBERS or other not in NUMBERS:
            return _on_times(symbol, left, right)
        if kind is float or other is float:
            result = on_reals(float(left), float(right))
            return ERROR if result == inf else result
        return on_integers(int(left), int(right))

    return calculate


def _on_times(symbol: str, left: Value, right: Value) -> Value:
    match left, symbol, right:
        case AbsoluteTime(end), "-", AbsoluteTime(start):
            return RelativeTime(float(end - start))
        case (AbsoluteTime(start, offset), "+" | "-", RelativeTime(span)) | (
            RelativeTime(span),
            "+",
            AbsoluteTime(start, offset),
        ) if abs(span) < 2**63:
            return moment(start + int(span if symbol == "+" else -span), offset)
        case (
            (RelativeTime(a), "+" | "-", RelativeTime(b))
            | (RelativeTime(a), "*" | "/", int(b) | float(b))
            | (int(a) | float(a), "*", RelativeTime(b))
        ) if bool not in (type(a), type(b)):
            seconds = BINARY[symbol](a, b)
            return RelativeTime(seconds) if isinstance(seconds, float) else ERROR
    return _mismatch(left, right)


def _quotient(left: int, right: int) -> Value:
    if not right:
        return ERROR
    size = abs(left) // abs(right)
    return min(size, 2**63 - 1) if (left < 0) == (right < 0) else -size


def _remainder(left: int, right: int) -> Value:
    if not right:
        return ERROR
    size = abs(left) % abs(right)
    return -size if left < 0 else size


def _real_quotient(left: float, right: float) -> float:
    if right:
        return left / right
    return nan if not left or isnan(left) else copysign(inf, left) * copysign(1, right)


def _bitwise(calculate: Callable[[int, int], int]) -> Operation:
    return lambda left, right: (
        wrap(calculate(left, right)) if type(left) is int and type(right) is int else _mismatch(left, right)
    )


def _not(value: Value) -> Value:
    verdict = truth(value)
    return not verdict if isinstance(verdict, bool) else verdict


def _negative(value: Any) -> Value:
    if type(value) is int:
        return wrap(-value)
    if type(value) is float:
        return -value
    return RelativeTime(-value.seconds) if type(value) is RelativeTime else _mismatch(value, value)


BINARY: dict[str, Operation] = {
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "=?=": _identical,
    "=!=": _not_identical,
    "+": _arithmetic("+", lambda left, right: wrap(left + right), operator.add),
    "-": _arithmetic("-", lambda left, right: wrap(left - right), operator.sub),
    "*": _arithmetic("*", lambda left, right: wrap(left * right), operator.mul),
    "/": _arithmetic("/", _quotient, _real_quotient),
    "%": _arithmetic("%", _remainder, lambda left, right: ERROR),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda left, right: left << right % 64),
    ">>": _bitwise(lambda left, right: left >> right % 64),
    ">>>": _bitwise(lambda left, right: left % 2**64 >> right % 64),
}

UNARY: dict[str, Callable[[Any], Value]] = {
    "!": _not,
    "-": _negative,
    "+": lambda value: value if type(value) in (int, float, RelativeTime) else _mismatch(value, value),
    "~": lambda value: ~value if type(value) is int else _mismatch(value, value),
}
