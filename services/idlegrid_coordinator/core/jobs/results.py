"""Which attempt's result becomes its job's, and putting attempts that have ended into the history."""

from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.cache import searches
from idlegrid_coordinator.core.htcondor import nodes
from idlegrid_coordinator.core.htcondor.event_logs import event_log_of
from idlegrid_coordinator.core.jobs import checkpoints, standings
from idlegrid_coordinator.core.predictions import learning, stragglers
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import LastStanding
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import authorship
from idlegrid_coordinator.core.workflows import admission
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.views import Attempt, Result


def accepts(step: StepRun, job: int, attempt: int, outcome: Outcome | None, *, votes: int = 1) -> bool:
    """Whether this attempt's result, which `votes` different machines have given, becomes the job's one result."""
    if votes < step.spec.quorum_size or not may_count(step, job, attempt):
        return False
    if outcome is Outcome.FAILED:
        # While another attempt goes on, the job may yet succeed; but not against a quorum.
        return (votes > 1 or step.live_attempts(job) == [attempt]) and not has_retries(step, job)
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


def may_count(step: StepRun, job: int, attempt: int) -> bool:
    jobs, position = step.jobs, step.position(job)
    in_generation = jobs.tally(position, Tally.RETIRED) < attempt <= jobs.tally(position, Tally.ATTEMPTS)
    return in_generation and jobs.phase(position) in UNFINISHED


def has_retries(step: StepRun, job: int) -> bool:
    return step.jobs.tally(step.position(job), Tally.FAILURES) < step.spec.retries


def annotate(partition: Partition, step: StepRun, past: PastAttempt) -> None:
    """While the job is still as the attempt found it."""
    job, attempt = past.job, past.attempt
    if attempt.outcome is Outcome.CANCELLED:
        stragglers.explain_stop(step, job, attempt)
    elif attempt.reason is Reason.OUT_OF_MEMORY:
        learning.advise_on_memory(partition, step, job, attempt)
    keep_event_log(step, job, attempt)
    if step.gate is not None:
        searches.on_ended(partition, step, past)


def record(partition: Partition, step: StepRun, past: PastAttempt, bill: accounting.Bill) -> None:
    job, number = past.job, past.attempt.number
    if job in step.application.standings:
        past.turns = (standings.of(step, job, number) or LastStanding(number)).turns
        standings.on_ended(partition, step, job, number)
    partition.pending.history[step.application.id].append(past)
    accounting.on_ended(partition, step, past, bill)
    partition.touch(step)


def keep_event_log(step: StepRun, job: int, attempt: Attempt) -> None:
    """The node's next try will have another cluster. For an attempt that has outlasted its try, it is too late."""
    if step.is_cluster and attempt.number > step.jobs.tally(step.position(job), Tally.RETIRED):
        attempt.event_log = event_log_of(step, step.position(job))
