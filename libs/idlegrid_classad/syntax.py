"""The tree of a ClassAd expression."""

from __future__ import annotations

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
