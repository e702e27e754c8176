"""Which of a worker's own conditions a job fails, and whether that could change by itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from idlegrid_classad import Budget, BudgetSpentError, Scope
from idlegrid_model.ads import Condition, Party
from idlegrid_model.explanations import Refusal
from idlegrid_model.protocol import READINGS
from idlegrid_model.states import Obstacle
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.why import hints
from idlegrid_scheduler.workers import Worker

_STEPS = 100_000
_REFUSALS_SHOWN = 10
_NAMES_SHOWN = 5
_CHANGING = {name.lower() for name in READINGS}

Pair = tuple[Worker, Want]
Refusing = dict[Pair, list[Condition]]


def examine(pairs: Iterable[Pair]) -> Refusing:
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
    return _summary(refusing, len)


def by_job(refusing: Refusing) -> list[Refusal]:
    return _summary(refusing, lambda pairs: sum(want.backlog.count for _, want in pairs))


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
    return condition.obstacle in (Obstacle.UNAVAILABLE, Obstacle.CHECKPOINT, Obstacle.SERVICE_LEVEL)


def _summary(refusing: Refusing, size: Callable[[list[Pair]], int]) -> list[Refusal]:
    grouped: defaultdict[Condition, list[Pair]] = defaultdict(list)
    for pair, failed in refusing.items():
        for condition in failed:
            grouped[condition].append(pair)
    return [
        Refusal(
            expression=str(condition.expression),
            source=condition.source,
            count=size(pairs),
            names=sorted({worker.name for worker, _ in pairs})[:_NAMES_SHOWN],
            hint=condition.meaning or _hint(condition, *pairs[0]),
        )
        for condition, pairs in sorted(grouped.items(), key=lambda each: -size(each[1]))[:_REFUSALS_SHOWN]
    ]


def _hint(condition: Condition, worker: Worker, want: Want) -> str | None:
    return hints.for_refusal(condition.expression, worker.party.ad, want.party.ad)
