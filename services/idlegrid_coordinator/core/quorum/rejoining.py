"""An attempt that was written off takes its place in the poll again when its worker comes back."""

from idlegrid_coordinator.core.jobs import assignments, standings
from idlegrid_coordinator.core.quorum.polls import Polls
from idlegrid_coordinator.core.state.job_table import RUNNABLE, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import Absent
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import authorship
from idlegrid_model.messages import Whereabouts


def adopt(partition: Partition, step: StepRun, polls: Polls, at: Whereabouts, job: int, attempt: int) -> bool:
    """Returns whether the poll has a use for it. It must be the worker's own."""
    absent = authorship.missed(step, job).get(attempt)
    if absent is None or not _has_room(step, polls, job, absent):
        return False
    jobs, position = step.jobs, step.position(job)
    refund(step, job, attempt)
    authorship.forget(partition, step.application, job, attempt)
    first = min([attempt, *step.live_attempts(job)])
    jobs.set_tally(position, Tally.RIVALS, jobs.tally(position, Tally.ATTEMPTS) - first)
    jobs.set_tally(position, Tally.WRITTEN_OFF, 0)
    jobs.set_phase(position, Phase.ASSIGNED)
    assignment = assignments.open_assignment(partition, absent.sequence, step, at, platform=None)
    assignment.tariff = absent.tariff
    assignments.open_attempt(partition, assignment, job, attempt, absent.counted)
    if absent.phase is not Phase.ASSIGNED or standings.of(step, job, attempt):
        assignment.started[job] = partition.now.wall
    standings.show(step, job)
    partition.touch(step)
    return True


def refund(step: StepRun, job: int, attempt: int) -> None:
    """It was not lost after all. A job that is held keeps its losses, which say why."""
    jobs, position, absent = step.jobs, step.position(job), authorship.missed(step, job).get(attempt)
    if absent is not None and absent.is_blamed and jobs.phase(position) in RUNNABLE:
        jobs.deduct(position, Tally.LOSSES)


def _has_room(step: StepRun, polls: Polls, job: int, absent: Absent) -> bool:
    position, live = step.position(job), step.live_attempts(job)
    lacks = step.jobs.phase(position) is Phase.QUEUED or polls.lacks(position)
    # A job waits for all of its open attempts from some number on, so none of those may have been told to stop.
    later = range(absent.attempt, step.jobs.tally(position, Tally.ATTEMPTS) + 1)
    would_revive = any((job, each) in step.application.open_attempts and each not in live for each in later)
    return lacks and absent.worker not in polls.machines(position) and not would_revive
