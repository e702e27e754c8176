"""What the planner is told of a service level, what it answers, and the verdict that follows."""

import re
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_model.errors import InvalidError
from idlegrid_model.moments import parse_portable_moment
from idlegrid_model.prices import format_cost
from idlegrid_model.service_levels import Groups, Prospect, ServiceLevel
from idlegrid_model.spec import Workflow
from idlegrid_model.units import format_duration, format_time_left

_ITERATION_NUMBER = re.compile(r"\.\d+")
_FURTHEST = 100 * 365 * 24 * 3600.0
_ROUNDING = 1 + 1e-9

# What was at risk is reachable again only within this share of what is left, or each small error would be an event.
_CLEAR = 0.95


class Choice(Struct, omit_defaults=True):
    groups: Groups | None = None
    """None is any."""

    steps: dict[str, Groups | None] = {}
    """For those that need others, by their definitions."""

    def groups_for(self, step: str) -> Groups | None:
        return self.steps.get(definition_of(step), self.groups) if self.steps else self.groups

    @property
    def all_groups(self) -> Groups | None:
        if self.groups is None:
            return None
        return in_order({*self.groups, *(group for groups in self.steps.values() for group in groups or ())})


class Room(Struct, omit_defaults=True):
    """CPUs of one group that are reserved for the application, or should be. Its times are seconds from now."""

    group: str | None
    cpus: int
    start: float
    end: float
    price: float = 0.0
    """For a second."""

    fewest_cpus: int = 1
    """Fewer would not hold a job."""

    platforms: tuple[str, ...] | None = None
    requirements: str | None = None


class Goal(Struct, omit_defaults=True):
    level: ServiceLevel
    now: datetime
    choice: Choice | None = None
    """The one that stands, unless it is to be made afresh."""

    is_recent: bool = False
    """So is that choice."""

    is_untimed: bool = True
    """None of its jobs has succeeded yet."""

    is_short: bool = False
    """Its budget keeps every job from starting, so only the cheapest groups will do."""

    idle: float = 0.0
    """For how long it has had jobs queued, and none on a worker."""

    drags: list[tuple[str | None, float]] = []
    """By group, how many times longer than predicted its jobs have taken of late."""

    rooms: list[Room] = []
    refused: list[str | None] = []
    """The groups in which no more can be reserved for now."""

    @property
    def seconds(self) -> float | None:
        return None if self.level.deadline is None else (self.level.deadline - self.now).total_seconds()


class Appraisal(Struct, omit_defaults=True):
    choice: Choice
    seconds: float | None = None
    cost: float | None = None
    """Both are of what is left."""

    obstacle: str | None = None
    """Why there are no figures."""

    assumptions: list[str] = []
    wanted: list[Room] = []
    """The rest does not count on these, so it is to be asked again once it is known what could be had."""

    unreserved: str | None = None
    """Why it wants none, though it has none."""

    is_deserted: bool = False
    """The groups that it had have no workers."""


def definition_of(step: str) -> str:
    """Its name without the numbers of iterations."""
    return _ITERATION_NUMBER.sub("", step)


def in_order(groups: set[str | None]) -> Groups:
    return tuple(sorted(groups, key=lambda group: (group is None, group or "")))


def level_of(workflow: Workflow, submitted: datetime) -> ServiceLevel | None:
    if workflow.deadline is None and workflow.budget is None:
        return None
    deadline = None if workflow.deadline is None else parse_portable_moment(workflow.deadline, submitted)
    level = ServiceLevel(deadline=deadline, budget=workflow.budget, reserve=workflow.reserve, pending=True)
    return judged(level, submitted)


def check_deadline(level: ServiceLevel | None, now: datetime) -> None:
    if level is not None and level.deadline is not None and level.deadline <= now:
        ago = format_duration(round((now - level.deadline).total_seconds()))
        raise InvalidError(
            f"the deadline {level.deadline:%Y-%m-%dT%H:%M:%SZ} passed {ago} ago; give one that is to come"
        )


def with_appraisal(level: ServiceLevel, appraisal: Appraisal, now: datetime) -> ServiceLevel:
    seconds, cost = appraisal.seconds, appraisal.cost
    return replace(
        level,
        predicted_end=None if seconds is None else now + timedelta(seconds=min(seconds, _FURTHEST)),
        predicted_cost=None if cost is None else level.spent + cost,
        assumptions=appraisal.assumptions,
        groups=appraisal.choice.all_groups,
    )


