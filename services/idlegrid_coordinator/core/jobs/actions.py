"""What users do: submit, cancel, hold, release and retry. Each checks everything before it changes anything."""

from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from idlegrid_coordinator.core.accounts import budget_holds, budgets
from idlegrid_coordinator.core.htcondor import job_policies, nodes
from idlegrid_coordinator.core.jobs import assignments, checkpoints, quotas, retrying, seals
from idlegrid_coordinator.core.state.application import Application, Selection, Submission
from idlegrid_coordinator.core.state.job_table import RUNNABLE, UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition, Receipt
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.goals import check_deadline
from idlegrid_model.ids import application_holder, application_id
from idlegrid_model.messages import ModuleExtended
from idlegrid_model.modules import Module
from idlegrid_model.requests import Act, FindSubmitted, Submit
from idlegrid_model.sharing import Audience, may_read
from idlegrid_model.spec import Workflow
from idlegrid_model.states import Action, ApplicationState, EventKind
from idlegrid_model.tokens import Caller, Role
from idlegrid_model.views import ActionResult, ApplicationStatus

_EVENTS = {
    Action.CANCEL: EventKind.CANCELLED,
    Action.HOLD: EventKind.HELD,
    Action.RELEASE: EventKind.RELEASED,
}


def awaited_by(workflow: Workflow) -> set[int]:
    return {int(id) for step in workflow.steps.values() for id in step.after}


def find_submitted(partition: Partition, request: Submit | FindSubmitted) -> ApplicationStatus | None:
    if (receipt := partition.receipts.get(application_holder(request.caller.user, request.key))) is None:
        return None
    if receipt.deleted:
        raise ConflictError(f"that Idempotency-Key was used for application {receipt.application}, now deleted")
    if receipt.fingerprint != request.fingerprint:
        raise ConflictError(f"that Idempotency-Key was used for another request, now application {receipt.application}")
    return partition.applications[receipt.application].status()


def on_submit(partition: Partition, request: Submit) -> ApplicationStatus:
    if (earlier := find_submitted(partition, request)) is not None:
        return earlier
    owner = request.caller.user
    key = application_holder(owner, request.key)
    awaited = {id: _own_application(partition, id, owner).state for id in awaited_by(request.workflow)}
    head, now = partition.head, partition.now.wall
    submission = Submission(
        owner, request.key, now, request.workflow, request.modules, 0, request.signed, request.visit
    )
    if (sealing := seals.examine(submission, partition.trusted)) and sealing.fault:
        raise InvalidError(f"the signature is refused: {sealing.fault}")
    partition.outrun_other_grids()
    id = application_id(partition.number, head.serial + 1)
    submission.sequence = head.sequence
    application = Application(id, submission, sealing)
    check_deadline(application.level.view if application.level else None, now)
    quotas.check(partition, owner, application.counts.among(UNFINISHED))
    head.serial += 1
    head.since = head.since or now.timestamp()
    application.awaited = awaited
    partition.applications[id] = application
    if application.visit is not None:
        submission.charged_to = partition.guestbooks.enter(application.visit, partition.now.monotonic)
    partition.receipts[key] = partition.pending.receipts[key] = Receipt(id, request.fingerprint)
    partition.pending.head = True
    partition.pending.submissions[application] = partition.pending.applications[application] = None
    flow.review(partition, application)
    flow.settle(partition)
    return application.status()


def on_act(partition: Partition, request: Act) -> ActionResult:
    application = partition.application(request.target.application, request.caller)
    selection = application.select(request.target)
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
    assignments.stop_unwanted(partition, application.open_attempts.values())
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


def extended_by(partition: Partition, module: Module) -> Iterator[tuple[Application, Module]]:
    """The applications that pinned this version before it had all these builds, and may still use it."""
    for application in partition.applications.values():
        for pinned in application.submission.modules.values() if application.sealing is None else ():
            same = (pinned.full_reference, pinned.created) == (module.full_reference, module.created)
            if (
                same
                and module.builds.keys() - pinned.builds.keys()
                and _is_still_open(application.owner, pinned, module)
            ):
                yield application, pinned


def on_module_extended(partition: Partition, message: ModuleExtended) -> None:
    for application, pinned in extended_by(partition, message.module):
        pinned.builds = message.module.builds | pinned.builds
        retrying.respecify(partition, application, application.steps.values())


def _is_still_open(user: str, pinned: Module, module: Module) -> bool:
    """The user's groups are not known here, so any group that has been dropped since may have been theirs."""
    then, now = pinned.shared_with or Audience(), module.shared_with or Audience()
    return may_read(Caller(user, Role.USER), module.owner, now) or then.labels <= now.labels


def _own_application(partition: Partition, id: int, owner: str) -> Application:
    application = partition.applications.get(id)
    if application is None or application.owner != owner:
        raise InvalidError(f"after: you have no application {id}")
    return application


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
