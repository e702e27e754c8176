"""What becomes of a job when one of its attempts starts, ends, is returned or is lost."""

from datetime import datetime, timedelta
from operator import attrgetter

from msgspec.structs import replace

from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.cache import searches
from idlegrid_coordinator.core.htcondor import deliveries, job_policies, nodes
from idlegrid_coordinator.core.htcondor.event_logs import event_log_of
from idlegrid_coordinator.core.jobs import assignments, checkpoints, standings
from idlegrid_coordinator.core.mpi import gangs
from idlegrid_coordinator.core.mpi.spans import hosts_of
from idlegrid_coordinator.core.predictions import learning, stragglers
from idlegrid_coordinator.core.quorum import rejoining, voting
from idlegrid_coordinator.core.quorum.polls import Polls, is_hopeless
from idlegrid_coordinator.core.state.application import Application, LastStanding, OpenAssignment
from idlegrid_coordinator.core.state.changes import PastAttempt
from idlegrid_coordinator.core.state.job_table import ON_WORKER, UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.visits import departures
from idlegrid_coordinator.core.workers import authorship, quarantine, volunteers
from idlegrid_coordinator.core.workflows import admission
from idlegrid_model.messages import Reports, Undeliverable, WorkerReport
from idlegrid_model.protocol import Acknowledgement, Ended, Progress, Started
from idlegrid_model.states import EventKind, Outcome, Reason
from idlegrid_model.views import Attempt, Result

_result_of = attrgetter(*Result.__struct_fields__)


def accepts(step: StepRun, job: int, attempt: int, outcome: Outcome | None, *, votes: int = 1) -> bool:
    """Whether this attempt's result, which `votes` different machines have given, becomes the job's one result."""
    if votes < step.spec.quorum_size or not _may_count(step, job, attempt):
        return False
    if outcome is Outcome.FAILED:
        # While another attempt goes on, the job may yet succeed; but not against a quorum.
        return (votes > 1 or step.live_attempts(job) == [attempt]) and not _has_retries(step, job)
    if attempt < step.jobs.tally(step.position(job), Tally.ATTEMPTS) and any(each.writable for each in step.spec.mount):
        # A later attempt may have written over its files, and would be stopped half way.
        return False
    # A success counts even from an attempt that had been given up for lost.
    return outcome is Outcome.SUCCEEDED


def take_result(partition: Partition, step: StepRun, job: int, result: Result) -> None:
    """One that `accepts` has accepted."""
    if step.polls is not None:
        step.polls.close(step.position(job))
    step.jobs.set_phase(step.position(job), Phase.SUCCEEDED if result.outcome is Outcome.SUCCEEDED else Phase.FAILED)
    checkpoints.on_result(partition, step, job, result.reason)
    if result.outcome is Outcome.SUCCEEDED:
        authorship.forget(partition, step.application, job)
        admission.on_success(partition, step, job, result)
    if (node := step.round.node) is not None:
        nodes.on_result(partition, node, result)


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
        step.jobs.set_tally(position, Tally.RIVALS, max(0, step.jobs.tally(position, Tally.RIVALS) - 1))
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
        after = _after_loss(partition, step, job, number) if may_be_cause else Phase.QUEUED
        step.jobs.set_phase(position, after)
        checkpoints.bind(partition, step, job)
    elif in_poll is Phase.RUNNING and not assignment.to.bridge:
        _blame_for_loss(partition, step, job, number)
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
    _keep_event_log(step, job, attempt)
    partition.pending.history[step.application.id].append(PastAttempt(job, attempt, turns=standing.turns))
    counted = accounting.on_given_up(partition, assignment, job, attempt)
    is_blamed = step.jobs.tally(position, Tally.LOSSES) > losses
    authorship.on_written_off(partition, assignment, job, in_poll, counted, is_blamed)
    if step.application.visit is not None and job in assignment.started:
        departures.on_lost(partition, step.application.visit, job, attempt)
    assignments.close_attempt(partition, assignment, job)
    standings.show(step, job)
    partition.touch(step)


def _may_count(step: StepRun, job: int, attempt: int) -> bool:
    jobs, position = step.jobs, step.position(job)
    in_generation = jobs.tally(position, Tally.RETIRED) < attempt <= jobs.tally(position, Tally.ATTEMPTS)
    return in_generation and jobs.phase(position) in UNFINISHED


def _has_retries(step: StepRun, job: int) -> bool:
    return step.jobs.tally(step.position(job), Tally.FAILURES) < step.spec.retries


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
            take_back(partition, assignment, job)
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
        _end_in_poll(partition, step, step.polls, assignment, PastAttempt(job, attempt), bill)
        return
    accepted = accepts(step, job, ended.attempt, ended.outcome)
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
    _annotate(partition, step, past)
    if accepted:
        take_result(partition, step, job, ended)
    elif counts:
        step.jobs.set_phase(position, _after_setback(partition, step, ended) if goes_on_as is None else goes_on_as)
        checkpoints.bind(partition, step, job)
    if assignment:
        assignments.close_attempt(partition, assignment, job)
    may_have_rivals = step.spec.speculate or step.jobs.tally(position, Tally.ATTEMPTS) != ended.attempt
    if may_have_rivals and (rivals := [application.open_attempts[job, each] for each in step.open_attempts(job)]):
        standings.show(step, job)
        assignments.stop_unwanted(partition, rivals if accepted else ())
    _record(partition, step, past, bill)
    if application.visit is not None:
        ended = replace(ended, machine=quarantine.machine_of(ended, source.of))
        departures.on_ended(partition, application.visit, ended, attempt)
    elif counts and goes_on_as is None:
        quarantine.on_ended(partition, step, attempt, ended, source.of)


