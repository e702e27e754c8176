"""What users do to jobs: cancel, hold, release and retry. Each checks everything before it changes anything."""

from msgspec.structs import asdict

from idlegrid_coordinator.core.accounts import budget_holds, budgets
from idlegrid_coordinator.core.htcondor import job_policies, nodes
from idlegrid_coordinator.core.jobs import cancelling, checkpoints, dispatch, quotas, retrying
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import RUNNABLE, Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.selection import Selection, select
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.errors import ConflictError
from idlegrid_model.requests import Act
from idlegrid_model.states import Action, ApplicationState, EventKind
from idlegrid_model.views import ActionResult


def on_act(partition: Partition, request: Act) -> ActionResult:
    application = partition.application(request.target.application, request.caller)
    changed = _ACTIONS[request.action](partition, application, select(application, request.target), request)
    flow.settle(partition)
    budgets.review_one(partition, application)
    return ActionResult(**asdict(application.status()), changed=changed)


def note_action(partition: Partition, selection: Selection, event: EventKind, user: str) -> None:
    application = selection[0][0].application
    if len(selection) == len(application.steps) > 1:
        partition.note(application, event, user=user)
        return
    for step, span in selection:
        jobs = [] if span == step.jobs.everything else list(step.numbers[span.start : span.stop])
        partition.note(step, event, user=user, jobs=jobs)


def _cancel(partition: Partition, application: Application, selection: Selection, request: Act) -> int:
    target, changed = request.target, 0
    if target.is_application:
        selection = [(step, span) for step, span in selection if not _is_spared(step)]
    for step, span in selection:
        if step.node is not None:
            nodes.hold_next(partition, step.node, is_held=False)
        if cancelled := cancelling.cancel(partition, step, [span]):
            changed += cancelled
            nodes.on_cancelled(partition, step, is_one_job=target.job is not None or target.index is not None)
    if changed:
        application.cancelled |= target.is_application
        note_action(partition, selection, EventKind.CANCELLED, request.caller.user)
    return changed


def _hold(partition: Partition, application: Application, selection: Selection, request: Act) -> int:
    application.check_not_a_visit()
    changed = 0
    for step, span in selection:
        changed += job_policies.on_hold(partition, step, span) + budget_holds.on_hold(partition, step, span)
        if step.node is not None:
            nodes.hold_next(partition, step.node, is_held=True)
        step.is_held |= span == step.jobs.everything
        if held := step.jobs.move(span, (Phase.WAITING, *RUNNABLE), Phase.HELD):
            changed += held
            partition.touch(step)
    if changed:
        note_action(partition, selection, EventKind.HELD, request.caller.user)
    dispatch.stop_unwanted(partition, application.open_attempts.values())
    return changed


def _release(partition: Partition, application: Application, selection: Selection, request: Act) -> int:
    application.check_not_a_visit()
    budget_holds.check_release(application)
    changed = 0
    for step, span in selection:
        checkpoints.on_release(partition, step, span)
        job_policies.on_release(partition, step, span)
        if node := step.node or (step.round.node if step.is_cluster else None):
            nodes.hold_next(partition, node, is_held=False)
        step.is_held &= span != step.jobs.everything
        for position in step.jobs.tallied(span, (Phase.HELD,)):
            step.jobs.set_tally(position, Tally.LOSSES, 0)
        if released := step.jobs.move(span, (Phase.HELD,), Phase.WAITING):
            changed += released
            partition.touch(step)
            flow.advance(partition, step)
    if changed:
        note_action(partition, selection, EventKind.RELEASED, request.caller.user)
    return changed


def _retry(partition: Partition, application: Application, selection: Selection, request: Act) -> int:
    application.check_not_a_visit()
    if application.refusal:
        raise ConflictError(f"its signature is refused: {application.refusal}; submit it again")
    if application.sealing and request.overrides and request.overrides.inputs:
        raise ConflictError("its signature covers its inputs, so they cannot be replaced; submit it again")
    if not (wanted := retrying.unsuccessful(application, selection)):
        return 0
    quotas.check_retry(partition, application, wanted)
    retrying.override(partition, application, wanted, request.overrides)
    note_action(partition, selection, EventKind.RETRIED, request.caller.user)
    changed = retrying.retry(partition, application, wanted)
    dispatch.stop_unwanted(partition, application.open_attempts.values())
    return changed


_ACTIONS = {Action.CANCEL: _cancel, Action.HOLD: _hold, Action.RELEASE: _release, Action.RETRY: _retry}


def _is_spared(step: StepRun) -> bool:
    """A step that always runs does so after a cancel too, unless its workflow never began. A second cancel ends it."""
    application = step.application
    has_begun = all(application.awaited[int(id)] is ApplicationState.SUCCEEDED for id in step.spec.after)
    is_to_come = step.round.unended_before_finalisers > 0 and step.jobs.counts[Phase.WAITING] == len(step.jobs)
    return step.spec.always and is_to_come and has_begun and not application.cancelled
