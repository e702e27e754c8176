"""Pursuing service levels: having each appraised now and then, and keeping its jobs to the groups that are chosen."""

import math
from collections.abc import Iterable

from msgspec import UNSET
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
from idlegrid_model.errors import ConflictError, InvalidError, naming
from idlegrid_model.goals import Appraisal, Choice, Goal
from idlegrid_model.messages import Message
from idlegrid_model.moments import parse_portable_moment
from idlegrid_model.outlines import Amend, Appraise, Appraised, Outline
from idlegrid_model.plans import ApplicationEvent, Milestone
from idlegrid_model.prices import format_cost
from idlegrid_model.service_levels import Amendment, ServiceLevel, name_groups
from idlegrid_model.states import ApplicationState
from idlegrid_model.timing import TICK
from idlegrid_model.units import format_duration
from idlegrid_model.views import ApplicationStatus

# Between appraisals passes this share of the time left, or of the time so far, within these bounds.
_OF_TIME_LEFT, _OF_TIME_SO_FAR = 0.02, 0.2
_SHORTEST_INTERVAL = 0.5
_STEPS_A_SECOND = 100

# A choice is not changed for a mere gain until it has stood so long.
_DWELL = 30.0

# After a restart, or when all the chosen workers vanish, they have this share of the time left to come back.
_GRACE_SHARE, _LONGEST_GRACE = 0.05, 15.0
# When the first workers come, the others dial in within this time.
_ARRIVING = 3.0

_LONGEST_SILENCE = 120.0
_BOOK_PATIENCE = 2.0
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
        _attend(partition, application, level)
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
            _attend(partition, application, level)


def on_alarm(partition: Partition, alarm: LevelAlarm) -> None:
    application = partition.applications.get(alarm.application)
    if application is not None and (level := application.level) is not None:
        level.is_due |= partition.now.monotonic >= level.due_at - _SHORTEST_INTERVAL / 10
        _attend(partition, application, level)


def on_appraised(partition: Partition, message: Appraised) -> None:
    application, appraisal = partition.applications.get(message.application), message.appraisal
    if application is None or (level := application.level) is None or level.view is None or application.ended:
        return
    if message.version <= level.answered or message.version[0] != partition.epoch:
        return
    level.answered, level.unanswered_since = message.version, None
    for worker in message.workers:
        partition.predictor.machines.meet(*worker, partition.now.monotonic)
    if level.is_afresh or level.stored.typical_mips is None:
        level.stored.typical_mips = message.typical_mips
    if _is_in_doubt(partition, level, message):
        _wake(partition, application, level, 1.0)
    elif appraisal.wanted:
        reserving.wish_for(partition, application, level, appraisal.wanted)
        _outdate(partition, level)
        _wake(partition, application, level, _BOOK_PATIENCE)
    else:
        _adopt(partition, application, level, appraisal)
        _wake(partition, application, level, _interval(partition, application, level.view, appraisal))
    _attend(partition, application, level)


def on_granted(partition: Partition, message: Granted) -> None:
    if (application := reserving.on_granted(partition, message)) is not None and application.level is not None:
        _outdate(partition, application.level)
        application.level.is_due = True
    if (application := partition.applications.get(message.application)) is not None and application.level is not None:
        _attend(partition, application, application.level)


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
    _outdate(partition, level)
    if is_lifted or was_none:
        level.stored.choice, level.stored.told = None, {}
        _reshape(partition, application)
    level_events.record(partition, application, Milestone.AMENDED, "; ".join(changes), request.caller.user)
    if after.budget != before.budget:
        budgets.set_budget(partition, application, after.budget)
    _attend(partition, application, level)
    return application.status()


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
        _wake(partition, application, level, _SHORTEST_INTERVAL)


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


def _attend(partition: Partition, application: Application, level: Level) -> None:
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
        _outdate(partition, level)
        level.is_due = True


def _ask(partition: Partition, application: Application, level: Level) -> None:
    outline = outline_of(partition, application, outlines.NEAR)
    assert outline.goal is not None
    level.stored.drags = [
        (group, drag) for group, drag in outline.goal.drags if group in level.timed
    ] or level.stored.drags
    partition.demand_version += 1
    partition.send(routes.SCHEDULER, Appraise((partition.epoch, partition.demand_version), outline))
    level.is_due, level.due_at = False, math.inf
    level.unanswered_since = level.unanswered_since or partition.now.monotonic


