"""Holding an application's jobs for its budget, and releasing those, and no others, when it allows more."""

import sys

from idlegrid_coordinator.core.accounts.account import BudgetHold
from idlegrid_coordinator.core.jobs import dispatch
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import RUNNABLE, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.errors import ConflictError
from idlegrid_model.prices import format_cost
from idlegrid_model.states import EventKind

MAY_RUN = (Phase.WAITING, *RUNNABLE)

# For a job that stands for others, which may become known while it is held.
_ALL_TO_COME = range(sys.maxsize)


def begin(
    partition: Partition, application: Application, spent: float, shortfall: str = "", rest: float | None = None
) -> None:
    hold = application.account.hold = BudgetHold(partition.now.wall, 0.0, "", shortfall, rest)
    reword(partition, application, hold, spent)
    partition.note(application, EventKind.HELD, message=hold.message)


def reword(partition: Partition, application: Application, hold: BudgetHold, spent: float) -> None:
    """The budget may have changed, and stopped attempts may have told their real times."""
    budget = application.account.budget or 0.0
    spending = f"the application has spent {format_cost(spent)} of its budget of {format_cost(budget)}"
    cause = f"{spending}, and {hold.shortfall}" if hold.shortfall else spending
    message = f"{cause}; to go on, raise it with `idlegrid amend {application.id} --budget AMOUNT`"
    if (budget, message) != (hold.budget, hold.message):
        hold.budget, hold.message = budget, message
        partition.pending.applications[application] = None


def extend(partition: Partition, application: Application, hold: BudgetHold) -> None:
    """To whatever has become runnable, by any means: a step that opens, a retry, a refund or a policy."""
    if not application.counts.among(MAY_RUN):
        return
    for step in application.ordered:
        if step.jobs.counts.among(MAY_RUN):
            hold.add(step.name, [_ALL_TO_COME] if step.first_job is None else step.jobs.runs(MAY_RUN))
            step.jobs.move(step.jobs.everything, MAY_RUN, Phase.HELD)
            partition.touch(step)
    dispatch.stop_unwanted(partition, application.open_attempts.values())


def lift(partition: Partition, application: Application, cause: str) -> None:
    hold, application.account.hold = application.account.hold, None
    assert hold is not None
    partition.note(application, EventKind.RELEASED, message=cause)
    for step in [step for step in application.ordered if step.name in hold.spans]:
        spans = (step.jobs.everything[start:stop] for start, stop in hold.spans[step.name])
        if sum(step.jobs.move(span, (Phase.HELD,), Phase.WAITING) for span in spans):
            partition.touch(step)
            flow.advance(partition, step)
    flow.settle(partition)


def on_hold(partition: Partition, step: StepRun, span: range) -> int:
    """By its user, so that raising the budget releases none of them. Returns how many the budget had held."""
    if (hold := step.application.account.hold) is None:
        return 0
    partition.pending.applications[step.application] = None
    parts = hold.remove(step.name, _ALL_TO_COME if span == step.jobs.everything else span)
    return sum(step.jobs.count(step.jobs.everything[part.start : part.stop], (Phase.HELD,)) for part in parts)


def check_release(application: Application) -> None:
    if (hold := application.account.hold) is not None:
        raise ConflictError(f"nothing was released: {hold.message}")
