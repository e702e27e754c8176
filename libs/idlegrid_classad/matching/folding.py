"""Works out all that an ad decides by itself, and leaves an expression over the other ad alone."""

from collections.abc import Mapping

from idlegrid_classad.ads import ClassAd, Expression
from idlegrid_classad.functions import FUNCTIONS
from idlegrid_classad.limits import CHARACTERS_PER_STEP, Budget, BudgetSpentError
from idlegrid_classad.matching.costs import MAX_EVALUATION
from idlegrid_classad.operators import BINARY
from idlegrid_classad.syntax import (
    BUILT_IN_NAMES,
    DEFAULT,
    Binary,
    Call,
    Conditional,
    List,
    Literal,
    Logical,
    Node,
    Reference,
    Scope,
    Subscript,
    Unary,
)
from idlegrid_classad.values import Value, node_of

_MAX_DEPTH = 100
_DEPTH_OF_AN_ATTRIBUTE = 5
"""More than the language counts, so that whatever it would find too deep is left for it to say so."""

_CLOCKS = ("time", "currenttime", "daytime", "timezoneoffset")
_STEPS_PER_NODE = 2
_STEPS_TO_COMPILE = 15


class UnfoldableError(Exception):
    """The expression has to be evaluated against each ad in turn."""


def is_constant(node: Node) -> bool:
    return isinstance(node, Literal) or (isinstance(node, List) and all(map(is_constant, node.items)))


def value_of(constant: Node) -> Value:
    if isinstance(constant, List):
        return tuple(map(value_of, constant.items))
    assert isinstance(constant, Literal)
    return constant.value


class Folder:
    """Folds expressions of one ad, and notes what they depend on. `values` are attributes that are known already."""

    __slots__ = ("_ad", "_values", "budget", "own_reads", "reads", "reads_clock")

    def __init__(self, ad: ClassAd, values: Mapping[str, Value], budget: Budget) -> None:
        self._ad, self._values, self.budget = ad, values, budget
        self.own_reads: set[str] = set()
        self.reads: set[str] = set()
        self.reads_clock = False

    def spend(self, steps: int) -> None:
        self.budget.left -= steps
        if self.budget.left < 0:
            raise BudgetSpentError

    def fold(self, node: Node, depth: int = 0) -> Node:
        """Every reference that is left is to TARGET, and in lower case."""
        if isinstance(node, Literal):
            return node
        self.spend(_STEPS_PER_NODE)
        if depth > _MAX_DEPTH:  # Circular references end here too.
            raise UnfoldableError
        depth += 1
        if isinstance(node, Reference):
            return self._reference(node.name.lower(), node.scope, depth)
        if isinstance(node, Binary):
            return self._binary(node.operator, self.fold(node.left, depth), self.fold(node.right, depth))
        if isinstance(node, List):
            return List(self._each(node.items, depth))
        return self._compound(node, depth)

    def _reference(self, name: str, scope: Scope, depth: int) -> Node:
        if name in BUILT_IN_NAMES:
            raise UnfoldableError
        if scope is not Scope.TARGET:
            self.own_reads.add(name)
            if name in self._values:
                return self._constant(self._values[name])
            if name in self._ad.by_key or scope is Scope.MY:
                node = self._ad[name].node if name in self._ad.by_key else node_of(None)
                return self.fold(node, depth + _DEPTH_OF_AN_ATTRIBUTE)
        self.reads.add(name)
        return Reference(name, Scope.TARGET)

    def _binary(self, operator: str, left: Node, right: Node) -> Node:
        if isinstance(left, Literal) and isinstance(right, Literal) and operator != DEFAULT:
            if isinstance(left.value, str) and isinstance(right.value, str):
                self.spend((len(left.value) + len(right.value)) // CHARACTERS_PER_STEP)
            return node_of(BINARY[operator](left.value, right.value))
        return self._evaluated(Binary(operator, left, right), (left, right))

    def _compound(self, node: Node, depth: int) -> Node:
        if isinstance(node, Logical):
            parts = self._each(node.operands, depth)
            return self._evaluated(Logical(node.operator, parts), parts)
        if isinstance(node, Call):
            self._note_call(node.function.lower(), len(node.arguments))
            parts = self._each(node.arguments, depth)
            return self._evaluated(Call(node.function.lower(), parts), parts)
        if isinstance(node, Unary):
            parts = self._each((node.operand,), depth)
            return self._evaluated(Unary(node.operator, *parts), parts)
        if isinstance(node, Conditional):
            parts = self._each((node.condition, node.then, node.otherwise), depth)
            return self._evaluated(Conditional(*parts), parts)
        if isinstance(node, Subscript):
            parts = self._each((node.base, node.index), depth)
            return self._evaluated(Subscript(*parts), parts)
        raise UnfoldableError  # In and around a nested ad, names have other meanings.

    def _note_call(self, name: str, arguments: int) -> None:
        function = FUNCTIONS.get(name)
        if name in _CLOCKS:
            self.reads_clock = True
        elif function and (function.lazy or arguments < function.dynamic_below):
            raise UnfoldableError

    def _each(self, nodes: tuple[Node, ...], depth: int) -> tuple[Node, ...]:
        self.spend(len(nodes))
        return tuple([self.fold(node, depth) for node in nodes])

    def _evaluated(self, node: Node, parts: tuple[Node, ...]) -> Node:
        if not all(map(is_constant, parts)):
            return node
        self.spend(_STEPS_TO_COMPILE)
        budget = Budget(min(self.budget.left, MAX_EVALUATION))
        allowed = budget.left
        try:
            value = Expression(node).evaluate(budget=budget)
        finally:
            self.budget.left -= allowed - budget.left
        return self._constant(value)

    def _constant(self, value: Value) -> Node:
        if isinstance(value, tuple):
            self.spend(len(value))
            return List(tuple(map(self._constant, value)))
        if isinstance(value, str):
            self.spend(len(value) // CHARACTERS_PER_STEP)
        return node_of(value)
