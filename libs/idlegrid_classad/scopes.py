"""How a name finds its attribute, and how that attribute is run.

Work is paid for where a value is made or read, by its size, so whatever takes time in proportion to its operands
needs no meter of its own.
"""

from collections.abc import Callable
from time import time

from idlegrid_classad.limits import CHARACTERS_PER_STEP, MAX_DEPTH, LimitError, Meter
from idlegrid_classad.syntax import CURRENT_TIME, SCOPES, Call, Literal, Node, Scope, levels
from idlegrid_classad.values import SCALARS, UNDEFINED, AdValue, Table, Tree, Value, node_of

Code = Callable[[AdValue, Meter], Value]

_STEPS_TO_ENTER = 2
_LEVELS_TO_ENTER = 2
_TIMES_SLOWER_TO_WALK = 5


class Program(Tree):
    """A tree that is compiled when it is first run."""

    __slots__ = ("_code", "_height", "_steps")

    def __init__(self, node: Node) -> None:
        self._node = node
        self._code: Code | None = None
        self._height = self._steps = 0

    def inspect(self, meter: Meter) -> Node:
        """The tree, for one who will walk through it, which is slower than to run it."""
        if not self._height:
            self._steps, self._height = measure(self._node)
        meter.spend(self._steps * _TIMES_SLOWER_TO_WALK)
        meter.require_depth(self._height)
        return self._node

    def run(self, place: AdValue, meter: Meter) -> Value:
        if not self._height:
            self._steps, self._height = measure(self._node)
        meter.left -= self._steps
        meter.depth += self._height
        if meter.left < 0 or meter.depth > MAX_DEPTH:
            raise LimitError
        if self._code is None:
            from idlegrid_classad.compiler import compile_tree

            self._code = compile_tree(self._node)
        value = self._code(place, meter)
        meter.depth -= self._height
        return value


def measure(node: Node) -> tuple[int, int]:
    """The steps that running all of a tree takes, and the levels. To pay at the door is far faster than by the node."""
    half_steps, height = 0, _LEVELS_TO_ENTER
    for level in levels(node):
        height += 1
        half_steps += sum(map(_half_steps, level))
    return _STEPS_TO_ENTER + half_steps // 2, height


def _half_steps(node: Node) -> int:
    if isinstance(node, Literal) and isinstance(node.value, str):
        return 1 + 2 * len(node.value) // CHARACTERS_PER_STEP
    return 6 if isinstance(node, Call) else 1


def read(table: Table, key: str, place: AdValue, meter: Meter) -> Value:
    """The attribute `key` of `table`, which is the place's own ad or its target."""
    value: Value = table.by_key[key]
    if type(value) in SCALARS:
        if type(value) is str and len(value) >= CHARACTERS_PER_STEP:
            meter.spend(len(value) // CHARACTERS_PER_STEP)
        return value
    if table is not place.own:
        place = other_side(place)
    mark = id(table), id(place.my), key  # Two ads that were parsed from one text share their nested tables.
    if mark in meter.pending:
        return UNDEFINED
    meter.pending.append(mark)
    value = program_of(table, key).run(place, meter)
    meter.pending.pop()
    return value


def program_of(table: Table, key: str) -> Program:
    value = table.by_key[key]
    if isinstance(value, Program):
        return value
    program = Program(node_of(value))
    if type(value) not in SCALARS:
        table.by_key[key] = program
    return program


def other_side(place: AdValue) -> AdValue:
    return AdValue(place.target, place.target, place.my)


def enclosing(key: str, place: AdValue, meter: Meter) -> AdValue | None:
    """The nearest ad that has the attribute, from this one outwards."""
    while key not in place.own.by_key:
        if place.parent is None:
            return None
        meter.spend(1)
        place = place.parent
    return place


def select(key: str, place: AdValue, meter: Meter) -> Value:
    if home := enclosing(key, place, meter):
        return read(home.own, key, home, meter)
    if key in SCOPES:
        return place if SCOPES[key] is Scope.MY else other_side(place)
    if key == "parent":
        return place.parent or UNDEFINED
    return int(time()) if key == CURRENT_TIME else UNDEFINED