def judged(level: ServiceLevel, now: datetime, obstacle: str | None = None) -> ServiceLevel:
    """Of an application that has not ended."""
    if level.held:
        level = replace(level, predicted_end=None, assumptions=[])
    level = replace(level, deadline_state=_deadline_state(level, now, obstacle), budget_state=_budget_state(level))
    words = filter(None, (about_deadline(level, now, obstacle), about_budget(level)))
    return replace(level, message="; ".join(words))


def concluded(level: ServiceLevel, ended: datetime, *, has_succeeded: bool) -> ServiceLevel:
    level = replace(level, predicted_end=None, predicted_cost=None, assumptions=[], held=False, pending=False)
    words = []
    if level.deadline is not None:
        late = (ended - level.deadline).total_seconds()
        level.deadline_state = Prospect.VIOLATED if late > 0 else Prospect.MET if has_succeeded else Prospect.UNKNOWN
        verdict = "the deadline was missed: " if late > 0 else "the deadline was met: " * has_succeeded
        words.append(f"{verdict}it ended {_span(abs(late))} {'after' if late > 0 else 'before'} the deadline")
    if level.budget is not None:
        level.budget_state = Prospect.VIOLATED if level.spent > level.budget * _ROUNDING else Prospect.MET
        words.append(f"it cost {format_cost(level.spent)}, with a budget of {format_cost(level.budget)}")
    return replace(level, message="; ".join(words))


def about_deadline(level: ServiceLevel, now: datetime, obstacle: str | None = None) -> str | None:
    if level.deadline is None:
        return None
    obstacle = "its jobs are held at the budget" if level.held else obstacle
    if level.deadline_state is Prospect.VIOLATED:
        return f"the deadline has been missed{f': {obstacle}' if obstacle else ', and the work goes on'}"
    if obstacle is not None:
        return f"the deadline is at risk: {obstacle}"
    if level.predicted_end is None:
        return "the deadline has no plan yet"
    left = format_time_left((level.predicted_end - now).total_seconds())
    late = (level.predicted_end - level.deadline).total_seconds()
    margin = f"{_span(abs(late))} {'after' if late > 0 else 'before'} it"
    verdict = "is at risk" if level.deadline_state is Prospect.AT_RISK else "looks reachable"
    return f"the deadline {verdict}: predicted to end in {left}, {margin}"


def about_budget(level: ServiceLevel) -> str | None:
    if level.budget is None:
        return None
    budget = f"the budget of {format_cost(level.budget)}"
    if level.held and level.spent * _ROUNDING < level.budget:
        return f"{format_cost(level.spent)} of {budget} is spent, and the next job would not fit, so its jobs are held"
    if level.budget_state is Prospect.VIOLATED:
        return f"{budget} is reached: {format_cost(level.spent)} is spent{', and its jobs are held' * level.held}"
    if level.predicted_cost is None:
        return f"{budget} has no plan yet"
    verdict = "is at risk" if level.budget_state is Prospect.AT_RISK else "looks enough"
    return f"{budget} {verdict}: predicted to cost {format_cost(level.predicted_cost)}"


def _deadline_state(level: ServiceLevel, now: datetime, obstacle: str | None) -> Prospect | None:
    if level.deadline is None:
        return None
    if now >= level.deadline:
        return Prospect.VIOLATED
    if level.held or obstacle is not None:
        return Prospect.AT_RISK
    if level.predicted_end is None:
        return Prospect.UNKNOWN
    share = _CLEAR if level.deadline_state is Prospect.AT_RISK else 1.0
    return Prospect.REACHABLE if level.predicted_end - now <= (level.deadline - now) * share else Prospect.AT_RISK


def _budget_state(level: ServiceLevel) -> Prospect | None:
    if level.budget is None:
        return None
    if level.held or level.spent > level.budget * _ROUNDING:
        return Prospect.VIOLATED
    if level.predicted_cost is None:
        return Prospect.UNKNOWN
    share = _CLEAR if level.budget_state is Prospect.AT_RISK else _ROUNDING
    fits = level.predicted_cost - level.spent <= (level.budget - level.spent) * share
    return Prospect.REACHABLE if fits else Prospect.AT_RISK


def _span(seconds: float) -> str:
    return format_duration(round(seconds) if seconds >= 10 else round(seconds, 1))
