"""Filtering lists of jobs and workers by a ClassAd expression."""

import difflib
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from idlegrid_classad import Budget, BudgetSpentError, ClassAd, Expression, Scope, parse
from idlegrid_model.ids import parse_target
from idlegrid_model.states import JobState
from idlegrid_model.views import JobPage, JobStatus, StepStatus

_STEPS_PER_PAGE = 200_000

# HTCondor's numbers: idle, running, removed, completed, held and suspended.
_JOB_STATUS = {
    JobState.WAITING: 1,
    JobState.QUEUED: 1,
    JobState.RUNNING: 2,
    JobState.CANCELLED: 3,
    JobState.SKIPPED: 3,
    JobState.SUCCEEDED: 4,
    JobState.FAILED: 4,
    JobState.HELD: 5,
    JobState.SUSPENDED: 7,
}

PROGRESS_ATTRIBUTES: dict[str, Callable[[JobStatus], object]] = {
    "ClusterId": lambda job: parse_target(job.id).application,
    "ProcId": lambda job: parse_target(job.id).job,
    "Name": lambda job: job.name,
    "Step": lambda job: job.step,
    "Index": lambda job: job.index,
    "State": lambda job: job.state.value,
    "JobStatus": lambda job: _JOB_STATUS[job.state],
    "ExitCode": lambda job: job.exit_code,
    "Reason": lambda job: job.reason and job.reason.value,
    "NumJobStarts": lambda job: len(job.attempts),
    "RemoteHost": lambda job: attempt.worker if (attempt := job.deciding_attempt) else None,
    "Params": lambda job: job.params,
    "Result": lambda job: job.result,
}
"""What a constraint sees of each job, over the ad that it shares with the rest of its step."""


def filter_page(page: JobPage, steps: Iterable[StepStatus], constraint: Expression) -> JobPage:
    """A costly constraint makes the page end early, with a cursor."""
    texts = {step.name: step.attributes for step in steps}
    step_ad = cache(lambda step: ClassAd({name: parse(text) for name, text in texts[step].items()}))
    budget, kept = Budget(_STEPS_PER_PAGE), list[JobStatus]()
    for job in page.jobs:
        own = {name: value_of(job) for name, value_of in PROGRESS_ATTRIBUTES.items()}
        try:
            if constraint.holds(step_ad(job.step) | own, budget=budget):
                kept.append(job)
        except BudgetSpentError:
            return JobPage(kept, job.id)
    return JobPage(kept, page.next_cursor)


def unknown_attributes(constraint: Expression, known: Iterable[str], noun: str) -> Iterator[str]:
    """Why the constraint may have matched nothing. `known` has the names that any of the nouns has."""
    spellings = {name.lower(): name for name in known}
    for reference in sorted(constraint.references(), key=lambda each: each.name):
        if reference.scope is Scope.TARGET:
            yield f"a constraint has no TARGET; name the {noun}'s attribute {reference.name!r} by itself"
        elif reference.name not in spellings:
            hint = suggestion_in_any_case(reference.name, spellings.values()) or "; text goes in double quotes"
            yield f"no {noun} has an attribute {reference.name!r}{hint}"


def suggestion_in_any_case(name: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.7)
    return f"; did you mean {spellings[nearest[0]]!r}?" if nearest else ""
