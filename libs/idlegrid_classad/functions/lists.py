"""Functions of lists."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.limits import Meter
from idlegrid_classad.operators import BINARY
from idlegrid_classad.values import ERROR, NUMBERS, UNDEFINED, AdValue, Value, encoded

Items = tuple[Value, ...]
Summary = Callable[[list[Any]], Value]

_COMPARISONS = {symbol: BINARY[symbol] for symbol in ("<", "<=", "==", "!=", ">", ">=")} | {
    "is": BINARY["=?="],
    "isnt": BINARY["=!="],
}


@builtin("size", takes=({str, tuple, AdValue},), strict=(UNDEFINED,))
def _size(value: str | Items | AdValue) -> Value:
    if isinstance(value, AdValue):
        return len(value.own.by_key)
    return len(encoded(value) if isinstance(value, str) else value)


@builtin("member", strict=(UNDEFINED, ERROR))
def _member(meter: Meter, wanted: Value, items: Value) -> Value:
    return _contains(meter, items, "==", wanted)


@builtin("identicalMember")
def _identical_member(meter: Meter, wanted: Value, items: Value) -> Value:
    return UNDEFINED if items is UNDEFINED else _contains(meter, items, "=?=", wanted)


def _contains(meter: Meter, items: Value, operator: str, wanted: Value) -> Value:
    if not isinstance(items, tuple) or isinstance(wanted, tuple | AdValue):
        return ERROR
    _pay_for_comparing(meter, items, wanted)
    equal = BINARY[operator]
    return any(equal(item, wanted) is True for item in items)


def _pay_for_comparing(meter: Meter, items: Items, value: Value) -> None:
    meter.spend(len(items) * (1 + meter.steps_for(value)) // 2)


def _declare_comparison(name: str, decisive: bool) -> None:
    @builtin(name)
    def compare(meter: Meter, operator: Value, items: Value, value: Value) -> Value:
        if operator is UNDEFINED or (isinstance(operator, str) and items is UNDEFINED):
            return UNDEFINED
        if not isinstance(operator, str) or operator not in _COMPARISONS or not isinstance(items, tuple):
            return ERROR
        _pay_for_comparing(meter, items, value)
        for item in items:
            verdict = _COMPARISONS[operator](item, value)
            if verdict is ERROR or (verdict is True) is decisive:
                return ERROR if verdict is ERROR else decisive
        return not decisive


_declare_comparison("anyCompare", decisive=True)
_declare_comparison("allCompare", decisive=False)


def _sum(numbers: list[Any]) -> Value:
    return reduce(BINARY["+"], numbers) if numbers else 0


def _average(numbers: list[Any]) -> Value:
    return BINARY["/"](_sum(numbers), float(len(numbers))) if numbers else 0


def _extreme(choose: Callable[[list[Any]], Any]) -> Summary:
    def extreme(numbers: list[Any]) -> Value:
        if len(numbers) < 2:
            return numbers[0] if numbers else UNDEFINED
        return float(choose(numbers)) if float in map(type, numbers) else int(choose(numbers))

    return extreme


SUMMARIES: dict[str, Summary] = {"sum": _sum, "avg": _average, "min": _extreme(min), "max": _extreme(max)}


def _declare_summary(name: str, summary: Summary) -> None:
    @builtin(name, takes=(tuple,), strict=(UNDEFINED,))
    def summarise(meter: Meter, items: Items) -> Value:
        meter.spend(len(items))
        numbers = [item for item in items if item is not UNDEFINED]
        return summary(numbers) if NUMBERS.issuperset(map(type, numbers)) else ERROR


for _name, _summary in SUMMARIES.items():
    _declare_summary(_name, _summary)
