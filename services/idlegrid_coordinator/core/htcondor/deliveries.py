"""What jobs leave in their application's shared folder, where later jobs find it."""

from collections.abc import Iterable

from msgspec.structs import replace

from idlegrid_coordinator.core.htcondor.shared_tree import Delivery
from idlegrid_coordinator.core.jobs import checkpoints
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.paths import parents
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.transfers import is_mark, typed_path
from idlegrid_model.views import Attempt

_EXITED = (Outcome.SUCCEEDED, Outcome.FAILED)


def routed(step: StepRun, ended: Ended) -> Ended:
    """With its outputs at their folder paths."""
    if step.spec.transfer is None or step.inputs.folder is None or ended.outcome not in _EXITED:
        return ended
    if step.spec.transfer.whole and (path := _overtaken(step, ended)) is not None:
        message = f"another job changed {path!r} while it ran, so it runs again with that file as it now is"
        void = replace(ended, outputs=[], removed=[], exit_code=None, signal=None)
        return replace(void, outcome=Outcome.EVICTED, reason=Reason.FILE_CONFLICT, message=message)
    try:
        outputs = step.inputs.folder.route(step.position(ended.job)).delivered(ended)
    except InvalidError as error:
        message = f"an output has no place in the shared folder: {error}"
        return replace(ended, outputs=[], outcome=Outcome.FAILED, reason=Reason.OUTPUT_INVALID, message=message)
    if step.spec.transfer.whole:
        return replace(ended, outputs=outputs)
    if folders := {file.path for file in outputs if step.application.folder.is_folder(file.path)}:
        message = (
            f"an output would replace the folder {typed_path(min(folders))!r}; to go into it, end its remap with /"
        )
        ended = replace(ended, outcome=Outcome.FAILED, reason=Reason.OUTPUT_INVALID, message=message)
    return replace(ended, outputs=[file for file in outputs if file.path not in folders], removed=[])


def on_ended(partition: Partition, step: StepRun, job: int, attempt: Attempt) -> None:
    """Of an attempt that counts, however it exited."""
    application = step.application
    if step.spec.transfer is not None and attempt.outcome in _EXITED:
        application.revision += 1
        attempt.delivery = application.revision
        if (attempt.outputs or attempt.removed) and (application.passes_files_on or _feeds_itself(step, job, attempt)):
            delivery = Delivery(application.revision, job, attempt.number, attempt.outputs, attempt.removed)
            _keep(partition, application, delivery)


def on_new_inputs(partition: Partition, application: Application, files: list[File]) -> None:
    """They come after all that was delivered so far, and void the checkpoints that were made from older ones."""
    changed = {file.sha256 for file in files if application.folder.file(file.path) != file and not is_mark(file.path)}
    application.revision += 1
    _keep(partition, application, Delivery(application.revision, -1, application.revision, files))
    for step in dict.fromkeys(map(application.step_of, application.checkpoints)):
        if step is not None and step.inputs.folder is not None:
            checkpoints.on_new_inputs(partition, step, lambda file: file.sha256 in changed)


def restore(application: Application, deliveries: Iterable[Delivery]) -> None:
    for delivery in sorted(deliveries, key=lambda each: each.order):
        _apply(application, delivery)


def _overtaken(step: StepRun, ended: Ended) -> str | None:
    """A file that it wrote, and that it would now be given otherwise. Scripts that append would lose lines."""
    given = {file.path: file.sha256 for file in ended.rewritten}
    now = {file.path: file.sha256 for file in (*step.shared_files(), *step.inputs.own_files(step.position(ended.job)))}
    written = (file.path for file in ended.outputs if not is_mark(file.path))
    return next((path for path in written if given.get(path) != now.get(path)), None)


def _feeds_itself(step: StepRun, job: int, attempt: Attempt) -> bool:
    """It has returned one of its own inputs, which its next run is to get."""
    sources = step.inputs.folder.route(step.position(job)).sources() if step.inputs.folder else []
    paths = {source.path for source in sources}
    return any(not paths.isdisjoint((file.path, *parents(file.path), "")) for file in attempt.outputs)


def _keep(partition: Partition, application: Application, delivery: Delivery) -> None:
    _apply(application, delivery)
    partition.pending.deliveries.append((application.id, delivery))
    partition.pending.applications[application] = None


def _apply(application: Application, delivery: Delivery) -> None:
    application.passes_files_on |= delivery.job >= 0
    for path in filter(None, delivery.removed):
        application.folder.remove(path)
    for file in delivery.files:
        application.folder.put(file)
