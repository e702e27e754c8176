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
from idlegrid_model.messages import Reports, WorkerReport
from idlegrid_model.protocol import Acknowledgement, Ended, Progress, Started
from idlegrid_model.states import Outcome
from idlegrid_model.views import Attempt, Result

_result_of = attrgetter(*Result.__struct_fields__)


def on_reports(partition: Partition, message: Reports) -> None:
    for each in message.reports:
        for progress in each.report.progress:
            if (application := partition.application_of(progress)) is not None:
                gangs.on_progress(partition, application, each.of.worker, progress)
                own = authorship.own_progress(application, each.of.worker, progress)
                _on_progress(partition, application, each, volunteers.credible(partition, application, each.of, own))
        if each.report.fetch_rate:
            partition.predictor.machines.on_rate(each.of.worker, each.report.fetch_rate)
        if each.whole:
            partition.order(each.of, Acknowledgement(report=each.report.number))


def _on_progress(partition: Partition, application: Application, source: WorkerReport, progress: Progress) -> None:
    """Its starts and ends are the worker's own."""

    def open_in(job: int, attempt: int) -> OpenAssignment | None:
        return application.open_attempts.get((job, attempt))

    for own, job, checkpoint in checkpoints.told_in(application, progress):
        checkpoints.on_told(partition, own, job, checkpoint, source.received)
    for started in progress.started:
        if assignment := open_in(started.job, started.attempt):
            _start(partition, assignment, started.job, source.received - timedelta(seconds=started.ago))
        if started.standing and (step := assignment.step if assignment else _if_written_off(application, started)):
            standings.on_told(partition, step, started.job, started.attempt, started.standing, source.received)
    if application.visit is not None:
        application.visit.note_changes(each.job for each in progress.started)
    fresh = [each for each in progress.ended if open_in(each.job, each.attempt)]
    if fresh and (assignment := open_in(fresh[0].job, fresh[0].attempt)):
        learning.on_ended(partition, assignment, fresh)
    for ended in progress.ended:
        if (assignment := open_in(ended.job, ended.attempt)) or ended.outcome is Outcome.SUCCEEDED:
            _end(partition, application, assignment, ended, source)
    if progress.ended and (step := application.step_of(progress.ended[0].job)):
        quarantine.review(partition, step)
    session = partition.sessions.get(source.of.session)
    assignment = session.assignments.get(progress.assignment.sequence) if session else None
    if assignment is not None and assignment.to.worker == source.of.worker:
        for job in assignment.attempts.keys() & progress.returned:
            losses.take_back(partition, assignment, job)
            partition.predictor.doubt(application.owner, assignment.step.likeness)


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
    partition: Partition,
    application: Application,
    assignment: OpenAssignment | None,
    ended: Ended,
    source: WorkerReport,
) -> None:
    """With no assignment, the attempt had been written off."""
    job = ended.job
    step = assignment.step if assignment else application.step_of(job)
    if step is None or (assignment is None and job_policies.turns_down(partition, step, ended)):
        return
    if assignment and assignment.span:
        ended = gangs.judged(partition, assignment, assignment.span, ended)
    if (bill := accounting.bill_for(application, job, ended.attempt)) is None:
        return
    ended = deliveries.routed(step, nodes.excused(step, ended))
    attempt = _as_attempt(ended, source)
    if step.shape.ranks:
        attempt.hosts = hosts_of(bill.terms.seats)
    if step.polls is not None:
        counting.on_ended(partition, step, step.polls, assignment, PastAttempt(job, attempt), bill)
        return
    accepted = results.accepts(step, job, ended.attempt, ended.outcome)
    if not (accepted or assignment):
        return
    position = step.position(job)
    # Attempts that run at once are one try, which is charged for by how the last of them ends.
    counts = accepted or step.live_attempts(job) == [ended.attempt]
    if counts:
        deliveries.on_ended(partition, step, job, attempt)
    goes_on_as = job_policies.on_exit(partition, step, ended) if counts else None
    accepted &= goes_on_as is None
    past = PastAttempt(job, attempt, accepted)
    results.annotate(partition, step, past)
    if accepted:
        results.take_result(partition, step, job, ended)
    elif counts:
        step.jobs.set_phase(position, _after_setback(partition, step, ended) if goes_on_as is None else goes_on_as)
        checkpoints.bind(partition, step, job)
    if assignment:
        assignments.close_attempt(partition, assignment, job)
    may_have_rivals = step.spec.speculate or step.jobs.tally(position, Tally.ATTEMPTS) != ended.attempt
    if may_have_rivals and (rivals := [application.open_attempts[job, each] for each in step.open_attempts(job)]):
        standings.show(step, job)
        dispatch.stop_unwanted(partition, rivals if accepted else ())
    results.record(partition, step, past, bill)
    if application.visit is not None:
        ended = replace(ended, machine=quarantine.machine_of(ended, source.of))
        departures.on_ended(partition, application.visit, ended, attempt)
    elif counts and goes_on_as is None:
        quarantine.on_ended(partition, step, attempt, ended, source.of)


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
