"""Which of a worker's own conditions a job fails, and whether that could change by itself."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from idlegrid_classad import Budget, BudgetSpentError, Scope
from idlegrid_model.ads import Condition, Party
from idlegrid_model.explanations import Refusal
from idlegrid_model.protocol import READINGS
from idlegrid_model.states import Obstacle
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

_STEPS = 100_000
_REFUSALS_SHOWN = 10
_NAMES_SHOWN = 5
_CHANGING = {name.lower() for name in READINGS}

Refusing = dict[tuple[Worker, Want], list[Condition]]


def examine(pairs: Iterable[tuple[Worker, Want]]) -> Refusing:
    """The conditions that fail, for as many of the pairs as there is time for."""
    budget, found = Budget(_STEPS), Refusing()
    with suppress(BudgetSpentError):
        for worker, want in pairs:
            own, other = worker.party, want.party
            found[worker, want] = [
                each for each in own.conditions if not each.expression.holds(own.ad, other.ad, budget)
            ]
    return found


def by_worker(refusing: Refusing) -> list[Refusal]:
    return _summary((condition, worker.name, 1) for (worker, _), failed in refusing.items() for condition in failed)


def by_job(refusing: Refusing) -> list[Refusal]:
    return _summary(
        (condition, worker.name, want.backlog.count)
        for (worker, want), failed in refusing.items()
        for condition in failed
    )


def may_pass_later(condition: Condition, own: Party, other: Party) -> bool:
    """Whether it depends, through any attributes, on the time or on what a worker measures from moment to moment."""
    pending, seen = [(condition.expression, own.ad, other.ad)], set()
    while pending:
        expression, my, target = pending.pop()
        if expression.is_dynamic:
            return True
        for reference in expression.references():
            if reference.name in _CHANGING:
                return True
            is_mine = reference.scope is Scope.MY or (reference.scope is Scope.ANY and reference.name in my)
            holder, opposite = (my, target) if is_mine else (target, my)
            if reference.name in holder and (id(holder), reference.name) not in seen:
                seen.add((id(holder), reference.name))
                pending.append((holder[reference.name], holder, opposite))
    return condition.obstacle is Obstacle.UNAVAILABLE


def _summary(failures: Iterable[tuple[Condition, str, int]]) -> list[Refusal]:
    grouped: defaultdict[Condition, list[tuple[str, int]]] = defaultdict(list)
    for condition, name, count in failures:
        grouped[condition].append((name, count))
    refusals = [
        Refusal(
            expression=str(condition.expression),
            source=condition.source,
            count=sum(count for _, count in refusers),
            names=sorted({name for name, _ in refusers})[:_NAMES_SHOWN],
        )
        for condition, refusers in grouped.items()
    ]
    return sorted(refusals, key=lambda refusal: -refusal.count)[:_REFUSALS_SHOWN]
