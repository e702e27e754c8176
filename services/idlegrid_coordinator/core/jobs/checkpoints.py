"""Each job's latest checkpoint: which one is kept, for how long, and where a process image may go."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import ON_WORKER, UNSUCCESSFUL, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import KeptCheckpoint
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File
from idlegrid_model.ids import checkpoint_holder
from idlegrid_model.protocol import Progress
from idlegrid_model.states import Reason
from idlegrid_model.timing import IMAGE_WAITS

# After any other failure the checkpoint may be the cause, and after these it only needs more room.
_WORTH_RESUMING = (Reason.TIMEOUT, Reason.OUT_OF_MEMORY, Reason.OUT_OF_DISK)


def told_in(application: Application, progress: Progress) -> Iterator[tuple[StepRun, int, Checkpoint]]:
    """With the job of each."""
    news = progress.started or progress.ended
    if news and (step := application.step_of(news[0].job)) is not None and step.template.saving is not None:
        told = [(each.job, each.attempt, each.standing.checkpoint) for each in progress.started if each.standing]
        told += [(each.job, each.attempt, each.checkpoint) for each in progress.ended]
        for job, attempt, checkpoint in told:
            if checkpoint is not None and checkpoint.attempt == attempt and job in step.numbers:
                yield step, job, checkpoint


def is_wanted(step: StepRun, job: int, checkpoint: Checkpoint) -> bool:
    """Once false it stays so, which is why one that was not worth pinning can never be kept."""
    jobs, position, kept = step.jobs, step.position(job), step.application.checkpoints.get(job)
    return (
        (kept is None or checkpoint.order > kept.checkpoint.order)
        and checkpoint.attempt > jobs.tally(position, Tally.RETIRED)
        and jobs.phase(position) not in (Phase.SUCCEEDED, Phase.FAILED)
        and not step.application.is_deleted(job)
    )


def on_told(partition: Partition, step: StepRun, job: int, checkpoint: Checkpoint, at: datetime) -> None:
    """It has been pinned, if it is wanted. It counts even from an attempt that was given up for lost."""
    application = step.application
    kept = application.checkpoints.get(job)
    if not is_wanted(step, job, checkpoint):
        if kept is None or kept.checkpoint.order != checkpoint.order:
            _unpin(partition, application, job, checkpoint)
    elif checkpoint.attempt <= step.jobs.tally(step.position(job), Tally.ATTEMPTS):
        is_new = kept is None or kept.checkpoint.files != checkpoint.files
        is_progress = is_new or has_progressed(step, job, checkpoint.attempt)
        if is_new:
            _forgive_loss(step, job, checkpoint.attempt)
        drop(partition, step, job)
        application.checkpoints[job] = KeptCheckpoint(checkpoint, at, is_progress=is_progress)
        _store(partition, step, job)
        if step.jobs.phase(step.position(job)) is Phase.QUEUED:
            bind(partition, step, job)


def has_progressed(step: StepRun, job: int, attempt: int) -> bool:
    kept = step.application.checkpoints.get(job)
    return kept is not None and kept.checkpoint.attempt == attempt and kept.is_progress


def on_result(partition: Partition, step: StepRun, job: int, reason: Reason | None) -> None:
    """A job that has failed keeps its checkpoint, since it may yet be refunded or retried."""
    if step.jobs.phase(step.position(job)) is Phase.SUCCEEDED:
        drop(partition, step, job)
    elif (kept := step.application.checkpoints.get(job)) is not None:
        kept.failure = reason
        _store(partition, step, job)


def on_retry(partition: Partition, step: StepRun, span: range) -> None:
    """Before the jobs leave the states that they ended in."""
    for job, kept in _kept_in(step, span):
        if (phase := step.jobs.phase(step.position(job))) in UNSUCCESSFUL:
            if phase is Phase.FAILED and kept.failure not in _WORTH_RESUMING:
                drop(partition, step, job)
            else:
                bind(partition, step, job)


def on_new_inputs(partition: Partition, step: StepRun, is_new: Callable[[File], bool]) -> None:
    """They go to all of the step's jobs, not only to those that are retried. One on a worker still has the old."""
    are_shared = any(map(is_new, (*step.shared_files(), *step.spec.unpack)))
    for job, _ in _kept_in(step, step.jobs.everything):
        position = step.position(job)
        gets_them = are_shared or any(map(is_new, step.inputs.own_files(position)))
        if gets_them and step.jobs.phase(position) not in ON_WORKER:
            drop(partition, step, job)


def on_release(partition: Partition, step: StepRun, span: range) -> None:
    """Before the jobs are queued."""
    for job, _ in _kept_in(step, span):
        if step.jobs.phase(step.position(job)) is Phase.HELD:
            bind(partition, step, job)


def on_delete(partition: Partition, step: StepRun, span: range) -> None:
    for job, _ in _kept_in(step, span):
        drop(partition, step, job)


def drop(partition: Partition, step: StepRun, job: int) -> None:
    if (kept := step.application.checkpoints.pop(job, None)) is not None:
        step.bound.pop(step.position(job), None)
        _unpin(partition, step.application, job, kept.checkpoint)
        _store(partition, step, job)


def bind(partition: Partition, step: StepRun, job: int) -> None:
    """The job is queued again. With a process image, it waits a while for a worker that can restore that."""
    if (kept := step.application.checkpoints.get(job)) is not None and kept.checkpoint.platform is not None:
        kept.bound_until = partition.now.wall + timedelta(seconds=IMAGE_WAITS)
        take_up(partition, step, job, kept)
        _store(partition, step, job)


def take_up(partition: Partition, step: StepRun, job: int, kept: KeptCheckpoint) -> None:
    step.application.checkpoints[job] = kept
    if kept.is_bound(partition.now.wall):
        step.bound[step.position(job)] = kept
        partition.with_bound_jobs[step] = None


def on_tick(partition: Partition) -> None:
    """The jobs that have waited long enough may start over anywhere."""
    for step in list(partition.with_bound_jobs):
        step.bound = {position: kept for position, kept in step.bound.items() if kept.is_bound(partition.now.wall)}
        partition.backlogs.update(step)
        if not step.bound:
            del partition.with_bound_jobs[step]


def _kept_in(step: StepRun, span: range) -> list[tuple[int, KeptCheckpoint]]:
    kept, jobs = step.application.checkpoints, step.numbers[span.start : span.stop]
    return [(job, kept[job]) for job in (jobs if len(jobs) < len(kept) else kept) if job in jobs and job in kept]


def _forgive_loss(step: StepRun, job: int, attempt: int) -> None:
    """The attempt was written off before word came that it had saved any progress."""
    jobs, position = step.jobs, step.position(job)
    was_blamed = jobs.tally(position, Tally.WRITTEN_OFF) == Phase.RUNNING and not has_progressed(step, job, attempt)
    if was_blamed and jobs.phase(position) is Phase.QUEUED and jobs.tally(position, Tally.ATTEMPTS) == attempt:
        jobs.deduct(position, Tally.LOSSES)


def _unpin(partition: Partition, application: Application, job: int, checkpoint: Checkpoint) -> None:
    partition.pending.unpinned.append(checkpoint_holder(application.id, job, *checkpoint.order))


def _store(partition: Partition, step: StepRun, job: int) -> None:
    partition.pending.checkpoints[step.application, job] = None
    partition.touch(step)
