"""Which files an application's or a job's `fetch` brings."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from idlegrid._network.connection import Connection
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_JOBS_PER_PAGE
from idlegrid_model.states import JobState
from idlegrid_model.views import JobStatus, StepStatus


def returns_files(job: JobStatus) -> bool:
    """Through a shared folder."""
    return job.event_log is not None or any(attempt.delivery is not None for attempt in job.attempts)


def outputs_of(job: JobStatus) -> list[File]:
    attempt = job.deciding_attempt
    return attempt.outputs if attempt else []


def final_outputs(
    connection: Connection, application: str, steps: list[StepStatus], name: str | None
) -> Iterator[File]:
    """Of the jobs that have succeeded. `steps` are all, or those within the step `name`."""
    done = [step for step in steps if not step.unfolds and step.counts.get(JobState.SUCCEEDED)]
    wanted = {step.name: step for step in done if step.final and step.outputs}
    # Step by step or all at once, whichever takes fewer requests.
    pages_of_all = 1 + sum(step.counts[JobState.SUCCEEDED] for step in done) // MAX_JOBS_PER_PAGE
    pages = (
        page
        for only in (list(wanted) if len(wanted) <= pages_of_all else [name])
        for page in connection.job_pages(application, state=JobState.SUCCEEDED, step=only)
    )
    return _latest((wanted[job.step], outputs_of(job)) for page in pages for job in page if job.step in wanted)


def _latest(outputs: Iterable[tuple[StepStatus, list[File]]]) -> Iterator[File]:
    """Of the files that one loop has for a path, those of the last iteration that wrote it."""
    kept: dict[tuple[str, str], tuple[str, list[File]]] = {}
    for step, files in outputs:
        if step.round is None:
            yield from files
            continue
        loop = ".".join(takewhile(str.isidentifier, step.round.split(".")))
        for file in files:
            place = (loop, file.path)
            if place not in kept or kept[place][0] != step.round:
                kept[place] = (step.round, [])
            kept[place][1].append(file)
    yield from (file for _, files in kept.values() for file in files)
