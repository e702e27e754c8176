"""Jobs as a table, with a column for each parameter and result."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from idlegrid._display.csv import Destination, write_csv
from idlegrid_model.states import JobState
from idlegrid_model.views import Attempt, JobStatus

if TYPE_CHECKING:
    from idlegrid._application import Application
    from idlegrid._job import Job

_READ_AHEAD = 1000
_STEPS_SAMPLED = 200
_JOBS_OF_A_SAMPLE = 20
_MOST_OWN_COLUMNS = 1000

_OF_THE_JOB: dict[str, Callable[[JobStatus], object]] = {
    "id": lambda job: job.id,
    "name": lambda job: job.name,
    "step": lambda job: job.step,
    "index": lambda job: job.index,
    "state": lambda job: job.state,
    "exit_code": lambda job: job.exit_code,
    "reason": lambda job: job.reason,
    "message": lambda job: job.message,
    "attempts": lambda job: len(job.attempts),
    "cpu_seconds": lambda job: round(job.cpu_seconds, 3) if job.attempts else None,
    "reused_from": lambda job: job.reused_from,
}
_OF_ITS_ATTEMPT: dict[str, Callable[[Attempt], object]] = {
    "worker": lambda attempt: attempt.worker,
    "started_utc": lambda attempt: attempt.started,
    "ended_utc": lambda attempt: attempt.ended,
    "seconds": lambda attempt: round(attempt.seconds, 3) if attempt.outcome else None,
    "peak_memory": lambda attempt: attempt.peak_memory or None,
    "peak_disk": lambda attempt: attempt.peak_disk or None,
}


class JobTable:
    """The columns must be known before the first row, so they are a sample's. What they miss goes into `other`."""

    def __init__(self, sample: Iterable[JobStatus]) -> None:
        names = dict.fromkeys(name for job in sample for name in _own_values(job))
        self._own = sorted(names, key=lambda name: name.startswith("result."))[:_MOST_OWN_COLUMNS]
        self.headings = [*_OF_THE_JOB, *_OF_ITS_ATTEMPT, *self._own, "other"]

    def row(self, job: JobStatus) -> list[object]:
        attempt, own = job.deciding_attempt, _own_values(job)
        cells = [cell(job) for cell in _OF_THE_JOB.values()]
        cells += [attempt and cell(attempt) for cell in _OF_ITS_ATTEMPT.values()]
        cells += [own.pop(name, None) for name in self._own]
        return [*cells, own or None]


def write_jobs(
    application: "Application",
    jobs: "Iterable[Job]",
    to: Destination,
    *,
    step: str | None = None,
    separator: str = ",",
    overwrite: bool = False,
) -> int:
    """`jobs` are the application's, or its `step`'s."""
    statuses = (job._status for job in jobs)
    first = list(islice(statuses, _READ_AHEAD))
    table = JobTable(chain(first, _samples(application, step) if len(first) == _READ_AHEAD else ()))
    rows = map(table.row, chain(first, statuses))
    return write_csv(to, table.headings, rows, separator=separator, overwrite=overwrite)


def _own_values(job: JobStatus) -> dict[str, object]:
    params = {f"params.{name}": value for name, value in job.params.items()}
    if params.get("params.index") == str(job.index):
        del params["params.index"]
    return {**params, **{f"result.{name}": value for name, value in (job.result or {}).items()}}


def _samples(application: "Application", within: str | None) -> Iterator[JobStatus]:
    """A few jobs of each step, with results if it has any. A loop's iterations count as one."""
    steps = (step for step in application.steps(within) if step.node or not step.unfolds)
    distinct = {(re.sub(r"\.\d+", "", step.name), JobState.SUCCEEDED in step.counts): step for step in steps}
    for step in sorted(distinct.values(), key=lambda step: not step.sweep)[:_STEPS_SAMPLED]:
        state = JobState.SUCCEEDED if JobState.SUCCEEDED in step.counts else None
        page = application._connection.job_page(application.id, step=step.name, state=state, limit=_JOBS_OF_A_SAMPLE)
        yield from page.jobs
