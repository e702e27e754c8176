"""Workers' reports: what becomes of a job when one of its attempts starts or ends."""

from datetime import datetime, timedelta
from operator import attrgetter

from msgspec.structs import replace

from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.htcondor import deliveries, job_policies, nodes
from idlegrid_coordinator.core.jobs import assignments, checkpoints, dispatch, losses, results, standings
from idlegrid_coordinator.core.mpi import gangs
from idlegrid_coordinator.core.mpi.spans import hosts_of
from idlegrid_coordinator.core.predictions import learning
from idlegrid_coordinator.core.quorum import counting
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.visits import departures
from idlegrid_coordinator.core.workers import authorship, quarantine, volunteers
from idlegrid_model.messages import Reports, Whereabouts, WorkerReport
from idlegrid_model.protocol import Acknowledgement, Ended, Progress, Started
from idlegrid_model.states import Outcome
from idlegrid_model.views import Attempt, Result

_result_of = attrgetter(*Result.__struct_fields__)


def on_reports(partition: Partition, message: Reports) -> None:
    for each in message.reports:
        for progress in each.report.progress:
            if (application := partition.application_of(progress)) is not None:
                _on_progress(partition, application, each, progress)
        if each.report.fetch_rate:
            partition.predictor.machines.on_rate(each.of.worker, each.report.fetch_rate)
        if each.whole:
            partition.order(each.of, Acknowledgement(report=each.report.number))


def _on_progress(partition: Partition, application: Application, source: WorkerReport, progress: Progress) -> None:
    gangs.on_progress(partition, application, source.of.worker, progress)
    progress = authorship.own_progress(application, source.of.worker, progress)
    progress = volunteers.credible(partition, application, source.of, progress)
    for step, job, checkpoint in checkpoints.told_in(application, progress):
        checkpoints.on_told(partition, step, job, checkpoint, source.received)
    if progress.started:
        _on_starts(partition, application, progress.started, source.received)
    if progress.ended:
        _on_ends(partition, application, progress.ended, source)
    if progress.returned:
        _on_returns(partition, source.of, progress)


def _on_starts(partition: Partition, application: Application, starts: list[Started], received: datetime) -> None:
    for started in starts:
        if assignment := application.open_attempts.get((started.job, started.attempt)):
            _start(partition, assignment, started.job, received - timedelta(seconds=started.ago))
        if started.standing and (step := assignment.step if assignment else _if_written_off(application, started)):
            standings.on_told(partition, step, started.job, started.attempt, started.standing, received)
    if application.visit is not None:
        application.visit.note_changes(each.job for each in starts)


def _on_ends(partition: Partition, application: Application, ends: list[Ended], source: WorkerReport) -> None:
    are_open = application.open_attempts
    if fresh := [each for each in ends if (each.job, each.attempt) in are_open]:
        learning.on_ended(partition, are_open[fresh[0].job, fresh[0].attempt], fresh)
    for ended in ends:
        if assignment := are_open.get((ended.job, ended.attempt)):
            _end(partition, assignment.step, assignment, ended, source)
        elif (step := application.step_of(ended.job)) and _is_late_success(partition, step, ended):
            _end(partition, step, None, ended, source)
    if step := application.step_of(ends[0].job):
        quarantine.review(partition, step)


def _on_returns(partition: Partition, at: Whereabouts, progress: Progress) -> None:
    session = partition.sessions.get(at.session)
    assignment = session.assignments.get(progress.assignment.sequence) if session else None
    if assignment is not None and assignment.to.worker == at.worker:
        for job in assignment.attempts.keys() & progress.returned:
            losses.take_back(partition, assignment, job)
            partition.predictor.doubt(assignment.step.application.owner, assignment.step.likeness)


def _is_late_success(partition: Partition, step: StepRun, ended: Ended) -> bool:
    return ended.outcome is Outcome.SUCCEEDED and not job_policies.turns_down(partition, step, ended)


def _if_written_off(application: Application, started: Started) -> StepRun | None:
    """The attempt's step, if it may yet be adopted, and must then be known as it stands."""
    if (step := application.step_of(started.job)) is None or application.is_deleted(started.job):
        return None
    if step.polls is not None:
        return step if started.attempt in authorship.missed(step, started.job) else None
    jobs, position = step.jobs, step.position(started.job)
    latest = jobs.tally(position, Tally.ATTEMPTS) - (jobs.phase(position) is Phase.ASSIGNED)
    is_waiting = jobs.phase(position) in (Phase.QUEUED, Phase.ASSIGNED)
    return step if is_waiting and jobs.tally(position, Tally.WRITTEN_OFF) and started.attempt == latest else None


