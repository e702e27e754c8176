"""From what is observed to what becomes of jobs. Time is passed in, and nothing here does I/O."""

import math
from typing import NamedTuple

from idlegrid_model.protocol import Withheld
from idlegrid_model.states import Reason, WorkerState
from idlegrid_worker.jobs import Interruption
from idlegrid_worker.owner.policy import Policy
from idlegrid_worker.owner.rules import Objection, Observed, Rules, Situation, is_loaded
from idlegrid_worker.owner.stance import Jobs, Stance

SHORTEST_SUSPENSION = 2.0
"""Whatever the rules say, so that a figure near its threshold cannot make jobs stutter."""

_JUST_NOW = 1.0
_LONGEST_MESSAGE = 900
_PAUSED = Objection("its owner has paused it")


class Moment(NamedTuple):
    observed: Observed
    now: float
    """On the monotonic clock."""

    timestamp: float
    paused: bool = False
    jobs: int = 0
    """That have their CPUs, and are not leaving."""

    disk: int = 0


class Memory(NamedTuple):
    idle: float = 0.0
    loaded_at: float = -math.inf
    activity: str = "Idle"
    entered_at: float | None = None


class Decision(NamedTuple):
    stance: Stance
    objection: Objection | None
    """What suspended jobs wait for, or else what the worker does."""

    situation: Situation
    memory: Memory
    """For the next decision."""


def decide(policy: Policy, rules: Rules, memory: Memory, moment: Moment) -> Decision:
    loaded_at = moment.now if is_loaded(policy, moment.observed) else memory.loaded_at
    activity = "Idle" if not moment.jobs else "Suspended" if memory.activity == "Suspended" else "Busy"
    memory = _entering(memory, activity, moment.now)._replace(loaded_at=loaded_at)
    situation = _situation(memory, moment)
    stance, objection = _forbidden(policy, moment) or _by_the_rules(rules, situation)
    if moment.jobs:
        after = "Idle" if stance.eviction else "Suspended" if stance.jobs is Jobs.SUSPEND else "Busy"
        memory = _entering(memory, after, moment.now)
    return Decision(stance, objection, situation, memory._replace(idle=moment.observed.idle))


def _entering(memory: Memory, activity: str, now: float) -> Memory:
    is_new = activity != memory.activity or memory.entered_at is None
    return memory._replace(activity=activity, entered_at=now) if is_new else memory


def _situation(memory: Memory, moment: Moment) -> Situation:
    idle = moment.observed.idle
    return Situation(
        observed=moment.observed,
        timestamp=moment.timestamp,
        # An idle time that has fallen tells of input too, however late this looks.
        touched=idle < _JUST_NOW or idle < memory.idle - _JUST_NOW,
        calm_for=moment.now - memory.loaded_at,
        jobs=moment.jobs,
        activity=memory.activity,
        activity_for=0.0 if memory.entered_at is None else moment.now - memory.entered_at,
        disk=moment.disk,
    )


def _forbidden(policy: Policy, moment: Moment) -> tuple[Stance, Objection] | None:
    if moment.paused:
        eviction = Interruption(Reason.WORKER_PAUSED, "its worker was paused by the machine's owner")
        return Stance(Withheld(WorkerState.PAUSED, _PAUSED.message), eviction=eviction), _PAUSED
    if closed := _outside_hours(policy, moment.timestamp):
        eviction = Interruption(Reason.OUTSIDE_HOURS, "the hours in which its worker's owner lends it had ended")
        return Stance(_withheld(closed), eviction=eviction), closed
    return None


def _outside_hours(policy: Policy, timestamp: float) -> Objection | None:
    if policy.hours is None:
        return None
    from idlegrid_model.hours import parse_hours

    local = policy.local_time(timestamp)
    if (minutes := parse_hours(policy.hours).minutes_until_open(local)) == 0:
        return None
    wait = None if minutes is None else 60.0 * minutes - local.second
    return Objection(f"it is outside the owner's hours, {policy.hours}", wait)


def _by_the_rules(rules: Rules, situation: Situation) -> tuple[Stance, Objection | None]:
    # A job is not taken only to be suspended or evicted, so these two are asked as if one had just started.
    with_jobs = situation if situation.jobs else situation._replace(jobs=1, activity="Busy", activity_for=0.0)
    in_use, overstay = rules.suspend(with_jobs), rules.preempt(with_jobs)
    halt = _against_continuing(rules, situation, in_use) if situation.activity == "Suspended" else in_use
    refusal = rules.start(situation) or halt or overstay
    withheld = None if refusal is None else _withheld(refusal)
    if situation.jobs and overstay:
        message = f"its worker's owner wanted the machine back: {overstay.message}"
        return Stance(withheld, eviction=Interruption(Reason.OWNER_RETURNED, message)), refusal
    if situation.jobs and halt:
        return Stance(withheld, Jobs.SUSPEND), rules.resume(situation) or halt
    return Stance(withheld), refusal


def _against_continuing(rules: Rules, situation: Situation, in_use: Objection | None) -> Objection | None:
    left = SHORTEST_SUSPENSION - situation.suspended_for
    return rules.resume(situation) or in_use or (Objection("jobs have just been suspended", left) if left > 0 else None)


def _withheld(objection: Objection) -> Withheld:
    return Withheld(WorkerState.OWNER, objection.message[:_LONGEST_MESSAGE])
