"""Whose attempts are whose. A worker is believed only about those that it was given.

It is known by its name, which its gateway vouches for, and so is still believed after it has been restarted. An open
attempt is its assignment's worker's. One that was written off may come back, so its worker is remembered meanwhile.
"""

from msgspec.structs import replace

from idlegrid_coordinator.core.accounts.account import Counted
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import Absent, OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.messages import Reports, WorkerReport
from idlegrid_model.protocol import Progress


def is_own(application: Application, worker: str, sequence: int, job: int, attempt: int) -> bool:
    if (assignment := application.open_attempts.get((job, attempt))) is not None:
        return assignment.sequence == sequence and assignment.to.worker == worker
    absent = application.absent.get(job, ())
    return any((each.attempt, each.sequence, each.worker) == (attempt, sequence, worker) for each in absent)


def own_progress(application: Application, worker: str, progress: Progress) -> Progress:
    """Without the starts and ends of others' attempts, or of those that have ended already."""
    sequence = progress.assignment.sequence
    started = [each for each in progress.started if is_own(application, worker, sequence, each.job, each.attempt)]
    ended = [each for each in progress.ended if is_own(application, worker, sequence, each.job, each.attempt)]
    return replace(progress, started=started, ended=ended)


def own_reports(partition: Partition, message: Reports) -> Reports:
    """What is left out never comes to count later, so its files need no pins."""

    def own(source: WorkerReport) -> WorkerReport:
        known = ((partition.application_of(progress), progress) for progress in source.report.progress)
        progress = [own_progress(application, source.of.worker, each) for application, each in known if application]
        return replace(source, report=replace(source.report, progress=progress))

    return Reports(list(map(own, message.reports)))


def on_written_off(
    partition: Partition, assignment: OpenAssignment, job: int, phase: Phase | None, counted: Counted, is_blamed: bool
) -> None:
    step, application = assignment.step, assignment.step.application
    if step.jobs.phase(step.position(job)) is Phase.SUCCEEDED:
        return
    poll = step.jobs.tally(step.position(job), Tally.FAILURES)
    absent = Absent(assignment.attempts[job], assignment.sequence, assignment.to.worker, phase, poll, counted)
    absent.tariff, absent.seats, absent.is_blamed = assignment.tariff, assignment.seats, is_blamed
    application.absent[job] = [*application.absent.get(job, ()), absent]
    partition.pending.absent[application, job] = None


def missed(step: StepRun, job: int) -> dict[int, Absent]:
    """By number, the attempts that the job's open poll was waiting for when they were written off."""
    jobs, position = step.jobs, step.position(job)
    if step.polls is None or jobs.phase(position) not in UNFINISHED:
        return {}
    retired, poll = jobs.tally(position, Tally.RETIRED), jobs.tally(position, Tally.FAILURES)
    absent = step.application.absent.get(job, ())
    return {each.attempt: each for each in absent if each.phase and each.attempt > retired and each.poll == poll}


def forget(partition: Partition, application: Application, job: int, attempt: int | None = None) -> None:
    """One attempt has come back; or with None, the job has no more use for any."""
    if (known := application.absent.pop(job, None)) is not None:
        if left := [each for each in known if attempt not in (None, each.attempt)]:
            application.absent[job] = left
        partition.pending.absent[application, job] = None
