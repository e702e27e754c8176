"""Which jobs at the tail of their step are so late that a second attempt, on another worker, is worth a spare CPU."""

from datetime import datetime

from msgspec.structs import replace

from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment, Straggler
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.predictions import Basis
from idlegrid_model.shapes import SPARE_PRIORITY, Shape
from idlegrid_model.states import Reason
from idlegrid_model.units import format_duration
from idlegrid_model.views import Attempt

_TIMES_AS_LONG = 2.0
_LEAST_SECONDS_LATE = 3.0
_LONG_SUSPENSION = 60.0


def on_tick(partition: Partition) -> None:
    """Also after a load. Nothing is stored: it all follows from the attempts that are open."""
    by_step: dict[StepRun, list[OpenAssignment]] = {}
    for assignment in partition.open_assignments():
        if assignment.step.spec.speculate:
            by_step.setdefault(assignment.step, []).append(assignment)
    for step, assignments in by_step.items():
        jobs = [(job, assignment) for assignment in assignments for job in assignment.attempts]
        step.contested = {job for job, _ in jobs if step.jobs.tally(step.position(job), Tally.RIVALS)}
        step.stragglers = {
            job: Straggler(assignment.attempts[job], _shape_for(step, job, assignment.to.worker), cause)
            for job, assignment in jobs
            if job in assignment.started and step.is_at_tail and (cause := _why_late(partition, assignment, job))
        }
        partition.backlogs.update(step)


def explain_stop(step: StepRun, job: int, attempt: Attempt) -> None:
    """For an attempt that is cancelled, though nobody cancelled its job."""
    jobs, position = step.jobs, step.position(job)
    rivals = jobs.tally(position, Tally.RIVALS)
    if jobs.phase(position) is Phase.SUCCEEDED and 0 < rivals >= jobs.tally(position, Tally.ATTEMPTS) - attempt.number:
        attempt.reason, attempt.message = Reason.OUTRUN, "another attempt succeeded first"
    elif (hold := step.application.account.hold) is not None and hold.covers(step.name, position):
        attempt.reason, attempt.message = Reason.OVER_BUDGET, "it was stopped when its application's budget was spent"


def _why_late(partition: Partition, assignment: OpenAssignment, job: int) -> str | None:
    step, worker, attempt = assignment.step, assignment.to.worker, assignment.attempts[job]
    standing = standings.of(step, job, attempt)
    if standing and standing.suspended and (still := _since(partition, standing.turns[-1].time)) > _LONG_SUSPENSION:
        return f"attempt {attempt} has been suspended on {worker} for {format_duration(round(still))}"
    prediction = step.prediction(partition.predictor, step.position(job))
    if prediction.basis not in (Basis.TIMED, Basis.ESTIMATE):
        return None
    speed = partition.predictor.speed(step.application.owner, worker)
    expected, taken = prediction.seconds / speed, _since(partition, assignment.started[job])
    if taken <= max(prediction.at_most / speed, _TIMES_AS_LONG * expected, expected + _LEAST_SECONDS_LATE):
        return None
    return (
        f"attempt {attempt} has taken {format_duration(round(taken))} on {worker},"
        f" where {format_duration(round(expected, 1) or expected)} was expected"
    )


def _shape_for(step: StepRun, job: int, worker: str) -> Shape:
    """One that started over would soon replace the process image with one that has got less far."""
    kept = step.application.checkpoints.get(job)
    return replace(
        step.shape,
        priority=SPARE_PRIORITY,
        shunned=tuple(sorted({*step.shape.shunned, worker})),
        checkpoint_platform=kept.checkpoint.platform if kept else None,
    )


def _since(partition: Partition, time: datetime) -> float:
    return (partition.now.wall - time).total_seconds()