def _end_in_poll(
    partition: Partition,
    step: StepRun,
    polls: Polls,
    assignment: OpenAssignment | None,
    past: PastAttempt,
    bill: accounting.Bill,
) -> None:
    """A whole poll is one try: it fails if a quorum agrees on a failure, or if none can agree any more."""
    job, attempt, application = past.job, past.attempt, step.application
    jobs, position = step.jobs, step.position(job)
    agreeing = voting.cast(polls, position, attempt) if _may_count(step, job, attempt.number) else 0
    if not (agreeing or assignment):
        return
    past.accepted = accepts(step, job, attempt.number, attempt.outcome, votes=agreeing)
    _annotate(partition, step, past)
    if agreeing:
        _count_votes(partition, step, polls, past, agreeing)
    elif attempt.outcome is Outcome.LOST:
        _blame_for_loss(partition, step, job, attempt.number)
    if assignment is None:
        rejoining.refund(step, job, attempt.number)
        authorship.forget(partition, application, job, attempt.number)
    else:
        if step.live_attempts(job) == [attempt.number]:
            jobs.set_phase(position, Phase.QUEUED)
            jobs.set_tally(position, Tally.WRITTEN_OFF, 0)
        assignments.close_attempt(partition, assignment, job)
    standings.show(step, job)
    if jobs.phase(position) not in ON_WORKER:
        assignments.stop_unwanted(partition, [application.open_attempts[job, each] for each in step.open_attempts(job)])
    _record(partition, step, past, bill)


def _count_votes(partition: Partition, step: StepRun, polls: Polls, past: PastAttempt, agreeing: int) -> None:
    """After the attempt's own."""
    job, position = past.job, step.position(past.job)
    votes = polls.votes(position)
    if agreeing >= step.spec.quorum_size:
        voting.on_agreement(partition, step, job, votes, past.attempt)
    elif is_hopeless(votes, step.spec.quorum_size):
        past.undecided, past.is_final = True, not _has_retries(step, job)
    else:
        return
    past.poll = tuple(vote.attempt for vote in votes)
    if past.accepted:
        take_result(partition, step, job, past.attempt)
    elif past.is_final:
        take_result(partition, step, job, Result(outcome=Outcome.FAILED, reason=Reason.NO_QUORUM))
    else:
        polls.close(position)
        step.jobs.add(position, Tally.FAILURES)


def _blame_for_loss(partition: Partition, step: StepRun, job: int, attempt: int) -> None:
    """With a quorum each loss counts, since the job may never be without another attempt."""
    if step.is_current(job, attempt) and _after_loss(partition, step, job, attempt) is Phase.HELD:
        step.jobs.set_phase(step.position(job), Phase.HELD)


def _annotate(partition: Partition, step: StepRun, past: PastAttempt) -> None:
    """While the job is still as the attempt found it."""
    job, attempt = past.job, past.attempt
    if attempt.outcome is Outcome.CANCELLED:
        stragglers.explain_stop(step, job, attempt)
    elif attempt.reason is Reason.OUT_OF_MEMORY:
        learning.advise_on_memory(partition, step, job, attempt)
    _keep_event_log(step, job, attempt)
    if step.gate is not None:
        searches.on_ended(partition, step, past)


def _record(partition: Partition, step: StepRun, past: PastAttempt, bill: accounting.Bill) -> None:
    job, number = past.job, past.attempt.number
    if job in step.application.standings:
        past.turns = (standings.of(step, job, number) or LastStanding(number)).turns
        standings.on_ended(partition, step, job, number)
    partition.pending.history[step.application.id].append(past)
    accounting.on_ended(partition, step, past, bill)
    partition.touch(step)


def _keep_event_log(step: StepRun, job: int, attempt: Attempt) -> None:
    """The node's next try will have another cluster. For an attempt that has outlasted its try, it is too late."""
    if step.is_cluster and attempt.number > step.jobs.tally(step.position(job), Tally.RETIRED):
        attempt.event_log = event_log_of(step, step.position(job))


def _after_setback(partition: Partition, step: StepRun, ended: Ended) -> Phase:
    step.jobs.set_tally(step.position(ended.job), Tally.WRITTEN_OFF, 0)
    if ended.outcome is Outcome.LOST:
        return _after_loss(partition, step, ended.job, ended.attempt)
    if ended.outcome is Outcome.FAILED:
        step.jobs.add(step.position(ended.job), Tally.FAILURES)
    return Phase.QUEUED


def _after_loss(partition: Partition, step: StepRun, job: int, attempt: int) -> Phase:
    """A job that gets further each time will end, however often it is lost."""
    position = step.position(job)
    is_excused = checkpoints.has_progressed(step, job, attempt) or volunteers.is_theirs(step, job, attempt)
    if is_excused or step.jobs.add(position, Tally.LOSSES) < step.most_losses:
        return Phase.QUEUED
    partition.note(step, EventKind.HELD, jobs=[job], message=f"it was lost {step.most_losses} times")
    return Phase.HELD


def _as_attempt(ended: Ended, source: WorkerReport) -> Attempt:
    end = source.received - timedelta(seconds=ended.ago)
    return Attempt(
        number=ended.attempt,
        worker=source.of.worker,
        started=end - timedelta(seconds=ended.seconds + ended.suspended_seconds),
        ended=end,
        **dict(zip(Result.__struct_fields__, _result_of(ended), strict=False)),
    )
