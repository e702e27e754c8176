"""Keeping an application within its budget: which jobs may start, and when all of them are held."""

import math
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from itertools import chain, islice, takewhile

from idlegrid_coordinator.core.accounts import budget_holds, exposure
from idlegrid_coordinator.core.accounts.account import Account, BudgetHold, Commitment, Exposure, Shortfall
from idlegrid_coordinator.core.jobs import dispatch
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.messages import Message, Proposal
from idlegrid_model.predictions import Basis
from idlegrid_model.prices import format_cost

_SHORTEST_ALARM = 0.05
_GAUGE_EVERY, _GAUGED_A_SECOND = 0.5, 1000
_TRIAL_COST = 1e-9
_CLEARLY_CHEAPER = 0.9
# Sums of the same charges differ in their last digits.
_ROUNDING = 1 + 1e-9


class BudgetAlarm(Message):
    """From the partition to itself, for a budget that would be reached between two ticks."""

    application: int


def spent(partition: Partition, application: Application) -> float:
    """With its running attempts and its reservations, so far. It passes the budget only once that is certain."""
    account, known = application.account, exposure.present(partition, application)
    likely, sure = account.cost + known.accrued, account.cost + known.sure
    return max(sure, likely if account.budget is None else min(likely, account.budget))


def set_budget(partition: Partition, application: Application, budget: float | None) -> None:
    account = application.account
    is_raised = budget is None or (account.hold is not None and budget > account.hold.budget)
    account.budget, account.exposure = budget, None
    partition.pending.applications[application] = None
    _ask_again(partition, account)
    if account.hold is not None and is_raised and not _is_reached(partition, application):
        budget_holds.lift(partition, application, "its budget was raised")
    elif account.hold is not None:
        budget_holds.reword(partition, application, account.hold, spent(partition, application))
    review_one(partition, application)


def on_reserved(
    partition: Partition, application: Application, id: str, start: datetime, end: datetime, price: float
) -> None:
    """One has been confirmed for the application, or has been cut short."""
    account = application.account
    account.reservations[id] = Commitment(start.timestamp(), end.timestamp(), price)
    account.exposure = None
    _update_reserved_cost(partition, application)
    _ask_again(partition, account)
    partition.pending.applications[application] = None


def on_forecast(partition: Partition, application: Application, rest: float | None, *, has_moved: bool) -> None:
    """What is left would cost so much, on the same groups as before or on others."""
    account, hold = application.account, application.account.hold
    if account.budget is None:
        return
    if hold is not None:
        if rest is not None and _may_go_on(partition, application, hold, rest):
            budget_holds.lift(partition, application, "what is left now fits its budget")
    elif has_moved:
        _ask_again(partition, account)
    elif is_stuck(partition, application):
        _hold_short(partition, application, rest or 0.0)
        review_one(partition, application)


def is_stuck(partition: Partition, application: Application) -> bool:
    """It cannot pay for any queued job where that was offered, and nothing under way could leave it more."""
    account, now = application.account, partition.now.wall.timestamp()
    return bool(account.unaffordable and application.counts[Phase.QUEUED]) and not (
        application.open_attempts
        or application.looking_up
        or application.seeking
        or application.intake.is_busy
        or any(each.end > now for each in account.reservations.values())
        or sum(step.jobs.counts[Phase.QUEUED] for step in account.unaffordable) < application.counts[Phase.QUEUED]
    )


def affordable(partition: Partition, step: StepRun, proposal: Proposal, positions: Iterable[int]) -> Iterable[int]:
    """The first of them that the budget allows, each to be assigned before the next is drawn; or an empty list."""
    if step.application.account.budget is None:
        return positions
    admitted = takewhile(partial(_admit, partition, step, proposal), positions)
    return chain(first, admitted) if (first := list(islice(admitted, 1))) else []


def review(partition: Partition) -> None:
    """At the end of each batch."""
    for application in [each for each in partition.pending.applications if each.account.budget is not None]:
        if application.id not in partition.pending.erased:
            review_one(partition, application)


def review_one(partition: Partition, application: Application) -> None:
    account = application.account
    if account.budget is None:
        return
    _update_demand(partition, application)
    if application.ended is not None:
        account.hold = None
    elif account.hold is None and application.counts.among(budget_holds.MAY_RUN):
        _hold_if_due(partition, application, account.budget)
    elif account.hold is not None and not application.open_attempts:
        if account.hold.shortfall or _is_reached(partition, application):
            budget_holds.reword(partition, application, account.hold, spent(partition, application))
        else:
            budget_holds.lift(partition, application, "it has spent less than it seemed to have")
    if account.hold is not None:
        _ask_again(partition, account)
        budget_holds.extend(partition, application, account.hold)
    flow.settle(partition)


def on_tick(partition: Partition) -> None:
    for application in list(partition.applications.values()):
        if application.account.reservations and application.is_live:
            _update_reserved_cost(partition, application)
        if application.account.budget is not None and application.ended is None:
            application.account.exposure = None
            review_one(partition, application)
            _ask_again(partition, application.account)


def on_alarm(partition: Partition, alarm: BudgetAlarm) -> None:
    if (application := partition.applications.get(alarm.application)) is not None:
        application.account.alarm = math.inf
        review_one(partition, application)


def why_waiting(step: StepRun) -> str:
    """Of a step that is unaffordable."""
    account = step.application.account
    return (
        f"{_shortfall(account.unaffordable[step])}, which the budget of {format_cost(account.budget or 0)} does not"
        " allow beside what is running or reserved; it starts if that leaves enough"
    )


