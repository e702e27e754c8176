"""The four questions that a policy answers, and the answers of one in plain words."""

import math
from collections.abc import Callable
from typing import NamedTuple

from idlegrid_model.protocol import Attributes
from idlegrid_model.units import format_duration
from idlegrid_worker.owner.policy import Policy

_CALM_ENOUGH = 30.0
"""Load comes and goes with nobody there, so it holds jobs up for less long than input does."""


class Observed(NamedTuple):
    """Where a probe has failed, its figure is that of a machine in use."""

    idle: float = math.inf
    load: float = 0.0
    on_battery: bool = False
    fault: str | None = None


class Situation(NamedTuple):
    observed: Observed
    timestamp: float
    touched: bool = False
    """Whether there has been input just now."""

    calm_for: float = math.inf
    """Since the owner's load was last too high."""

    jobs: int = 0
    activity: str = "Idle"
    """Or Busy, or Suspended."""

    activity_for: float = 0.0
    disk: int = 0

    @property
    def suspended_for(self) -> float:
        return self.activity_for if self.activity == "Suspended" else 0.0


class Objection(NamedTuple):
    message: str
    """It has no figure that keeps changing, since the grid is told of each change."""

    wait: float | None = None
    """How long it will last if nothing else happens, where that is known."""


Rule = Callable[[Situation], Objection | None]


class Rules(NamedTuple):
    """In the order of `QUESTIONS`: any reason against jobs starting, running, continuing and staying."""

    start: Rule
    suspend: Rule
    resume: Rule
    preempt: Rule
    published: Callable[[Situation], Attributes] = lambda _: {}
    """What the grid must know to apply the conditions that the policy sets on jobs."""


def plain_rules(policy: Policy) -> Rules:
    return Rules(
        start=lambda situation: _unrest(policy, situation, policy.start_after),
        suspend=lambda situation: _owner_is_here(policy, situation),
        resume=lambda situation: _unrest(policy, situation, policy.resume_after),
        preempt=lambda situation: _suspended_too_long(policy, situation),
    )


def is_loaded(policy: Policy, observed: Observed) -> bool:
    return policy.owner_load is not None and observed.load > policy.owner_load


def _out_of_bounds(policy: Policy, observed: Observed) -> Objection | None:
    if observed.fault is not None:
        return Objection(f"the machine counts as in use, since {observed.fault}")
    if policy.minds_battery and observed.on_battery:
        return Objection("the machine is on battery")
    return None


def _owner_is_here(policy: Policy, situation: Situation) -> Objection | None:
    if objection := _out_of_bounds(policy, situation.observed):
        return objection
    if policy.minds_keyboard and situation.touched:
        return Objection("the keyboard or mouse is in use")
    if is_loaded(policy, situation.observed):
        return Objection(f"the owner's CPU load is over {policy.owner_load:g}")
    return None


def _unrest(policy: Policy, situation: Situation, idle_enough: float) -> Objection | None:
    """In such an order, and such words, that a load which comes and goes does not change the message."""
    if objection := _out_of_bounds(policy, situation.observed):
        return objection
    calm_enough = min(idle_enough, _CALM_ENOUGH)
    calm_in = calm_enough - situation.calm_for
    if policy.minds_keyboard and (idle_in := idle_enough - situation.observed.idle) > 0:
        message = f"the keyboard and mouse have not been idle for {format_duration(idle_enough)}"
        return Objection(message, max(idle_in, calm_in))
    if calm_in > 0:
        message = f"the owner's CPU load has not stayed under {policy.owner_load:g} for {format_duration(calm_enough)}"
        return Objection(message, calm_in)
    return None


def _suspended_too_long(policy: Policy, situation: Situation) -> Objection | None:
    if situation.activity != "Suspended" or situation.suspended_for < policy.evict_after:
        return None
    return Objection(f"jobs are evicted once they have been suspended for {format_duration(policy.evict_after)}")
