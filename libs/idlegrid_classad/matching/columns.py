"""One value for each party of a side, compared with a constant all at once."""

from __future__ import annotations

from collections.abc import Callable
from math import isnan
from typing import Any, TypeAlias

from idlegrid_classad.limits import Budget
from idlegrid_classad.matching.bitsets import set_of, without
from idlegrid_classad.matching.orders import Order
from idlegrid_classad.values import ERROR, NUMBERS, SCALARS, UNDEFINED, Value, fold

Truth: TypeAlias = tuple[int, int, int]
"""The parties for which something is true, false and undefined. For the rest it is an error."""

View: TypeAlias = Callable[[Any], Any]
"""A value's sorting key, or None to leave it out."""

_EXACT_IN_A_FLOAT = 2**53


def _number(value: Any) -> float | None:
    return float(value) if type(value) in NUMBERS and value == value else None


def _integer(value: Any) -> int | None:
    return value if type(value) is int else None


def _text(value: Any) -> str | None:
    return fold(value) if type(value) is str else None


def _cased(value: Any) -> str | None:
    return value if type(value) is str else None


def _identity(value: Any) -> str | None:
    if type(value) is float:
        return None if isnan(value) else repr(value + 0.0)  # The sum of -0.0 and 0.0 is 0.0.
    return repr(value) if type(value) in SCALARS else None


def _oddity(value: Any) -> str | None:
    if value is UNDEFINED or value is ERROR:
        return str(value.value)
    if type(value) is float and isnan(value):
        return "nan"
    return "list" if type(value) is tuple else None


def _score(value: Any) -> float:
    return _number(value) or 0.0


class Column:
    """Answers as the language's operators would, were they applied to each party's value."""

    __slots__ = ("_get", "_meter", "_orders")

    def __init__(self, get: Callable[[int], Value], meter: Budget) -> None:
        self._get, self._meter = get, meter
        self._orders: dict[View, Order] = {}

    def forget(self, slots: int) -> None:
        """To be called when these parties' values change or go."""
        for order in self._orders.values():
            order.forget(slots)

    def compare(self, operator: str, value: Value, among: int) -> Truth:
        """`party's value OPERATOR value`. They may not both be lists or times."""
        if operator == "=?=" or operator == "=!=":
            key = _identity(value)
            same = 0 if key is None else self._order(_identity).split(key, among)[1]
            return (same, among ^ same, 0) if operator == "=?=" else (among ^ same, same, 0)
        if value is UNDEFINED:
            return 0, 0, among ^ self.those("error", among)
        if value is ERROR:
            return 0, 0, 0
        less, equal, ordered = self._split(value, among)
        comparable = ordered
        if ordered != among and type(value) in NUMBERS:
            comparable |= self.those("nan", among ^ ordered)
        true = _chosen(operator, less, equal, ordered if value == value else 0, comparable)
        return true, comparable ^ true, self.those("undefined", among ^ comparable)

    def beginning(self, prefix: str, among: int) -> Truth:
        """`regexp("^prefix", party's value)`, where the prefix is plain ASCII."""
        before, _, texts = self._order(_cased).split(prefix, among)
        true = self._order(_cased).split(prefix[:-1] + chr(ord(prefix[-1]) + 1), texts ^ before)[0]
        return true, texts ^ true, self.those("undefined", among ^ texts)

    def those(self, oddity: str, among: int) -> int:
        """Those whose value is "undefined", "error", "nan" or a "list"."""
        return among and self._order(_oddity).split(oddity, among)[1]

    def _split(self, value: Any, among: int) -> tuple[int, int, int]:
        if type(value) is str:
            return self._order(_text).split(fold(value), among)
        if type(value) not in NUMBERS:
            return 0, 0, 0
        if value != value:
            return 0, 0, self._order(_number).split(0.0, among)[2]
        less, equal, numbers = self._order(_number).split(float(value), among)
        if equal and type(value) is int and abs(value) >= _EXACT_IN_A_FLOAT:
            smaller, same, integers = self._order(_integer).split(value, equal)
            return less | smaller, (equal ^ integers) | same, numbers
        return less, equal, numbers

    def _order(self, view: View) -> Order:
        if view not in self._orders:
            get = self._get
            self._orders[view] = Order(lambda slot: view(get(slot)), self._meter)
        return self._orders[view]


def _chosen(operator: str, less: int, equal: int, ordered: int, comparable: int) -> int:
    if operator == "==":
        return equal
    if operator == "!=":
        return comparable ^ equal
    below = less if operator in ("<", ">=") else less | equal
    return below if operator[0] == "<" else ordered ^ below


class StoredColumn(Column):
    """A column that keeps the values itself."""

    __slots__ = ("_cells", "known")

    def __init__(self, meter: Budget) -> None:
        self._cells: list[Value] = []
        self.known = 0
        super().__init__(self._cells.__getitem__, meter)

    def top(self, among: int) -> tuple[float, int]:
        """The highest of the values as ranks, and those that have it."""
        return self._order(_score).top(among, self.known)

    def store(self, values: dict[int, Value]) -> None:
        self._cells += [UNDEFINED] * (max(values, default=-1) + 1 - len(self._cells))
        for slot, value in values.items():
            self._cells[slot] = value
        slots = set_of(list(values))
        self.forget(slots)
        self.known |= slots

    def forget(self, slots: int) -> None:
        super().forget(slots)
        self.known = without(self.known, slots)
