"""Taking the scheduler's appraisal: keeping an application's jobs to the groups that it has chosen."""

import math

from msgspec.structs import replace

from idlegrid_coordinator.core.accounts import budgets
from idlegrid_coordinator.core.levels import level_events, reserving, service_levels
from idlegrid_coordinator.core.levels.level import Level
from idlegrid_coordinator.core.levels.service_levels import SHORTEST_INTERVAL
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import goals
from idlegrid_model.goals import Appraisal, Choice
from idlegrid_model.outlines import Appraised
from idlegrid_model.plans import Milestone
from idlegrid_model.service_levels import ServiceLevel, name_groups
from idlegrid_model.timing import TICK

# Between appraisals passes this share of the time left, or of the time so far, within these bounds.
_OF_TIME_LEFT, _OF_TIME_SO_FAR = 0.02, 0.2
_STEPS_A_SECOND = 100
_LONGEST_WHILE_STALLED = 60.0
# After a restart, or when all the chosen workers vanish, they have this share of the time left to come back.
_GRACE_SHARE, _LONGEST_GRACE = 0.05, 15.0
# When the first workers come, the others dial in within this time.
_ARRIVING = 3.0
_BOOK_PATIENCE = 2.0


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
        service_levels.wake(partition, application, level, 1.0)
    elif appraisal.wanted:
        reserving.wish_for(partition, application, level, appraisal.wanted)
        service_levels.outdate(partition, level)
        service_levels.wake(partition, application, level, _BOOK_PATIENCE)
    else:
        _adopt(partition, application, level, appraisal)
        service_levels.wake(partition, application, level, _interval(partition, application, level.view, appraisal))
    service_levels.attend(partition, application, level)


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
    service_levels.refresh(partition, application)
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
    service_levels.reshape(partition, application)
    if choice.groups != () and (before is None or before.groups != choice.groups or was_unguided):
        stored.chosen = partition.now.wall
        level_events.record(partition, application, Milestone.GROUPS_CHOSEN, _describe(before, choice))


def _describe(before: Choice | None, choice: Choice) -> str:
    formerly = (
        f", in place of {name_groups(before.groups)}" if before and before.groups not in ((), choice.groups) else ""
    )
    others = "".join(f"; step {step!r} to {name_groups(each)}" for step, each in list(choice.steps.items())[:3])
    return f"its jobs go to {name_groups(choice.groups)}{formerly}{others}"


def _interval(partition: Partition, application: Application, view: ServiceLevel, appraisal: Appraisal) -> float:
    now = partition.now.wall
    left = (view.deadline - now).total_seconds() if view.deadline else 0.0
    age = (now - application.submission.submitted).total_seconds()
    scale = left if left > 0 else max(appraisal.seconds or math.inf, age)
    wanted = min(_OF_TIME_LEFT * scale, _OF_TIME_SO_FAR * age)
    longest = _LONGEST_WHILE_STALLED if application.is_stalled else TICK
    seconds = min(max(SHORTEST_INTERVAL, len(application.ordered) / _STEPS_A_SECOND, wanted), longest)
    return min(seconds, left + SHORTEST_INTERVAL / 10) if left > 0 else seconds
