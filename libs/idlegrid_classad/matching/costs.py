"""What a party's expressions may cost, in steps, and whose fault it is when they cost more."""

from __future__ import annotations

from typing import TYPE_CHECKING

from idlegrid_classad.ads import ClassAd, Expression
from idlegrid_classad.limits import MAX_STEPS, Budget, BudgetSpentError
from idlegrid_classad.values import ERROR, Value

if TYPE_CHECKING:
    from idlegrid_classad.matching.party import Party

BASE_ALLOWANCE = 30_000
ALLOWANCE_PER_PARTY = 60
MAX_ALLOWANCE = 500_000
OVERRUN = MAX_ALLOWANCE + 1

MAX_EVALUATION = MAX_STEPS - 1
"""Just under the language's own limit, which would give an error that is like any other."""

TURN = 3_000
"""After this long, a piece of work makes way for others."""

_STEPS_AROUND_AN_EVALUATION = 3


def allowance(others: int) -> int:
    """For going once through the other side, which has that many parties."""
    return min(BASE_ALLOWANCE + ALLOWANCE_PER_PARTY * others, MAX_ALLOWANCE)


def attempt(expression: Expression, my: ClassAd, target: ClassAd, meter: Budget) -> tuple[Value, int]:
    """The value and its cost, which is OVERRUN if there was no end to it. The meter may go below zero."""
    budget = Budget(MAX_EVALUATION)
    try:
        value = expression.evaluate(my, target, budget)
    except BudgetSpentError:
        meter.left -= MAX_EVALUATION
        return ERROR, OVERRUN
    cost = MAX_EVALUATION - budget.left
    meter.left -= cost + _STEPS_AROUND_AN_EVALUATION
    return value, cost


def own_share(cost: int, expression: Expression, my: ClassAd, other: Party, meter: Budget) -> int:
    """How much of an evaluation's cost is not due to the other party's long values and costly attributes."""
    if cost <= ALLOWANCE_PER_PARTY // 2 or other.harmless is other.ad:
        return cost
    return min(cost, attempt(expression, my, other.harmless, meter)[1])
