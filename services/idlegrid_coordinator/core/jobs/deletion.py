"""Deleting applications and jobs, at a user's word or when the retention period is over."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.htcondor import nodes
from idlegrid_coordinator.core.jobs import actions, assignments, checkpoints, dispatch, standings
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import Erasure
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.selection import select
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.state.submission import Receipt
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model import routes
from idlegrid_model.errors import ConflictError
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Expire, MoreToExpire
from idlegrid_model.requests import Delete
from idlegrid_model.states import EventKind
from idlegrid_model.storage import Release
from idlegrid_model.views import Deletion

EXPIRED_AT_ONCE = 50


def on_delete(partition: Partition, request: Delete) -> Deletion:
    application = partition.application(request.target.application, request.caller)
    selection = select(application, request.target)
    count = sum(len(span) for _, span in selection)
    if request.target.is_application:
        delete_application(partition, application, request.caller.user)
    else:
        application.check_not_a_visit()
        for step, span in selection:
            _check_unneeded(step, span)
        for step, span in selection:
            _delete_jobs(partition, step, span, request.caller.user)
    return Deletion(str(request.target), count)


def expiry(partition: Partition, message: Expire) -> datetime:
    return partition.now.wall - timedelta(seconds=message.after)


def on_expire(partition: Partition, message: Expire) -> None:
    """The shell has loaded some of those that are due."""
    cutoff = expiry(partition, message)
    due = [each for each in partition.applications.values() if each.retained_since and each.retained_since <= cutoff]
    for application in due:
        delete_application(partition, application, user=None)
    if len(due) >= EXPIRED_AT_ONCE:
        partition.send(routes.partition(GRID_PARTITION), MoreToExpire(partition.number))


def delete_application(partition: Partition, application: Application, user: str | None) -> None:
    for step in application.steps.values():
        if step.jobs.move(step.jobs.everything, UNFINISHED, Phase.CANCELLED):
            partition.touch(step)
            nodes.on_cancelled(partition, step)
            application.cancelled = True
        step.inquiry = None
        checkpoints.on_delete(partition, step, step.jobs.everything)
    _abandon_attempts(partition, application, range(application.next_job))
    flow.settle(partition)
    del partition.applications[application.id]
    if application.visit is not None:
        partition.guestbooks.strike(application.visit)
    partition.recount([application])
    for id in application.awaited:
        partition.waiters.get(id, set()).discard(application.id)
    # The key stays taken for a while, or the Release could reach the files of a new application with the same holder.
    receipt = Receipt(application.id, fingerprint="", deleted=True)
    partition.receipts[application.holder] = partition.pending.receipts[application.holder] = receipt
    partition.pending.erased.add(application.id)
    partition.pending.erasures.append(Erasure(application.id, by=user, can_wait=application.visit is not None))
    partition.send(routes.WAREHOUSES, Release(application.holder, application.id))


def _check_unneeded(step: StepRun, span: range) -> None:
    application = step.application
    # A DAG may succeed with failed nodes, and those can still be retried.
    if application.passes_files_on and not all(each.is_settled for each in application.top.steps.values()):
        raise ConflictError(
            f"other jobs may still need what it left in the shared folder; wait, or delete application {application.id}"
        )
    if next(step.jobs.positions(span, (Phase.SUCCEEDED,)), None) is None:
        return
    for reader in _readers(step) if step.spec.outputs or step.is_consulted else ():
        # A step that always runs does so again after a retry.
        if not reader.is_settled or (reader.spec.always and reader.round.is_unsuccessful):
            raise ConflictError(
                f"step {reader.name!r} still needs those outputs; wait for it, or delete application {application.id}"
            )


def _readers(step: StepRun) -> Iterator[StepRun]:
    """The steps that get its outputs or read its results."""
    yield from step.ancestry[1:]
    dependants = [dependant for each in step.ancestry for dependant in each.dependants]
    yield from dependants
    # The files that a sweep has matched go on to those of its followers that name them.
    sweeps = [dependant for dependant in dependants if dependant.matched]
    while sweeps:
        followers = sweeps.pop().followers
        yield from (follower for follower in followers if follower.sweep.files)
        sweeps += followers


def _delete_jobs(partition: Partition, step: StepRun, span: range, user: str) -> None:
    """They keep their numbers and states, so that the others' stay as they are."""
    application = step.application
    if not step.is_settled and step.jobs.move(span, (*UNFINISHED, Phase.SKIPPED), Phase.CANCELLED):
        actions.note_action(partition, [(step, span)], EventKind.CANCELLED, user)
    partition.touch(step)
    if numbers := step.numbers[span.start : span.stop]:
        _abandon_attempts(partition, application, numbers)
        checkpoints.on_delete(partition, step, span)
        for job in [job for job in application.standings if job in numbers]:
            standings.drop(partition, step, job)
        application.mark_deleted(numbers)
        actions.note_action(partition, [(step, span)], EventKind.DELETED, user)
        jobs = (numbers.start, numbers.stop)
        partition.pending.erasures.append(Erasure(application.id, jobs, user))
        partition.send(routes.WAREHOUSES, Release(application.holder, application.id, jobs))


def _abandon_attempts(partition: Partition, application: Application, jobs: range) -> None:
    """Nothing is to be kept of them, so their ends are not waited for."""
    doomed = [(job, assignment) for (job, _), assignment in application.open_attempts.items() if job in jobs]
    dispatch.stop_unwanted(partition, (assignment for _, assignment in doomed))
    for job, assignment in doomed:
        accounting.on_given_up(partition, assignment, job)
        assignments.close_attempt(partition, assignment, job)
