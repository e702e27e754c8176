"""A folded clause as comparisons joined by logic, with its constants taken out.

`TARGET.Memory >= 512` and `TARGET.Memory >= 64` have one shape, and differ in the constant that fills its hole. So a
shape can be evaluated for one constant over a column of memories, or for one memory over a column of constants.
"""

from __future__ import annotations

import re
from typing import Protocol, TypeAlias

from msgspec import Struct

from idlegrid_classad.ads import Expression
from idlegrid_classad.matching.columns import Truth
from idlegrid_classad.matching.folding import value_of
from idlegrid_classad.syntax import Binary, Call, List, Literal, Logical, Node, Reference, Special, Unary
from idlegrid_classad.values import UNDEFINED, Value, truth

STEPS_PER_COMPARISON = 6
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!=", "=?=": "=?=", "=!=": "=!="}

BEGINS = "^"
"""An operator of the index alone, with no mirror image. It stands for the commonest use of `regexp`."""

_PLAIN_PREFIX = re.compile(r"\^([\w-]{1,100})", re.ASCII)

Source: TypeAlias = str | Expression
"""An attribute of the other party, or an expression over its attributes."""


class Compare(Struct, frozen=True):
    source: Source
    operator: str
    hole: int


class Member(Struct, frozen=True):
    source: Source
    holes: range


class Not(Struct, frozen=True):
    operand: Shape


class Run(Struct, frozen=True):
    operator: str
    operands: tuple[Shape, ...]


class Fixed(Struct, frozen=True):
    verdict: bool | Special


Shape: TypeAlias = Compare | Member | Not | Run | Fixed


class Residue:
    """What is left of a clause once its own ad has had its say."""

    __slots__ = ("constants", "is_simple", "shape", "sources")

    def __init__(self, folded: Node) -> None:
        self.constants: list[Value] = []
        self.sources: list[Source] = []
        self.is_simple = True
        """Whether it only compares attributes with constants, and so can be evaluated from either side."""

        self.shape = self._shape(folded)

    @property
    def size(self) -> int:
        return len(self.constants) + 1

    @property
    def key(self) -> tuple[Shape, str]:
        # As text, because 1, 1.0 and True are equal to Python.
        return self.shape, repr(self.constants)

    def _shape(self, node: Node) -> Shape:
        if isinstance(node, Binary) and node.operator in MIRRORED:
            if isinstance(node.right, Literal):
                return self._compare(node.left, node.operator, node.right.value)
            if isinstance(node.left, Literal):
                return self._compare(node.right, MIRRORED[node.operator], node.left.value)
        if isinstance(node, Literal):
            return Fixed(truth(node.value))
        if isinstance(node, Logical):
            return Run(node.operator, tuple([self._shape(operand) for operand in node.operands]))
        if isinstance(node, Unary) and node.operator == "!":
            return Not(self._shape(node.operand))
        return self._call(node) or self._compare(node, "!=", 0)

    def _compare(self, node: Node, operator: str, constant: Value) -> Compare:
        self.constants.append(constant)
        return Compare(self._source(node), operator, len(self.constants) - 1)

    def _call(self, node: Node) -> Shape | None:
        match node:
            case Call("member", (sought, List(items))) if all(isinstance(item, Literal) for item in items):
                self.constants += map(value_of, items)
                return Member(self._source(sought), range(len(self.constants) - len(items), len(self.constants)))
            case Call("regexp", (Literal(str(pattern)), subject)) if prefix := _PLAIN_PREFIX.fullmatch(pattern):
                self.is_simple = False
                return self._compare(subject, BEGINS, prefix[1])
        return None

    def _source(self, node: Node) -> Source:
        self.is_simple &= isinstance(node, Reference)
        self.sources.append(node.name if isinstance(node, Reference) else Expression(node))
        return self.sources[-1]


class Reader(Protocol):
    """Gives a shape's comparisons their operands: one of each pair is a column, and the other a single value."""

    def compare(self, source: Source, operator: str, hole: int, among: int) -> Truth: ...

    def unmatched(self, source: Source, among: int) -> Truth:
        """`member(source, {})`."""


def uniformly(verdict: Value, among: int) -> Truth:
    return among if verdict is True else 0, among if verdict is False else 0, among if verdict is UNDEFINED else 0


def evaluate(shape: Shape, reader: Reader, among: int) -> Truth:
    if isinstance(shape, Compare):
        return reader.compare(shape.source, shape.operator, shape.hole, among)
    if isinstance(shape, Run):
        return _run(shape, reader, among)
    if isinstance(shape, Member):
        return _member(shape, reader, among)
    if isinstance(shape, Not):
        true, false, undefined = evaluate(shape.operand, reader, among)
        return false, true, undefined
    return uniformly(shape.verdict, among)


def _run(run: Run, reader: Reader, among: int) -> Truth:
    """From left to right, each party drops out at its first error, or at the first operand that decides."""
    decided = unsure = 0
    for operand in run.operands:
        true, false, undefined = evaluate(operand, reader, among)
        decisive, neutral = (true, false) if run.operator == "||" else (false, true)
        decided, unsure, among = decided | decisive, unsure | undefined, neutral | undefined
        if not among:
            break
    unsure &= among
    return (decided, among ^ unsure, unsure) if run.operator == "||" else (among ^ unsure, decided, unsure)


def _member(member: Member, reader: Reader, among: int) -> Truth:
    found = 0
    for hole in member.holes:
        found |= reader.compare(member.source, "==", hole, among)[0]
    _, false, undefined = reader.unmatched(member.source, among ^ found)
    return found, false, undefined
