"""What a loop's `until` tells of its length before it has run."""

from functools import lru_cache
from typing import NamedTuple

from idlegrid_classad import Budget, BudgetSpentError, ClassAd, parse
from idlegrid_classad.syntax import Literal, walk
from idlegrid_model.placeholders import fill
from idlegrid_model.spec import ITERATION, Step

# These are tried, and those about the numbers that the condition names.
_FIRST_ITERATIONS = 32
_EVALUATION_STEPS = 20_000


class Length(NamedTuple):
    at_most: int
    is_certain: bool
    """The condition reads nothing but the iteration's number."""


def length_of(loop: Step, begun: int) -> Length | None:
    """None if the numbers alone do not end it."""
    if loop.until is None:
        return None
    length = _length(loop.until, loop.iteration_limit)
    return length if length and length.at_most >= begun else None


@lru_cache(maxsize=1024)
def _length(until: str, limit: int) -> Length | None:
    expression, budget = parse(fill(until, {ITERATION: ITERATION})), Budget(_EVALUATION_STEPS)
    names = {reference.name for reference in expression.references()}
    if ITERATION not in names or expression.is_dynamic:
        return None
    literals = (node.value for node in walk(expression.node) if isinstance(node, Literal))
    named = {
        int(value) + step
        for value in literals
        if isinstance(value, int | float) and 0 < value <= limit
        for step in (0, 1)
    }

    def holds(number: int) -> bool:
        return expression.holds(ClassAd({ITERATION: number}), budget=budget)

    try:
        for number in sorted(named.union(range(1, _FIRST_ITERATIONS + 1))):
            if number <= limit and holds(number):
                return Length(number, names == {ITERATION} and (number == 1 or not holds(number - 1)))
    except BudgetSpentError:
        pass
    return None
