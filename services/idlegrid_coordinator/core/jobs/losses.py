"""What becomes of a job whose attempt is returned unstarted, or is lost with its worker."""

from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.htcondor import job_policies
from idlegrid_coordinator.core.jobs import assignments, checkpoints, results, standings
from idlegrid_coordinator.core.mpi import gangs
from idlegrid_coordinator.core.mpi.spans import hosts_of
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import LastStanding, OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.visits import departures
from idlegrid_coordinator.core.workers import authorship, volunteers
from idlegrid_model.messages import Undeliverable
from idlegrid_model.states import EventKind, Outcome, Reason
from idlegrid_model.views import Attempt


def on_undeliverable(partition: Partition, message: Undeliverable) -> None:
    session = partition.sessions.get(message.session)
    assignment = session.assignments.get(message.assignment.sequence) if session else None
    if assignment is not None and not assignment.may_have_arrived:
        for job in list(assignment.attempts):
            take_back(partition, assignment, job)


def take_back(partition: Partition, assignment: OpenAssignment, job: int) -> None:
    """The attempt never started, so it costs the job nothing: not even its number."""
    if assignment.span is not None:
        gangs.on_returned(partition, assignment)
        if assignment.member:
            return
    step, attempt = assignment.step, assignment.attempts[job]
    position = step.position(job)
    if step.live_attempts(job) == [attempt]:
        step.jobs.set_phase(position, Phase.QUEUED)
    if step.jobs.tally(position, Tally.RETIRED) < attempt == step.jobs.tally(position, Tally.ATTEMPTS):
        step.jobs.add(position, Tally.ATTEMPTS, -1)
        step.jobs.deduct(position, Tally.RIVALS)
    assignments.close_attempt(partition, assignment, job)
    partition.touch(step)


def write_off(partition: Partition, assignment: OpenAssignment, job: int, message: str) -> None:
    """The attempt's worker is gone. Only a job that was known to be running takes any blame, and none for a link."""
    if assignment.member:
        gangs.on_lost(partition, assignment, message)
        return
    step, number = assignment.step, assignment.attempts[job]
    position = step.position(job)
    volunteers.on_written_off(partition, assignment, job)
    in_poll, losses = None, step.jobs.tally(position, Tally.LOSSES)
    if step.polls is not None and step.is_current(job, number):
        in_poll = standings.phase_of(step, job, number) if job in assignment.started else Phase.ASSIGNED
    if is_current := step.live_attempts(job) == [number]:
        phase, is_latest = step.jobs.phase(position), step.jobs.tally(position, Tally.ATTEMPTS) == number
        step.jobs.set_tally(position, Tally.WRITTEN_OFF, phase if is_latest else 0)
        may_be_cause = phase is Phase.RUNNING and not assignment.to.bridge
        after = after_loss(partition, step, job, number) if may_be_cause else Phase.QUEUED
        step.jobs.set_phase(position, after)
        checkpoints.bind(partition, step, job)
    elif in_poll is Phase.RUNNING and not assignment.to.bridge:
        blame(partition, step, job, number)
    standing = standings.of(step, job, number) or LastStanding(number)
    if is_current:
        job_policies.on_setback(partition, step, job, standing.seconds, standing.cpu_seconds)
    attempt = Attempt(
        number=number,
        worker=assignment.to.worker,
        hosts=hosts_of(assignment.seats) if assignment.span else [],
        started=assignment.started.get(job),
        ended=partition.now.wall,
        outcome=Outcome.LOST,
        reason=Reason.WORKER_LOST,
        message=message,
        seconds=standing.seconds,
        cpu_seconds=standing.cpu_seconds,
    )
    results.keep_event_log(step, job, attempt)
    partition.pending.history[step.application.id].append(PastAttempt(job, attempt, turns=standing.turns))
    counted = accounting.on_given_up(partition, assignment, job, attempt)
    is_blamed = step.jobs.tally(position, Tally.LOSSES) > losses
    authorship.on_written_off(partition, assignment, job, in_poll, counted, is_blamed)
    if step.application.visit is not None and job in assignment.started:
        departures.on_lost(partition, step.application.visit, job, attempt)
    assignments.close_attempt(partition, assignment, job)
    standings.show(step, job)
    partition.touch(step)


def after_loss(partition: Partition, step: StepRun, job: int, attempt: int) -> Phase:
    """A job that gets further each time will end, however often it is lost."""
    position = step.position(job)
    is_excused = checkpoints.has_progressed(step, job, attempt) or volunteers.is_theirs(step, job, attempt)
    if is_excused or step.jobs.add(position, Tally.LOSSES) < step.most_losses:
        return Phase.QUEUED
    partition.note(step, EventKind.HELD, jobs=[job], message=f"it was lost {step.most_losses} times")
    return Phase.HELD


def blame(partition: Partition, step: StepRun, job: int, attempt: int) -> None:
    """With a quorum each loss counts, since the job may never be without another attempt."""
    if step.is_current(job, attempt) and after_loss(partition, step, job, attempt) is Phase.HELD:
        step.jobs.set_phase(step.position(job), Phase.HELD)
