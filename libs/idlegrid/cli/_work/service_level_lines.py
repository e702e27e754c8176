"""Service levels, as lines for people."""

from collections.abc import Iterator

from idlegrid.cli._output import say
from idlegrid_model.prices import format_cost
from idlegrid_model.service_levels import ServiceLevel, name_groups
from idlegrid_model.views import ApplicationStatus, Submitted


def level_fields(level: ServiceLevel) -> dict[str, object]:
    deadline = level.deadline and f"{level.deadline.astimezone():%Y-%m-%d %H:%M:%S} ({level.deadline_state})"
    return {
        "deadline": deadline,
        "budget": None if level.budget is None else f"{format_cost(level.budget)} ({level.budget_state})",
        "spent": format_cost(level.spent),
        "predicted end": level.predicted_end,
        "predicted cost": None if level.predicted_cost is None else format_cost(level.predicted_cost),
        "runs on": level.groups and name_groups(level.groups),
        "reserved": level.reserving,
        "service level": level.message,
    }


def verdict_lines(level: ServiceLevel) -> Iterator[str]:
    """What follows its message."""
    if level.predicted_end is not None and level.predicted_cost is not None:
        end, cost = f"{level.predicted_end.astimezone():%Y-%m-%d %H:%M:%S}", format_cost(level.predicted_cost)
        yield f"on {name_groups(level.groups)} it should end at {end} and cost {cost}"
    yield from filter(None, [level.reserving])
    yield from (f"assumed: {each}" for each in level.assumptions)


def say_verdict(status: ApplicationStatus) -> None:
    if (level := status.service_level) is not None:
        was_a_warning = isinstance(status, Submitted) and level.message in status.warnings
        for line in (*([] if was_a_warning else [level.message]), *verdict_lines(level)):
            say(line)


class LevelNews:
    """What has changed for someone who follows an application."""

    def __init__(self, status: ApplicationStatus) -> None:
        self._told = status.service_level if isinstance(status, Submitted) else None

    def lines(self, status: ApplicationStatus) -> Iterator[str]:
        told, level = self._told, status.service_level
        if level is None or level.pending:
            return
        self._told = level
        if told is None or (told.deadline_state, told.budget_state) != (level.deadline_state, level.budget_state):
            yield "warning: " * level.is_worrying + level.message
        if told is not None and told.groups != level.groups:
            yield f"its jobs now go to {name_groups(level.groups)}"
        if told is not None and level.reserving not in (None, told.reserving):
            yield str(level.reserving)
