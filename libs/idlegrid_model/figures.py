"""Summaries of the grid and of an application, as the REST API answers them."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_model.states import JobState, Outcome, Reason, WorkerState
from idlegrid_model.views import ApplicationStatus

_Silent = Annotated[int, Meta(description="How many partitions did not answer. Their users are left out")]
_CpuSeconds = Annotated[float, Meta(description="The CPUs that attempts held, times the seconds that they ran")]


class ActivityPoint(Struct, kw_only=True):
    time: Annotated[datetime, Meta(description="When its interval began")]
    seconds: Annotated[float, Meta(description="The length of its interval. The last runs up to the present")]
    queued: Annotated[float, Meta(description="Jobs, on average")]
    running: Annotated[float, Meta(description="Attempts, on average")]
    cpus: Annotated[float, Meta(description="Held by those, on average")]
    succeeded: Annotated[int, Meta(description="Jobs that ended so on a worker")]
    failed: int


class UserActivity(Struct, kw_only=True):
    name: Annotated[str, Meta(description="Null for all whom the caller may not see, together")] | None
    cpu_seconds: _CpuSeconds
    succeeded: int
    failed: int


class Activity(Struct, kw_only=True):
    """What the whole grid has done in a period that ends now."""

    start: datetime
    end: datetime
    interval: Annotated[int, Meta(description="Seconds from one point to the next")]
    points: Annotated[list[ActivityPoint], Meta(description="Oldest first, with no gaps")]
    users: Annotated[list[UserActivity], Meta(description="In the period, by falling `cpu_seconds`")]
    cpu_seconds: _CpuSeconds
    succeeded: int
    failed: int
    total_cpu_seconds: Annotated[float, Meta(description="Since the grid began")]
    queued: Annotated[int, Meta(description="Now, as are `running` and `cpus`")]
    running: int
    cpus: int
    silent_partitions: _Silent = 0


class ActiveApplications(Struct, kw_only=True):
    applications: Annotated[list[ApplicationStatus], Meta(description="Newest first")]
    total: Annotated[int, Meta(description="With those beyond the limit")]
    silent_partitions: _Silent = 0


class WorkerCount(Struct, kw_only=True):
    workers: int = 0
    cpus: int = 0
    busy_cpus: int = 0
    running: Annotated[int, Meta(description="Jobs")] = 0


class FleetSummary(Struct, kw_only=True):
    states: Annotated[dict[WorkerState, WorkerCount], Meta(description="Every state")]
    online: Annotated[WorkerCount, Meta(description="All but the offline")]
    free_cpus: Annotated[int, Meta(description="On the workers that may be given jobs")]
    platforms: Annotated[dict[str, int], Meta(description="How many workers each has, with the offline")]


class Failure(Struct, kw_only=True):
    """Jobs that failed, or are held, for one cause. Its texts are those of the first example."""

    state: JobState
    steps: Annotated[list[str], Meta(description="Up to 5. Steps whose names differ only in numbers go together")]
    reason: Reason | None
    exit_code: Annotated[int, Meta(description="Only if that is the reason")] | None
    signal: Annotated[int, Meta(description="Only if that is the reason")] | None
    message: str | None
    stderr: Annotated[str, Meta(description="The last line, if that stream was short and theirs are alike")] | None
    count: Annotated[int, Meta(description="An estimate, if the jobs were sampled")]
    examples: Annotated[list[str], Meta(description="Up to 5 jobs' ids")]
    workers: Annotated[dict[str, int], Meta(description="Up to 5, with how many of the examined jobs each had")]
    worker_count: Annotated[int, Meta(description="How many different workers the examined jobs had")]


class Failures(Struct, kw_only=True):
    causes: Annotated[
        list[Failure], Meta(description="The commonest first, but jobs that a user held last; 50 at most")
    ]
    failed: int
    held: int
    examined: Annotated[int, Meta(description="How many of those jobs were looked at")]
    sampled: Annotated[bool, Meta(description="That was not all of them")]


class TimelineAttempt(Struct, kw_only=True):
    job: str
    name: Annotated[str, Meta(description="The job's")]
    step: str
    attempt: int
    worker: str
    ranks: Annotated[int, Meta(description="Those on this worker. An MPI attempt is listed once for each")] = 0
    started: datetime
    ended: datetime | None
    outcome: Outcome | None


class Timeline(Struct, kw_only=True):
    attempts: Annotated[list[TimelineAttempt], Meta(description="By their starts")]
    truncated: Annotated[bool, Meta(description="There may be more. These are running, or were the last to end")]
    now: Annotated[datetime, Meta(description="By the grid's clock")]