def _admit(partition: Partition, step: StepRun, proposal: Proposal, position: int) -> bool:
    application, account = step.application, step.application.account
    if account.hold is not None:
        return False
    prediction = step.prediction(partition.predictor, position)
    cost, rate = exposure.forecast(partition, step, proposal, proposal.to.worker, prediction)
    if not _fits(partition, account, known := exposure.latest(partition, application), cost):
        known = exposure.present(partition, application)
        # A guess must not hold an application for good. One job is tried, and is stopped at the budget if need be.
        is_trial = prediction.basis in (Basis.ASSUMED, Basis.SIMILAR) and not application.open_attempts
        if not _fits(partition, account, known, min(cost, _TRIAL_COST) if is_trial else cost):
            beside = (account.cost, len(application.open_attempts))
            account.offers.setdefault(step, Shortfall(cost, proposal.tariff.group, beside))
            partition.pending.applications[application] = None
            return False
    account.offers[step] = None
    known.attempts += 1
    known.ahead += cost
    known.most_rate += rate
    return True


def _at_most(partition: Partition, account: Account, known: Exposure, later: float = 0.0) -> float:
    """What it may have spent by then."""
    passed = max(0.0, partition.now.wall.timestamp() - known.time)
    return account.cost + known.accrued + known.most_rate * (passed + later)


def _fits(partition: Partition, account: Account, known: Exposure, cost: float) -> bool:
    return not cost or _at_most(partition, account, known) + known.ahead + cost <= (account.budget or 0.0) * _ROUNDING


def _is_reached(partition: Partition, application: Application) -> bool:
    """For certain."""
    return _uses_up(application.account, application.account.cost + exposure.present(partition, application).sure)


def _uses_up(account: Account, amount: float) -> bool:
    """With a budget of 0, jobs may still run where they cost nothing."""
    return account.budget is not None and amount > 0 and amount * _ROUNDING >= account.budget


def _may_go_on(partition: Partition, application: Application, hold: BudgetHold, rest: float) -> bool:
    """By the forecast alone, a job that admission judges otherwise would be held and released for ever."""
    if _is_reached(partition, application) or (hold.rest is not None and rest >= _CLEARLY_CHEAPER * hold.rest):
        return False
    return _fits(partition, application.account, exposure.present(partition, application), rest)


def _hold_if_due(partition: Partition, application: Application, budget: float) -> None:
    account = application.account
    if _at_most(partition, account, exposure.latest(partition, application), exposure.HORIZON) * _ROUNDING >= budget:
        if _is_reached(partition, application):
            budget_holds.begin(partition, application, spent(partition, application))
            return
        if _uses_up(account, amount := spent(partition, application)):
            _gauge(partition, application)
        elif rate := exposure.present(partition, application).rate:
            _set_alarm(partition, application, (budget - amount) / rate)
    # Where the planner has chosen the workers, it is first asked for cheaper ones.
    if is_stuck(partition, application) and not any(step.shape.groups for step in account.unaffordable):
        _hold_short(partition, application)


def _hold_short(partition: Partition, application: Application, rest: float = 0.0) -> None:
    least = min(application.account.unaffordable.values(), key=lambda shortfall: shortfall.cost)
    budget_holds.begin(partition, application, spent(partition, application), _shortfall(least), rest)


def _gauge(partition: Partition, application: Application) -> None:
    """Jobs that seem to run may be fetching their inputs, or have ended. Only their workers know."""
    account, now = application.account, partition.now.monotonic
    if now >= account.gauge_due - _SHORTEST_ALARM:
        account.gauge_due = now + max(_GAUGE_EVERY, len(application.open_attempts) / _GAUGED_A_SECOND)
        dispatch.gauge(partition, application.open_attempts.values())
    _set_alarm(partition, application, account.gauge_due - now)


def _set_alarm(partition: Partition, application: Application, seconds: float) -> None:
    account, now, seconds = application.account, partition.now.monotonic, max(_SHORTEST_ALARM, seconds)
    if seconds < exposure.HORIZON and not now < account.alarm <= now + seconds + _SHORTEST_ALARM:
        account.alarm = now + seconds
        partition.alarms.append((seconds, BudgetAlarm(application.id)))


def _update_demand(partition: Partition, application: Application) -> None:
    """The scheduler would go on proposing a job that cannot be paid for, so it is not told of it for a while."""
    account = application.account
    verdicts, account.offers, account.unaffordable = account.unaffordable | account.offers, {}, {}
    for step, shortfall in verdicts.items():
        if shortfall and shortfall.beside[0] == account.cost and shortfall.beside[1] <= len(application.open_attempts):
            account.unaffordable[step] = shortfall
        partition.backlogs.update(step)


def _ask_again(partition: Partition, account: Account) -> None:
    steps, account.offers, account.unaffordable = account.unaffordable, {}, {}
    for step in steps:
        partition.backlogs.update(step)


def _update_reserved_cost(partition: Partition, application: Application) -> None:
    account, now = application.account, partition.now.wall.timestamp()
    if (cost := sum(each.cost_by(now) for each in account.reservations.values())) != account.reserved_cost:
        account.reserved_cost = cost
        partition.pending.applications[application] = None


def _shortfall(shortfall: Shortfall) -> str:
    where = f" in the group {shortfall.group}" if shortfall.group else ""
    return f"its next job would cost about {format_cost(shortfall.cost)}{where}"
