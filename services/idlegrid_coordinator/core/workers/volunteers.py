"""What keeps a volunteer, whom nobody vouches for, from costing a job more than time.

Its losses never hold a job. Each is still a record in the job's history, so one that has too many is quarantined.
"""

import math

from msgspec.structs import replace

from idlegrid_coordinator.core.quorum.dissent import Dissent
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import provenance
from idlegrid_model import routes
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Quarantine, Whereabouts
from idlegrid_model.protocol import Ended, Progress
from idlegrid_model.states import Outcome
from idlegrid_model.timing import QUARANTINE
from idlegrid_model.volunteers import is_volunteer

SETBACKS_BEFORE_QUARANTINE = 200
"""So many are forgotten in the time of one quarantine."""

# A tab that is closed may have had hundreds of short jobs waiting.
_WEIGHT_IF_NOT_STARTED = 0.1


def is_theirs(step: StepRun, job: int, attempt: int) -> bool:
    """Of an attempt that is still open."""
    assignment = step.application.open_attempts.get((job, attempt)) if step.spec.volunteers else None
    return assignment is not None and is_volunteer(assignment.to.worker)


def credible(partition: Partition, application: Application, at: Whereabouts, progress: Progress) -> Progress:
    """A worker's news of its own attempts, without what a volunteer or another grid could only have made up."""
    if at.bridge == "flock":
        return _from_flock(application, progress)
    if not is_volunteer(at.worker):
        return progress
    started = [
        replace(each, ago=min(each.ago, _age(partition, application, each.job, each.attempt)))
        for each in progress.started
    ]
    ended = [_credible_end(partition, application, each) for each in progress.ended]
    for each in ended:
        assignment = application.open_attempts.get((each.job, each.attempt))
        is_answer = each.outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
        if assignment is not None and not is_answer and assignment.step.is_current(each.job, each.attempt):
            _count_setback(partition, assignment, 1.0)
    return replace(progress, started=started, ended=ended)


def on_written_off(partition: Partition, assignment: OpenAssignment, job: int) -> None:
    if is_volunteer(assignment.to.worker):
        _count_setback(partition, assignment, 1.0 if job in assignment.started else _WEIGHT_IF_NOT_STARTED)


def _count_setback(partition: Partition, assignment: OpenAssignment, weight: float) -> None:
    application, worker, now = assignment.step.application, assignment.to.worker, partition.now.monotonic
    forgotten_at = partition.dissent.setdefault(application.owner, Dissent()).setbacks
    forgotten_at[worker] = max(now, forgotten_at.get(worker, now)) + weight * QUARANTINE / SETBACKS_BEFORE_QUARANTINE
    if forgotten_at[worker] > now + QUARANTINE:
        del forgotten_at[worker]
        cause = f"it keeps dropping jobs of application {application.id}"
        partition.send(routes.partition(GRID_PARTITION), Quarantine(worker, cause))


def _age(partition: Partition, application: Application, job: int, attempt: int) -> float:
    """The longest that it can have had the attempt. Its times are charged to the job's owner."""
    assignment = application.open_attempts.get((job, attempt))
    if assignment is not None and assignment.sent_at is not None and assignment.platform is not None:
        return partition.now.monotonic - assignment.sent_at
    step = application.step_of(job)
    since_submitted = max(0.0, (partition.now.wall - application.submission.submitted).total_seconds())
    return min(since_submitted, (step and step.template.timeout) or math.inf)


def _credible_end(partition: Partition, application: Application, told: Ended) -> Ended:
    age = _age(partition, application, told.job, told.attempt)
    ago, seconds = min(told.ago, age), min(told.seconds, age)
    bounded = replace(told, ago=ago, seconds=seconds, cpu_seconds=min(told.cpu_seconds, seconds), ran_on=None)
    step = application.step_of(told.job)
    return bounded if step is None else provenance.checked_end(step, bounded, "the volunteer")


def _from_flock(application: Application, progress: Progress) -> Progress:
    started = [
        provenance.checked_start(step, each) for each in progress.started if (step := application.step_of(each.job))
    ]
    ended = [
        provenance.checked_end(step, each, "the other grid")
        for each in progress.ended
        if (step := application.step_of(each.job))
    ]
    return replace(progress, started=started, ended=ended)
