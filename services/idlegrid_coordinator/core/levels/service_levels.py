"""Keeping each service level's view up to date, and asking the scheduler to appraise it now and then."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from idlegrid_coordinator.core.accounts import budgets
from idlegrid_coordinator.core.levels import level_events, reserving, slowdowns
from idlegrid_coordinator.core.levels.level import Level, StoredLevel
from idlegrid_coordinator.core.plans import outlines
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_coordinator.core.state.job_table import ON_WORKER, RUNNABLE, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import goals, routes
from idlegrid_model.booking import Granted
from idlegrid_model.goals import Goal
from idlegrid_model.messages import Message
from idlegrid_model.outlines import Appraise, Outline
from idlegrid_model.plans import ApplicationEvent, Milestone
from idlegrid_model.service_levels import ServiceLevel
from idlegrid_model.states import ApplicationState
from idlegrid_model.timing import TICK
from idlegrid_model.units import format_duration

SHORTEST_INTERVAL = 0.5

# A choice is not changed for a mere gain until it has stood so long.
_DWELL = 30.0


_LONGEST_SILENCE = 120.0
_ATTEMPTS_COSTED_FREELY = 64
_WORTH_SHOWING = 0.02


class LevelAlarm(Message):
    """From the partition to itself."""

    application: int


def review(partition: Partition) -> None:
    """At the end of each batch."""
    for application in [each for each in partition.pending.applications if each.level is not None]:
        level = application.level
        assert level is not None
        slowdowns.note(application, level, partition.pending.history.get(application.id, ()))
        attend(partition, application, level)
        level.shown = level.view


def on_tick(partition: Partition) -> None:
    for application in list(partition.applications.values()):
        if (level := application.level) is not None and level.view is not None and application.ended is None:
            if level.stored.wishes:
                reserving.send(partition, application, level)
            silence = partition.now.monotonic - (level.unanswered_since or partition.now.monotonic)
            if silence > _LONGEST_SILENCE and not level.is_unguided:
                _go_unguided(partition, application, level)
            level.is_due |= silence > TICK / 2 or not partition.now.monotonic < level.due_at < math.inf
            attend(partition, application, level)


def on_alarm(partition: Partition, alarm: LevelAlarm) -> None:
    application = partition.applications.get(alarm.application)
    if application is not None and (level := application.level) is not None:
        level.is_due |= partition.now.monotonic >= level.due_at - SHORTEST_INTERVAL / 10
        attend(partition, application, level)


def on_granted(partition: Partition, message: Granted) -> None:
    if (application := reserving.on_granted(partition, message)) is not None and application.level is not None:
        outdate(partition, application.level)
        application.level.is_due = True
    if (application := partition.applications.get(message.application)) is not None and application.level is not None:
        attend(partition, application, application.level)


def restore(
    partition: Partition,
    application: Application,
    view: ServiceLevel | None,
    stored: list[StoredLevel],
    events: Iterable[tuple[int, ApplicationEvent]],
) -> None:
    if not stored:
        return
    level = application.level = Level(view, stored[0], is_stored=True, shown=view, is_afresh=False, is_due=False)
    level.events = [event for _, event in sorted(events, key=lambda each: each[0])]
    level.is_concluded = application.ended is not None
    application.account.budget = view.budget if view else None
    for step in application.ordered:
        step.reshape()
    if view is not None and application.ended is None:
        wake(partition, application, level, SHORTEST_INTERVAL)


def refresh(partition: Partition, application: Application) -> None:
    """Brings the view up to date, and changes nothing else."""
    if (level := application.level) is None or level.view is None or (level.is_concluded and application.ended):
        return
    is_cheap = len(application.open_attempts) <= _ATTEMPTS_COSTED_FREELY or level.is_due or application.ended
    spent = budgets.spent(partition, application) if is_cheap else max(level.view.spent, application.account.cost)
    view = replace(level.view, spent=spent, held=application.account.hold is not None)
    if application.ended is None:
        level.view = goals.judged(view, partition.now.wall, level.obstacle)
    else:
        has_succeeded = application.state is ApplicationState.SUCCEEDED
        level.view = goals.concluded(view, application.ended, has_succeeded=has_succeeded)
        level.is_concluded = not application.open_attempts


def outline_of(partition: Partition, application: Application, horizon: int) -> Outline:
    """With its goal, if it has one."""
    if (level := application.level) is None or level.view is None:
        return outlines.of_application(partition, application, horizon)[0]
    usual, now, stored = slowdowns.usual_seconds(partition, application, level), partition.now, level.stored
    outline = outlines.for_goal(partition, application, horizon, usual)
    for part in () if level.is_afresh else outline.parts:
        if not (part.is_timed or (part.is_guess and usual)):
            part.seconds *= level.estimate_scale(outline.paces.typical_mips)
    may_reserve = level.view.reserve and application.counts.among(RUNNABLE) > 0 and not reserving.is_waiting(level)
    outline.goal = Goal(
        replace(level.view, spent=budgets.spent(partition, application), reserve=may_reserve, assumptions=[]),
        now.wall,
        choice=None if level.is_afresh else stored.choice,
        is_recent=stored.chosen is not None and (now.wall - stored.chosen).total_seconds() < _DWELL,
        is_untimed=usual is None,
        is_short=level.is_short or application.account.hold is not None,
        idle=0.0 if level.idle_since is None else now.monotonic - level.idle_since,
        drags=slowdowns.by_group(partition, application, level),
        rooms=reserving.rooms(level, now.wall),
        refused=[group for group, until in level.refused.items() if now.monotonic < until],
    )
    return outline


def attend(partition: Partition, application: Application, level: Level) -> None:
    reserving.forget_ended(partition, level)
    if level.stored.wishes and (application.ended or application.account.hold or application.is_stalled):
        reserving.release(partition, application, level)
    if application.ended is None and level.is_concluded:
        level.is_concluded, level.is_due = False, True
    refresh(partition, application)
    if level.view is not None:
        level_events.tell_of_changes(partition, application, level, level.view)
    if level.view is not None and application.ended is None:
        is_idle = application.counts[Phase.QUEUED] and not application.counts.among(ON_WORKER)
        level.idle_since = (level.idle_since or partition.now.monotonic) if is_idle else None
        _mind_budget(partition, application, level)
        # Its next appraisal may be far off, if it was stalled.
        level.is_due |= partition.now.monotonic + TICK < level.due_at < math.inf and not application.is_stalled
        if level.is_due:
            _ask(partition, application, level)
    if _is_news(partition, level.shown, level.view):
        partition.pending.applications[application] = None
    if not level.is_stored:
        level.is_stored = True
        partition.pending.records.append(Record(f"level/{application.id}", encoded(level.stored), application.id))


def _mind_budget(partition: Partition, application: Application, level: Level) -> None:
    """Before jobs are held for their price, the planner is asked for the cheapest workers."""
    was_stuck, level.is_stuck = level.is_stuck, budgets.is_stuck(partition, application)
    level.is_short = level.is_stuck or (level.is_short and not application.open_attempts)
    if level.is_stuck and not was_stuck:
        outdate(partition, level)
        level.is_due = True


def _ask(partition: Partition, application: Application, level: Level) -> None:
    outline = outline_of(partition, application, outlines.NEAR)
    assert outline.goal is not None
    level.stored.drags = [
        (group, drag) for group, drag in outline.goal.drags if group in level.timed
    ] or level.stored.drags
    partition.send(routes.SCHEDULER, Appraise(partition.next_version(), outline))
    level.is_due, level.due_at = False, math.inf
    level.unanswered_since = level.unanswered_since or partition.now.monotonic


def outdate(partition: Partition, level: Level) -> None:
    """What has been asked so far was asked on other terms."""
    level.answered = partition.version


def wake(partition: Partition, application: Application, level: Level, seconds: float) -> None:
    level.due_at = partition.now.monotonic + seconds
    partition.alarms.append((seconds, LevelAlarm(application.id)))


def _go_unguided(partition: Partition, application: Application, level: Level) -> None:
    level.is_unguided = True
    level.show(groups=None, pending=False)
    reshape(partition, application)
    message = f"the planner has not answered for {format_duration(_LONGEST_SILENCE)}, so its jobs may go to any worker"
    level_events.record(partition, application, Milestone.GROUPS_CHOSEN, message)


def reshape(partition: Partition, application: Application) -> None:
    partition.pending.applications[application] = None
    for step in application.ordered:
        step.reshape()
        if step.verdict is None:
            partition.backlogs.update(step)


def _is_news(partition: Partition, shown: ServiceLevel | None, view: ServiceLevel | None) -> bool:
    """Figures that have moved only a little are not worth a write."""
    if shown is None or view is None or shown is view:
        return shown is not view
    figures = {
        name: getattr(shown, name) for name in ("message", "spent", "predicted_end", "predicted_cost", "assumptions")
    }
    if replace(view, **figures) != shown or (shown.predicted_end is None) != (view.predicted_end is None):
        return True
    if shown.predicted_end is None or view.predicted_end is None:
        return False
    moved, left = (abs(view.predicted_end - each).total_seconds() for each in (shown.predicted_end, partition.now.wall))
    costs = (shown.predicted_cost or 0.0, view.predicted_cost or 0.0)
    return moved > 1 + _WORTH_SHOWING * left or not math.isclose(*costs, rel_tol=_WORTH_SHOWING)
