"""What an expression evaluates to."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from math import isnan
from typing import Any, Final, TypeAlias

from msgspec import Struct

from idlegrid_classad.limits import MAX_NESTING
from idlegrid_classad.syntax import Call, List, Literal, Node, Record, Special

UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR

SCALARS = frozenset({bool, int, float, str, Special})
NUMBERS = frozenset({bool, int, float})

_CALENDAR = range(-62_135_596_800, 253_402_300_800)


class AbsoluteTime(Struct, frozen=True):
    seconds: int
    """Since 1970, in UTC."""

    offset: int
    """Of its time zone, in seconds east."""

    def wall_clock(self) -> datetime:
        zone = timezone(timedelta(seconds=self.offset))
        return datetime(1970, 1, 1, tzinfo=zone) + timedelta(seconds=self.seconds + self.offset)


class RelativeTime(Struct, frozen=True):
    seconds: float


class Tree:
    """The base of `Expression`, which is all that the modules beneath it need to know."""

    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def node(self) -> Node:
        return self._node


class Table:
    """The base of `ClassAd`: expressions and plain values by lower-cased name."""

    __slots__ = ("by_key", "spellings")

    def __init__(self, attributes: Mapping[str, object]) -> None:
        keys = list(map(str.lower, attributes))
        self.by_key: dict[str, Any] = dict(zip(keys, attributes.values(), strict=True))
        self.spellings = dict(zip(keys, attributes, strict=True))


class AdValue(Struct, eq=False):
    """An ad with its surroundings: both the value of `[a = 1]` and the place where an expression is evaluated."""

    own: Table
    my: Table
    """The outermost ad on this side. It is `own`, unless that is nested."""

    target: Table
    parent: AdValue | None = None


Value: TypeAlias = bool | int | float | str | Special | AbsoluteTime | RelativeTime | AdValue | tuple["Value", ...]

_TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "real",
    str: "string",
    tuple: "list",
    AdValue: "record",
    AbsoluteTime: "absolute-time",
    RelativeTime: "relative-time",
}


def type_name(value: Value) -> str:
    return value.value if isinstance(value, Special) else _TYPE_NAMES[type(value)]


def wrap(number: int) -> int:
    """To 64 bits."""
    return number if -(2**63) <= number < 2**63 else (number + 2**63) % 2**64 - 2**63


def moment(seconds: int, offset: int) -> AbsoluteTime | Special:
    """Error unless it lies in the years 1 to 9999."""
    return AbsoluteTime(seconds, offset) if seconds + offset in _CALENDAR and abs(offset) < 86_400 else ERROR


def truth(value: Value) -> bool | Special:
    if type(value) in NUMBERS:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def decoded(data: bytes) -> str:
    return data.decode(errors="replace")


def fold(text: str) -> str:
    """The form in which strings are compared. As in HTCondor, only ASCII letters have a case."""
    return text.lower() if text.isascii() else encoded(text).lower().decode(errors="surrogatepass")


def node_of(value: object, depth: int = 0) -> Node:
    """The tree that evaluates to a Python value. What lies too deep in it becomes error."""
    if isinstance(value, Tree):
        return value.node
    if isinstance(value, bool | Special):
        return Literal(value)
    if isinstance(value, str):
        return Literal(str.__str__(value))
    if isinstance(value, int):
        return Literal(wrap(int(value)))
    if isinstance(value, float):
        return Call("real", (Literal("NaN"),)) if isnan(value) else Literal(float(value))
    if value is None:
        return Literal(UNDEFINED)
    return _compound_node(value, depth + 1) if depth < MAX_NESTING - 2 else Literal(ERROR)


def _compound_node(value: object, depth: int) -> Node:
    if isinstance(value, list | tuple):
        return List(tuple([node_of(item, depth) for item in value]))
    if isinstance(value, AdValue | Mapping):
        table = value.own if isinstance(value, AdValue) else Table(value)
        return Record(tuple([(name, node_of(table.by_key[key], depth)) for key, name in table.spellings.items()]))
    if isinstance(value, AbsoluteTime):
        return Call("absTime", (Literal(value.seconds), Literal(value.offset)))
    if isinstance(value, RelativeTime):
        return Call("relTime", (node_of(value.seconds),))
    raise TypeError(f"a ClassAd cannot hold a {type(value).__name__}")
