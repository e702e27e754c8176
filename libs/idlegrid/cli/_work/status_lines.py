"""Applications' statuses, as lines for people."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import accumulate, pairwise

from idlegrid._watching.counts import count_ended
from idlegrid.cli._colours import painted
from idlegrid.cli._output import Styled, field_lines, printable, table_lines
from idlegrid.cli._work.service_level_lines import level_fields
from idlegrid_model.predictions import Basis
from idlegrid_model.prices import format_cost
from idlegrid_model.states import JobState
from idlegrid_model.units import format_duration, format_size, format_time_left
from idlegrid_model.views import ApplicationStatus, StepStatus

_BASES = {Basis.ESTIMATE: " (by its estimate)", Basis.SIMILAR: " (by similar commands)"}
_BAR_WIDTH = 40
_BAR_SIGNS = {
    JobState.SUCCEEDED: "#",
    JobState.FAILED: "x",
    JobState.CANCELLED: "-",
    JobState.SKIPPED: "-",
    JobState.RUNNING: ">",
}


def status_lines(status: ApplicationStatus, steps: Sequence[StepStatus] = ()) -> list[str]:
    fields = field_lines(
        {
            "id": status.id,
            "name": status.name,
            "state": _state(status),
            "jobs": _counts(status.counts, f"; {status.reused:,} reused" * bool(status.reused)),
            "each job": _expected(steps[0]) if len(steps) == 1 else None,
            "time left": _time_left(status),
            **(level_fields(status.service_level) if status.service_level else _cost(status)),
            "submitted": status.submitted,
            "ended": status.ended,
            "owner": status.shared_with and status.owner,
            "shared with": status.shared_with,
        }
    )
    return [*fields, "", *table_lines(("STEP", "JOBS", "EACH JOB"), _step_rows(steps))] if len(steps) > 1 else fields


def list_lines(statuses: Iterable[ApplicationStatus]) -> Iterator[str]:
    rows = (
        (
            each.id,
            each.name,
            Styled(painted(each.state, each.state) + _worries(each)),
            each.submitted,
            _time_left(each),
            _counts(each.counts),
        )
        for each in statuses
    )
    return table_lines(("ID", "NAME", "STATE", "SUBMITTED", "LEFT", "JOBS"), rows)


def change_line(status: ApplicationStatus, now: datetime) -> str:
    jobs = _counts(status.counts, f"; {left} left" if (left := _time_left(status)) else "")
    return f"{now:%Y-%m-%d %H:%M:%S}  {status.id}  {printable(status.name)}  {_state(status)}: {jobs}"


def progress_line(status: ApplicationStatus) -> str:
    total, ended = sum(status.counts.values()), count_ended(status.counts)
    sums = accumulate((status.counts.get(state, 0) for state in _BAR_SIGNS), initial=0)
    edges = [_BAR_WIDTH * each // max(1, total) for each in sums]
    parts = zip(_BAR_SIGNS.items(), pairwise(edges), strict=True)
    bar = "".join(painted(sign * (end - start), state) for (state, sign), (start, end) in parts)
    return f"[{bar}{'.' * (_BAR_WIDTH - edges[-1])}] {ended:,} of {total:,} ended"


def _state(status: ApplicationStatus) -> Styled:
    return Styled(
        painted(status.state, status.state) + ", but only held jobs remain" * status.stalled + _worries(status)
    )


def _worries(status: ApplicationStatus) -> str:
    level = status.service_level
    states = {"deadline": level.deadline_state, "budget": level.budget_state} if level else {}
    words = [f"{name} {state.replace('-', ' ')}" for name, state in states.items() if state and state.is_worrying]
    return f" ({', '.join(words)})" if words else ""


def _cost(status: ApplicationStatus) -> dict[str, object]:
    return {"cost": format_cost(status.cost)} if status.cost else {}


def _counts(counts: Mapping[JobState, int], remark: str = "") -> Styled:
    parts = (painted(f"{counts[state]:,} {state}", state) for state in JobState if counts.get(state))
    return Styled((", ".join(parts) or "no jobs") + remark)


def _step_rows(steps: Sequence[StepStatus]) -> Iterator[Sequence[object]]:
    """Each before the steps within it, and of a loop only the latest iteration."""
    within: defaultdict[str | None, list[StepStatus]] = defaultdict(list)
    for step in steps:
        within[step.parent].append(step)

    def rows(parent: str | None, indent: str) -> Iterator[Sequence[object]]:
        for step in (each for each in within[parent] if each.round == within[parent][-1].round):
            iteration = f"; iteration {step.iterations}" if step.iterations else ""
            yield indent + step.name, _counts(step.counts, iteration), _expected(step)
            yield from rows(step.name, f"{indent}  ")

    return rows(None, "")


def _time_left(status: ApplicationStatus) -> str | None:
    stands_still = status.counts.get(JobState.SUSPENDED) and not status.counts.get(JobState.RUNNING)
    return None if status.seconds_left is None or stands_still else format_time_left(status.seconds_left)


def _expected(step: StepStatus) -> str | None:
    if (prediction := step.prediction) is None:
        return None
    memory = f", up to {format_size(prediction.peak_memory)}" if prediction.peak_memory else ""
    seconds = format_duration(max(0.01, float(f"{prediction.seconds:.2g}")))
    return f"about {seconds}{memory}{_BASES.get(prediction.basis, '')}"
