"""The events of a service level. Those that bear on the application's plan have it planned again."""

from idlegrid_coordinator.core.levels.level import Level
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import goals
from idlegrid_model.limits import MAX_PLANNING_EVENTS
from idlegrid_model.plans import ApplicationEvent, Cause, CauseKind, Milestone
from idlegrid_model.service_levels import Prospect, ServiceLevel


def record(
    partition: Partition, application: Application, event: Milestone, message: str, user: str | None = None
) -> None:
    level = application.level
    assert level is not None
    made = ApplicationEvent(time=partition.now.wall, event=event, user=user, message=message)
    level.events = [*level.events[1 - MAX_PLANNING_EVENTS :], made]
    level.stored.events += 1
    level.is_stored = False
    key = f"milestone/{application.id}/{level.stored.events % MAX_PLANNING_EVENTS}"
    partition.pending.records.append(Record(key, encoded((level.stored.events, made)), application.id))
    partition.pending.applications[application] = None
    if event is not Milestone.NOT_RESERVED and (watch := partition.watches.get(application)) is not None:
        watch.causes.add(Cause(CauseKind.SERVICE_LEVEL, message))


def tell_of_changes(partition: Partition, application: Application, level: Level, view: ServiceLevel) -> None:
    """Each violation, predicted or real, and its clearing."""
    for subject, state in (("deadline", view.deadline_state), ("budget", view.budget_state)):
        state = Prospect.REACHABLE if state is Prospect.MET else state
        is_settled = state is Prospect.VIOLATED or not view.pending
        if state not in (None, Prospect.UNKNOWN, level.stored.told.get(subject, Prospect.REACHABLE)) and is_settled:
            assert state is not None
            level.stored.told[subject] = state
            message = view.message if application.ended else _about(subject, partition, application, level, view)
            record(partition, application, Milestone(f"{subject}-{state}"), message)


def _about(subject: str, partition: Partition, application: Application, level: Level, view: ServiceLevel) -> str:
    if subject == "deadline":
        return goals.about_deadline(view, partition.now.wall, level.obstacle) or ""
    hold = application.account.hold
    return hold.message if hold else goals.about_budget(view) or ""
