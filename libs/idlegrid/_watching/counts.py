"""How many jobs are in each state, in words and on a bar."""

from collections import Counter
from collections.abc import Iterable, Mapping

from idlegrid._display.progress import Bar
from idlegrid_model.states import JobState
from idlegrid_model.views import ApplicationStatus, StepStatus


def count_ended(counts: Mapping[JobState, int]) -> int:
    return sum(count for state, count in counts.items() if state.ended)


def describe_counts(counts: Mapping[JobState, int]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in JobState if counts.get(state)) or "no jobs"


def total_counts(steps: Iterable[StepStatus]) -> dict[JobState, int]:
    """Each job once, although a loop or sub-workflow counts those within it too."""
    by_name = {step.name: step for step in steps}
    return dict(sum((Counter(step.counts) for step in by_name.values() if step.parent not in by_name), Counter()))


def show_jobs(bar: Bar, status: ApplicationStatus) -> None:
    bar.show(count_ended(status.counts), sum(status.counts.values()), describe_counts(status.counts))
    bar.expect(status.seconds_left)
