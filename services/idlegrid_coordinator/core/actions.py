"""What users do: submit, cancel, hold, release and retry. Each checks everything before it changes anything."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import asdict, replace

from idlegrid_coordinator.core import assignments, checkpoints, flow
from idlegrid_coordinator.core.application import Application, StepRun, Submission
from idlegrid_coordinator.core.job_table import RUNNABLE, UNFINISHED, UNSUCCESSFUL, Phase, Tally
from idlegrid_coordinator.core.partition import Partition, Receipt
from idlegrid_model.checks import naming_step
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.files import File, merge_files
from idlegrid_model.ids import application_holder, application_id
from idlegrid_model.messages import ModuleExtended
from idlegrid_model.modules import Module
from idlegrid_model.requests import Act, Submit
from idlegrid_model.spec import Overrides, Step, Workflow
from idlegrid_model.states import Action, ApplicationState, EventKind
from idlegrid_model.views import ActionResult, ApplicationStatus

Selection = list[tuple[StepRun, range]]

_EVENTS = {
    Action.CANCEL: EventKind.CANCELLED,
    Action.HOLD: EventKind.HELD,
    Action.RELEASE: EventKind.RELEASED,
    Action.RETRY: EventKind.RETRIED,
}


def awaited_by(workflow: Workflow) -> set[int]:
    return {int(id) for step in workflow.steps.values() for id in step.after}


def on_submit(partition: Partition, request: Submit) -> ApplicationStatus:
    owner = request.caller.user
    key = application_holder(owner, request.key)
    if (receipt := partition.receipts.get(key)) is not None:
        if receipt.deleted:
            raise ConflictError(f"that Idempotency-Key was used for application {receipt.application}, now deleted")
        if receipt.fingerprint != request.fingerprint:
            raise ConflictError(
                f"that Idempotency-Key was used for another request, now application {receipt.application}"
            )
        return partition.applications[receipt.application].status()
    awaited = {id: _own_application(partition, id, owner).state for id in awaited_by(request.workflow)}
    head, now = partition.head, partition.now.wall
    head.serial += 1
    head.since = head.since or now.timestamp()
    partition.outrun_other_grids()
    id = application_id(partition.number, head.serial)
    application = Application(id, Submission(owner, request.key, now, request.workflow, request.modules, head.sequence))
    application.awaited = awaited
    partition.applications[id] = application
    partition.receipts[key] = partition.pending.receipts[key] = Receipt(id, request.fingerprint)
    partition.pending.head = True
    partition.pending.submissions[application] = partition.pending.applications[application] = None
    flow.review(partition, application)
    flow.settle(partition)
    return application.status()


def on_act(partition: Partition, request: Act) -> ActionResult:
    application = partition.application(request.target.application, request.caller)
    selection = application.select(request.target)
    if request.action is Action.RETRY:
        changed = _retry(partition, application, selection, request)
    else:
        changed = 0
        for step, span in selection:
            if request.action is Action.RELEASE:
                checkpoints.on_release(partition, step, span)
            if moved := _MOVES[request.action](step, span):
                partition.touch(step)
                changed += moved
        application.cancelled |= changed > 0 and request.action is Action.CANCEL and request.target.is_application
        assignments.stop_unwanted(partition, application.open_attempts.values())
        if changed:
            note_action(partition, selection, _EVENTS[request.action], request.caller.user)
    flow.settle(partition)
    return ActionResult(**asdict(application.status()), changed=changed)


def note_action(partition: Partition, selection: Selection, event: EventKind, user: str) -> None:
    step, span = selection[0]
    if len(selection) > 1:
        partition.note(step.application, event, user=user)
    elif span == step.jobs.everything:
        partition.note(step, event, user=user)
    else:
        partition.note(step, event, user=user, jobs=list(step.numbers[span.start : span.stop]))


def extended_by(partition: Partition, module: Module) -> Iterator[tuple[Application, Module]]:
    """The applications that pinned this version before it had all these builds."""
    for application in partition.applications.values():
        for pinned in application.submission.modules.values():
            same = (pinned.reference, pinned.created) == (module.reference, module.created)
            if same and module.builds.keys() - pinned.builds.keys():
                yield application, pinned


def on_module_extended(partition: Partition, message: ModuleExtended) -> None:
    for application, pinned in extended_by(partition, message.module):
        pinned.builds = message.module.builds | pinned.builds
        _respecify(partition, application, application.steps.values())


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
    return step.jobs.move(span, (Phase.HELD,), Phase.QUEUED if step.is_open else Phase.WAITING)


_MOVES: dict[Action, Callable[[StepRun, range], int]] = {
    Action.CANCEL: _cancel,
    Action.HOLD: _hold,
    Action.RELEASE: _release,
}


def _retry(partition: Partition, application: Application, asked: Selection, request: Act) -> int:
    overrides = request.overrides or Overrides()
    selection = [
        (step, part)
        for step, span in asked
        for part in application.undeleted(step, span)
        if next(step.jobs.positions(part, UNSUCCESSFUL), None) is not None
    ]
    if not selection:
        return 0
    if overrides != Overrides():
        _override(partition, application, list(dict.fromkeys(step for step, _ in selection)), overrides)
    note_action(partition, asked, _EVENTS[request.action], request.caller.user)
    before = application.counts.among(UNFINISHED)
    for step, span in selection:
        checkpoints.on_retry(partition, step, span)
        _start_generation(partition, step, span)
    # What was skipped gets another chance; the review skips again whatever is still cut off.
    for step in application.steps.values():
        if step.jobs.move(step.jobs.everything, (Phase.SKIPPED,), Phase.WAITING):
            partition.touch(step)
    for id, last_seen in application.awaited.items():
        if id in partition.applications:
            application.awaited[id] = partition.applications[id].state
        elif last_seen is ApplicationState.ACTIVE:
            # It was deleted, and nothing says how it ended.
            application.awaited[id] = ApplicationState.CANCELLED
    flow.review(partition, application)
    changed = application.counts.among(UNFINISHED) - before
    application.cancelled &= changed == 0
    return changed


def _start_generation(partition: Partition, step: StepRun, span: range) -> None:
    jobs = step.jobs
    for position in jobs.tallied(span, UNSUCCESSFUL):
        jobs.set_tally(position, Tally.RETIRED, jobs.tally(position, Tally.ATTEMPTS))
        for tally in (Tally.FAILURES, Tally.LOSSES, Tally.WRITTEN_OFF):
            jobs.set_tally(position, tally, 0)
    jobs.move(span, UNSUCCESSFUL, Phase.WAITING)
    if step.opening and step.opening.fault:
        step.opening = None
        partition.pending.openings[step] = None
    partition.touch(step)


def _override(partition: Partition, application: Application, steps: list[StepRun], overrides: Overrides) -> None:
    known = {file.path for step in steps for file in step.spec.files()}
    added = [file for file in overrides.inputs if file.path not in known]
    if known and added and len(added) == len(overrides.inputs):
        inputs = ", ".join(sorted(known)[:10])
        raise InvalidError(
            f"{added[0].path!r} replaces none of the inputs, which are {inputs}. "
            "Give it one of those paths; or, to add it, name one of them as well"
        )
    specs = {step.name: _overridden(step.spec, overrides, added) for step in steps}
    for step in steps:
        with naming_step(step.name):
            merge_files([*specs[step.name].inputs, *step.inherited, *step.matched])
    news = {step: set(overrides.inputs).difference(step.spec.files()) for step in steps}
    application.submission.workflow.steps.update(specs)
    _respecify(partition, application, steps)
    for step, files in news.items():
        checkpoints.on_new_inputs(partition, step, files)


def _overridden(spec: Step, overrides: Overrides, added: list[File]) -> Step:
    replacements = {file.path: file for file in overrides.inputs}

    def renewed(files: list[File]) -> list[File]:
        return [replacements.get(file.path, file) for file in files]

    return replace(
        spec,
        inputs=renewed(spec.inputs) + added,
        unpack=renewed(spec.unpack),
        each_file=renewed(spec.each_file) if isinstance(spec.each_file, list) else spec.each_file,
        job_inputs={
            pattern: {text: renewed(files) for text, files in choices.items()}
            for pattern, choices in spec.job_inputs.items()
        },
        memory=overrides.memory or spec.memory,
        disk=overrides.disk or spec.disk,
        timeout=overrides.timeout or spec.timeout,
    )


def _respecify(partition: Partition, application: Application, steps: Iterable[StepRun]) -> None:
    partition.pending.submissions[application] = None
    for step in steps:
        step.read_spec()
        partition.touch(step)
