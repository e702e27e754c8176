"""The end of an attempt whose job has a quorum."""

from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.jobs import assignments, dispatch, losses, results, standings
from idlegrid_coordinator.core.quorum import rejoining, voting
from idlegrid_coordinator.core.quorum.polls import Polls, is_hopeless
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.job_table import ON_WORKER, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import authorship
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.views import Result


def on_ended(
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
    agreeing = voting.cast(polls, position, attempt) if results.may_count(step, job, attempt.number) else 0
    if not (agreeing or assignment):
        return
    past.accepted = results.accepts(step, job, attempt.number, attempt.outcome, votes=agreeing)
    results.annotate(partition, step, past)
    if agreeing:
        _count_votes(partition, step, polls, past, agreeing)
    elif attempt.outcome is Outcome.LOST:
        losses.blame(partition, step, job, attempt.number)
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
        dispatch.stop_unwanted(partition, step.assignments_of(job))
    results.record(partition, step, past, bill)


def _count_votes(partition: Partition, step: StepRun, polls: Polls, past: PastAttempt, agreeing: int) -> None:
    """After the attempt's own."""
    job, position = past.job, step.position(past.job)
    votes = polls.votes(position)
    if agreeing >= step.spec.quorum_size:
        voting.on_agreement(partition, step, job, votes, past.attempt)
    elif is_hopeless(votes, step.spec.quorum_size):
        past.undecided, past.is_final = True, not results.has_retries(step, job)
    else:
        return
    past.poll = tuple(vote.attempt for vote in votes)
    if past.accepted:
        results.take_result(partition, step, job, past.attempt)
    elif past.is_final:
        results.take_result(partition, step, job, Result(outcome=Outcome.FAILED, reason=Reason.NO_QUORUM))
    else:
        polls.close(position)
        step.jobs.add(position, Tally.FAILURES)