def _start(partition: Partition, assignment: OpenAssignment, job: int, at: datetime) -> None:
    step = assignment.step
    if job not in assignment.started:
        assignment.started[job] = at
        assignment.may_have_arrived = True
        if step.is_current(job, assignment.attempts[job]):
            standings.show(step, job)
            step.jobs.set_tally(step.position(job), Tally.WRITTEN_OFF, 0)
        partition.pending.assignments[assignment] = None
        partition.touch(step)


def _end(
    partition: Partition, step: StepRun, assignment: OpenAssignment | None, ended: Ended, source: WorkerReport
) -> None:
    """With no assignment, the attempt had been written off."""
    if assignment and assignment.span:
        ended = gangs.judged(partition, assignment, assignment.span, ended)
    if (bill := accounting.bill_for(step.application, ended.job, ended.attempt)) is None:
        return
    ended = deliveries.routed(step, nodes.excused(step, ended))
    past = PastAttempt(ended.job, _as_attempt(ended, source))
    if step.shape.ranks:
        past.attempt.hosts = hosts_of(bill.terms.seats)
    if step.polls is not None:
        counting.on_ended(partition, step, step.polls, assignment, past, bill)
        return
    past.accepted = results.accepts(step, ended.job, ended.attempt, ended.outcome)
    if not (past.accepted or assignment):
        return
    is_judged = _move_job_on(partition, step, past, ended)
    if assignment:
        assignments.close_attempt(partition, assignment, ended.job)
    _mind_rivals(partition, step, past)
    results.record(partition, step, past, bill)
    if (visit := step.application.visit) is not None:
        ended = replace(ended, machine=quarantine.machine_of(ended, source.of))
        departures.on_ended(partition, visit, ended, past.attempt)
    elif is_judged:
        quarantine.on_ended(partition, step, past.attempt, ended, source.of)


def _move_job_on(partition: Partition, step: StepRun, past: PastAttempt, ended: Ended) -> bool:
    """Returns whether it is the attempt's outcome that decided, and not a policy or another attempt."""
    job = past.job
    # Attempts that run at once are one try, which is charged for by how the last of them ends.
    if not (past.accepted or step.live_attempts(job) == [ended.attempt]):
        results.annotate(partition, step, past)
        return False
    deliveries.on_ended(partition, step, job, past.attempt)
    by_policy = job_policies.on_exit(partition, step, ended)
    past.accepted &= by_policy is None
    results.annotate(partition, step, past)
    if past.accepted:
        results.take_result(partition, step, job, ended)
    else:
        phase = _after_setback(partition, step, ended) if by_policy is None else by_policy
        step.jobs.set_phase(step.position(job), phase)
        checkpoints.bind(partition, step, job)
    return by_policy is None


def _mind_rivals(partition: Partition, step: StepRun, past: PastAttempt) -> None:
    """The job's other attempts, if any are still open."""
    is_latest = step.jobs.tally(step.position(past.job), Tally.ATTEMPTS) == past.attempt.number
    if (step.spec.speculate or not is_latest) and (rivals := step.assignments_of(past.job)):
        standings.show(step, past.job)
        if past.accepted:
            dispatch.stop_unwanted(partition, rivals)


def _after_setback(partition: Partition, step: StepRun, ended: Ended) -> Phase:
    step.jobs.set_tally(step.position(ended.job), Tally.WRITTEN_OFF, 0)
    if ended.outcome is Outcome.LOST:
        return losses.after_loss(partition, step, ended.job, ended.attempt)
    if ended.outcome is Outcome.FAILED:
        step.jobs.add(step.position(ended.job), Tally.FAILURES)
    return Phase.QUEUED


def _as_attempt(ended: Ended, source: WorkerReport) -> Attempt:
    end = source.received - timedelta(seconds=ended.ago)
    return Attempt(
        number=ended.attempt,
        worker=source.of.worker,
        started=end - timedelta(seconds=ended.seconds + ended.suspended_seconds),
        ended=end,
        **dict(zip(Result.__struct_fields__, _result_of(ended), strict=False)),
    )
