"""Changing the deadline or the budget of an application that is under way."""

from msgspec import UNSET
from msgspec.structs import replace

from idlegrid_coordinator.core.accounts import budgets
from idlegrid_coordinator.core.levels import level_events, reserving, service_levels
from idlegrid_coordinator.core.levels.level import Level
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import goals
from idlegrid_model.errors import ConflictError, InvalidError, naming
from idlegrid_model.moments import parse_portable_moment
from idlegrid_model.outlines import Amend
from idlegrid_model.plans import Milestone
from idlegrid_model.prices import format_cost
from idlegrid_model.service_levels import Amendment, ServiceLevel
from idlegrid_model.units import format_duration
from idlegrid_model.views import ApplicationStatus


def on_amend(partition: Partition, request: Amend) -> ApplicationStatus:
    application = partition.application(request.target.application, request.caller)
    application.check_not_a_visit()
    if application.ended is not None:
        raise ConflictError(f"application {application.id} has ended, so its deadline and budget cannot be changed")
    before = (application.level and application.level.view) or ServiceLevel()
    after = _amended(partition, application, before, request.amendment)
    if not (changes := _changes(partition, before, after)):
        return application.status()
    level = application.level = application.level or Level(None)
    if not after.reserve or after.deadline != before.deadline:
        reserving.release(partition, application, level)
        after = replace(after, reservations=[], reserving=None)
    is_lifted, was_none = after.deadline is None and after.budget is None, level.view is None
    level.view = None if is_lifted else replace(after, pending=True, deadline_state=None, budget_state=None)
    level.is_afresh = level.is_due = True
    level.refused, level.refusals, level.is_short = {}, set(), False
    service_levels.outdate(partition, level)
    if is_lifted or was_none:
        level.stored.choice, level.stored.told = None, {}
        service_levels.reshape(partition, application)
    level_events.record(partition, application, Milestone.AMENDED, "; ".join(changes), request.caller.user)
    if after.budget != before.budget:
        budgets.set_budget(partition, application, after.budget)
    service_levels.attend(partition, application, level)
    return application.status()


def _amended(partition: Partition, application: Application, before: ServiceLevel, change: Amendment) -> ServiceLevel:
    after, now = replace(before), partition.now.wall
    if change.deadline is not UNSET:
        with naming("deadline: "):
            after.deadline = None if change.deadline is None else parse_portable_moment(change.deadline, now)
        goals.check_deadline(after, now)
    after.budget = before.budget if change.budget is UNSET else change.budget
    after.reserve = (before.reserve and after.deadline is not None) if change.reserve is UNSET else change.reserve
    if after.reserve and after.deadline is None:
        raise InvalidError("reserve books what a deadline needs, so give a deadline too")
    if after.reserve and any(step.reservation for _, step in application.submission.workflow.walk()):
        raise InvalidError("its jobs name a reservation, so none can be made for it")
    return after


def _changes(partition: Partition, before: ServiceLevel, after: ServiceLevel) -> list[str]:
    left = after.deadline and format_duration(round((after.deadline - partition.now.wall).total_seconds()))
    budget = None if after.budget is None else format_cost(after.budget)
    changes = (
        (before.deadline != after.deadline, f"the deadline is in {left}" if left else "the deadline is lifted"),
        (before.budget != after.budget, f"the budget is {budget}" if budget else "the budget is lifted"),
        (before.reserve != after.reserve, "CPUs are to be reserved" if after.reserve else "nothing is to be reserved"),
    )
    return [words for has_changed, words in changes if has_changed]
