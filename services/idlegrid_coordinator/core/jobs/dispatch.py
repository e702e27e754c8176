"""What workers are told: to run an assignment, to stop attempts, or to say how long those have run."""

from collections.abc import Iterable

from idlegrid_coordinator.core.mpi.spans import timed_as
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import bridges
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import Assignment, Gauge, Seal, Stop, Task
from idlegrid_model.timing import LOOKAHEAD
from idlegrid_model.wasm import build_for


def send(partition: Partition, assignment: OpenAssignment, tasks: list[Task]) -> None:
    step = assignment.step
    assignment.to = partition.sessions[assignment.to.session].at
    assignment.sent_at = partition.now.monotonic
    build = build_for(step.spec, step.module, assignment.platform) if step.module else None
    frame = Assignment(
        id=AssignmentId(partition.number, assignment.sequence),
        application=step.application.id,
        owner=step.application.owner,
        template=step.template,
        tasks=tasks,
        inputs=step.shared_files(),
        unpack=step.spec.unpack,
        module=build,
        expected_seconds=_expected_seconds(partition, assignment, tasks[0].job),
        gang=assignment.span.gang(assignment.member) if assignment.span else None,
        reservation=assignment.tariff.reservation,
        guest=step.shape.guest,
        shape=assignment.abroad and bridges.shape_for_host(assignment, build),
        seal=_seal(step),
    )
    if step.application.visit is not None:
        step.application.visit.dress(frame)
    partition.order(assignment.to, frame)


def send_again(partition: Partition, assignment: OpenAssignment) -> None:
    assignment.may_have_arrived = True
    send(partition, assignment, [task_for(assignment.step, job, number) for job, number in assignment.attempts.items()])


def task_for(step: StepRun, job: int, attempt: int) -> Task:
    position = step.position(job)
    sweep, spec = step.sweep, step.spec
    task = Task(job, attempt, sweep.indexes[position], sweep.params(position), step.inputs.own_files(position))
    if spec.job_inputs or spec.stdin is not None:
        task.missing, task.stdin = step.inputs.unsubmitted(position), step.inputs.stdin(position)
    if (folder := step.inputs.folder) is not None:
        task.stdin, task.absent = folder.route(position).stdin(), folder.missing(position)
    if (kept := step.application.checkpoints.get(job)) is not None:
        task.checkpoint = kept.checkpoint
    return task


def stop_unwanted(partition: Partition, assignments: Iterable[OpenAssignment]) -> None:
    """Tells workers to end the attempts that their jobs no longer wait for. They stay open until reported."""
    for assignment in dict.fromkeys(assignments):
        step, span = assignment.step, assignment.span
        is_broken = span is not None and span.is_stopping
        jobs = [job for job, attempt in assignment.attempts.items() if is_broken or not step.is_current(job, attempt)]
        if jobs:
            for part in span.parts.values() if span and not assignment.member else (assignment,):
                stop(partition, part, jobs)


def stop(partition: Partition, assignment: OpenAssignment, jobs: list[int]) -> None:
    stop = Stop(assignment=AssignmentId(partition.number, assignment.sequence), jobs=jobs)
    partition.order(partition.sessions[assignment.to.session].at, stop)


def gauge(partition: Partition, assignments: Iterable[OpenAssignment]) -> None:
    """Asks workers how long these jobs have really run."""
    for each in dict.fromkeys(assignments):
        if each.started:
            order = Gauge(assignment=AssignmentId(partition.number, each.sequence), jobs=list(each.started))
            partition.order(partition.sessions[each.to.session].at, order)


def _seal(step: StepRun) -> Seal | None:
    sealing, signed = step.application.sealing, step.application.submission.signed
    if sealing is None or signed is None:
        return None
    path = [each.key for each in reversed(step.ancestry) if not each.round.repeats_one_step]
    return Seal(sealing.document, signed.signature, signed.certificates, path)


def _expected_seconds(partition: Partition, assignment: OpenAssignment, job: int) -> float | None:
    """A worker takes a job to be short by this, and it is how the scheduler knows when held room will be used."""
    step, predictor = assignment.step, partition.predictor
    if (of_late := partition.backlogs.expected_seconds(step)) is None or (of_late < LOOKAHEAD and not assignment.span):
        return of_late
    seconds = step.prediction(predictor, step.position(job)).seconds
    worker = timed_as(assignment.to.worker, assignment.seats)
    return max(LOOKAHEAD, seconds / predictor.speed(step.application.owner, worker))