def _outdate(partition: Partition, level: Level) -> None:
    """What has been asked so far was asked on other terms."""
    level.answered = (partition.epoch, partition.demand_version)


def _wake(partition: Partition, application: Application, level: Level, seconds: float) -> None:
    level.due_at = partition.now.monotonic + seconds
    partition.alarms.append((seconds, LevelAlarm(application.id)))


def _interval(partition: Partition, application: Application, view: ServiceLevel, appraisal: Appraisal) -> float:
    now = partition.now.wall
    left = (view.deadline - now).total_seconds() if view.deadline else 0.0
    age = (now - application.submission.submitted).total_seconds()
    scale = left if left > 0 else max(appraisal.seconds or math.inf, age)
    wanted = min(_OF_TIME_LEFT * scale, _OF_TIME_SO_FAR * age)
    seconds = min(max(_SHORTEST_INTERVAL, len(application.ordered) / _STEPS_A_SECOND, wanted), TICK)
    return min(seconds, left + _SHORTEST_INTERVAL / 10) if left > 0 else seconds


def _is_in_doubt(partition: Partition, level: Level, message: Appraised) -> bool:
    """Whether it may only be that the scheduler has yet to hear from the workers."""
    appraisal, now, deadline = message.appraisal, partition.now, level.view and level.view.deadline
    is_sudden = message.scheduler != level.scheduler or (appraisal.is_deserted and not level.is_deserted)
    are_arriving = level.is_stranded and appraisal.obstacle is None
    level.scheduler, level.is_deserted = message.scheduler, appraisal.is_deserted
    level.is_stranded = appraisal.obstacle is not None
    if level.stored.choice is None or level.stored.choice.groups is None or level.is_afresh:
        return False
    if is_sudden or are_arriving:
        left = (deadline - now.wall).total_seconds() if deadline else math.inf
        level.unsure_until = now.monotonic + min(_ARRIVING if are_arriving else _LONGEST_GRACE, _GRACE_SHARE * left)
    differs = appraisal.choice.groups != level.stored.choice.groups or appraisal.obstacle is not None
    return differs and now.monotonic < level.unsure_until


def _adopt(partition: Partition, application: Application, level: Level, appraisal: Appraisal) -> None:
    refresh(partition, application)
    assert level.view is not None
    level.view = replace(goals.with_appraisal(level.view, appraisal, partition.now.wall), pending=False)
    level.obstacle, level.is_afresh = appraisal.obstacle, False
    if appraisal.unreserved is not None:
        message = f"nothing was reserved: {appraisal.unreserved}"
        reserving.say(partition, application, Milestone.NOT_RESERVED, message, about=message)
    has_moved = appraisal.choice != level.stored.choice or level.is_unguided
    if has_moved:
        _move(partition, application, level, appraisal.choice)
    budgets.on_forecast(partition, application, appraisal.cost, has_moved=has_moved)


def _move(partition: Partition, application: Application, level: Level, choice: Choice) -> None:
    stored, before = level.stored, level.stored.choice
    stored.choice, level.is_stored, was_unguided, level.is_unguided = choice, False, level.is_unguided, False
    _reshape(partition, application)
    if choice.groups != () and (before is None or before.groups != choice.groups or was_unguided):
        stored.chosen = partition.now.wall
        level_events.record(partition, application, Milestone.GROUPS_CHOSEN, _describe(before, choice))


def _go_unguided(partition: Partition, application: Application, level: Level) -> None:
    level.is_unguided = True
    level.show(groups=None, pending=False)
    _reshape(partition, application)
    message = f"the planner has not answered for {format_duration(_LONGEST_SILENCE)}, so its jobs may go to any worker"
    level_events.record(partition, application, Milestone.GROUPS_CHOSEN, message)


def _reshape(partition: Partition, application: Application) -> None:
    partition.pending.applications[application] = None
    for step in application.ordered:
        step.reshape()
        if step.verdict is None:
            partition.backlogs.update(step)


def _describe(before: Choice | None, choice: Choice) -> str:
    formerly = (
        f", in place of {name_groups(before.groups)}" if before and before.groups not in ((), choice.groups) else ""
    )
    others = "".join(f"; step {step!r} to {name_groups(each)}" for step, each in list(choice.steps.items())[:3])
    return f"its jobs go to {name_groups(choice.groups)}{formerly}{others}"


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
