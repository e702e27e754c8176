"""What users do to jobs: cancel, hold, release and retry. Each checks everything before it changes anything."""

from collections.abc import Callable

from msgspec.structs import asdict

from idlegrid_coordinator.core.accounts import budget_holds, budgets
from idlegrid_coordinator.core.htcondor import job_policies, nodes
from idlegrid_coordinator.core.jobs import checkpoints, dispatch, quotas, retrying
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import RUNNABLE, UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.selection import Selection, select
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.errors import ConflictError
from idlegrid_model.requests import Act
from idlegrid_model.states import Action, ApplicationState, EventKind
from idlegrid_model.views import ActionResult

_EVENTS = {
    Action.CANCEL: EventKind.CANCELLED,
    Action.HOLD: EventKind.HELD,
    Action.RELEASE: EventKind.RELEASED,
}


def on_act(partition: Partition, request: Act) -> ActionResult:
    application = partition.application(request.target.application, request.caller)
    selection = select(application, request.target)
    if request.action is not Action.CANCEL:
        application.check_not_a_visit()
    if request.action is Action.RELEASE:
        budget_holds.check_release(application)
    if _cancels_all(request):
        selection = [(step, span) for step, span in selection if not _is_spared(step)]
    if request.action is Action.RETRY:
        if application.refusal:
            raise ConflictError(f"its signature is refused: {application.refusal}; submit it again")
        if application.sealing and request.overrides and request.overrides.inputs:
            raise ConflictError("its signature covers its inputs, so they cannot be replaced; submit it again")
        if wanted := retrying.unsuccessful(application, selection):
            quotas.check_retry(partition, application, wanted)
            retrying.override(partition, application, wanted, request.overrides)
            note_action(partition, selection, EventKind.RETRIED, request.caller.user)
        changed = retrying.retry(partition, application, wanted) if wanted else 0
    elif changed := _move(partition, application, selection, request):
        note_action(partition, selection, _EVENTS[request.action], request.caller.user)
    dispatch.stop_unwanted(partition, application.open_attempts.values())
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


def _cancel(step: StepRun, span: range) -> int:
    return step.jobs.move(span, UNFINISHED, Phase.CANCELLED)


def _hold(step: StepRun, span: range) -> int:
    step.is_held |= span == step.jobs.everything
    return step.jobs.move(span, (Phase.WAITING, *RUNNABLE), Phase.HELD)


def _release(step: StepRun, span: range) -> int:
    step.is_held &= span != step.jobs.everything
    for position in step.jobs.tallied(span, (Phase.HELD,)):
        step.jobs.set_tally(position, Tally.LOSSES, 0)
    return step.jobs.move(span, (Phase.HELD,), Phase.WAITING)


_MOVES: dict[Action, Callable[[StepRun, range], int]] = {
    Action.CANCEL: _cancel,
    Action.HOLD: _hold,
    Action.RELEASE: _release,
}


def _move(partition: Partition, application: Application, selection: Selection, request: Act) -> int:
    changed = 0
    for step, span in selection:
        if request.action is Action.RELEASE:
            checkpoints.on_release(partition, step, span)
            job_policies.on_release(partition, step, span)
        elif request.action is Action.HOLD:
            changed += job_policies.on_hold(partition, step, span) + budget_holds.on_hold(partition, step, span)
        if node := step.node or (step.round.node if step.is_cluster and request.action is Action.RELEASE else None):
            nodes.hold_next(partition, node, is_held=request.action is Action.HOLD)
        if moved := _MOVES[request.action](step, span):
            partition.touch(step)
            changed += moved
            if request.action is Action.RELEASE:
                flow.advance(partition, step)
            elif request.action is Action.CANCEL:
                is_one_job = request.target.job is not None or request.target.index is not None
                nodes.on_cancelled(partition, step, is_one_job=is_one_job)
    application.cancelled |= changed > 0 and _cancels_all(request)
    return changed


def _cancels_all(request: Act) -> bool:
    return request.action is Action.CANCEL and request.target.is_application


def _is_spared(step: StepRun) -> bool:
    """A step that always runs does so after a cancel too, unless its workflow never began. A second cancel ends it."""
    application = step.application
    has_begun = all(application.awaited[int(id)] is ApplicationState.SUCCEEDED for id in step.spec.after)
    is_to_come = step.round.unended_before_finalisers > 0 and step.jobs.counts[Phase.WAITING] == len(step.jobs)
    return step.spec.always and is_to_come and has_begun and not application.cancelled
