"""The tree of a ClassAd expression."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import TypeAlias

from msgspec import Struct


class Special(Enum):
    UNDEFINED = "undefined"
    ERROR = "error"


class Scope(Enum):
    ANY = ""
    """A bare name: the ad's own attribute, or else the other ad's."""

    MY = "MY"
    TARGET = "TARGET"


class Literal(Struct, frozen=True):
    value: bool | int | float | str | Special


class Reference(Struct, frozen=True):
    name: str
    """As it was typed. Names ignore case."""

    scope: Scope = Scope.ANY


class Selection(Struct, frozen=True):
    base: Node
    name: str


class Subscript(Struct, frozen=True):
    base: Node
    index: Node


class Unary(Struct, frozen=True):
    operator: str
    operand: Node


class Binary(Struct, frozen=True):
    operator: str
    """`is` and `isnt` are kept as `=?=` and `=!=`."""

    left: Node
    right: Node


class Logical(Struct, frozen=True):
    """A run of `&&`, or of `||`. It is flat, so that a list of 500 machines is not 500 deep."""

    operator: str
    operands: tuple[Node, ...]


class Conditional(Struct, frozen=True):
    condition: Node
    then: Node
    otherwise: Node


class Call(Struct, frozen=True):
    function: str
    arguments: tuple[Node, ...]


class List(Struct, frozen=True):
    items: tuple[Node, ...]


class Record(Struct, frozen=True):
    attributes: tuple[tuple[str, Node], ...]


Node: TypeAlias = (
    Literal | Reference | Selection | Subscript | Unary | Binary | Logical | Conditional | Call | List | Record
)

KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})
SCOPES = {"my": Scope.MY, "self": Scope.MY, "target": Scope.TARGET, "other": Scope.TARGET}
WHOLE_ADS = frozenset({*SCOPES, "parent"})
CURRENT_TIME = "currenttime"
BUILT_IN_NAMES = WHOLE_ADS | {CURRENT_TIME}

DEFAULT = "?:"
"""The `Binary` operator that replaces undefined. It binds tighter than any other, even than `-` and `!`."""

_LOOSEST_FIRST = ["||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %"]
PRECEDENCE = {operator: level for level, row in enumerate(_LOOSEST_FIRST, 1) for operator in row.split()}


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Literal() | Reference():
            return ()
        case Binary():
            return node.left, node.right
        case Logical():
            return node.operands
        case Call():
            return node.arguments
        case List():
            return node.items
        case Unary():
            return (node.operand,)
        case Conditional():
            return node.condition, node.then, node.otherwise
        case Selection():
            return (node.base,)
        case Subscript():
            return node.base, node.index
        case Record():
            return tuple(value for _, value in node.attributes)


def levels(node: Node) -> Iterator[list[Node]]:
    """The nodes at each depth. It does not recurse, so it is safe on a tree whose depth is not yet known."""
    level = [node]
    while level:
        yield level
        level = [child for parent in level for child in children(parent)]


def walk(node: Node) -> Iterator[Node]:
    return (each for level in levels(node) for each in level)
