"""What jobs leave in their application's shared folder, where later jobs find it."""

from collections.abc import Iterable

from msgspec.structs import replace

from idlegrid_coordinator.core.application import Application, Delivery
from idlegrid_coordinator.core.partition import Partition
from idlegrid_coordinator.core.step_run import StepRun
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.views import Attempt

_EXITED = (Outcome.SUCCEEDED, Outcome.FAILED)


def routed(step: StepRun, ended: Ended) -> Ended:
    """With its outputs at their folder paths."""
    if step.spec.transfer is None or step.inputs.folder is None or ended.outcome not in _EXITED:
        return ended
    try:
        outputs = step.inputs.folder.route(step.position(ended.job)).delivered(ended)
    except InvalidError as error:
        message = f"an output has no place in the shared folder: {error}"
        return replace(ended, outputs=[], outcome=Outcome.FAILED, reason=Reason.OUTPUT_INVALID, message=message)
    return replace(ended, outputs=outputs, removed=ended.removed if step.spec.transfer.whole else [])


def on_ended(partition: Partition, step: StepRun, job: int, attempt: Attempt) -> None:
    """Of an attempt that counts, however it exited."""
    application = step.application
    if step.spec.transfer is not None and attempt.outcome in _EXITED:
        attempt.delivery = application.revision
        if application.passes_files_on and (attempt.outputs or attempt.removed):
            delivery = Delivery(application.revision, job, attempt.number, attempt.outputs, attempt.removed)
            _keep(partition, application, delivery)


def on_new_inputs(partition: Partition, application: Application, files: list[File]) -> None:
    """They come after all that was delivered so far, in this batch too."""
    application.revision += 1
    _keep(partition, application, Delivery(application.revision, -1, application.revision, files))


def restore(application: Application, deliveries: Iterable[Delivery]) -> None:
    for delivery in sorted(deliveries, key=lambda each: (each.order, each.job, each.attempt)):
        _apply(application, delivery)


def _keep(partition: Partition, application: Application, delivery: Delivery) -> None:
    _apply(application, delivery)
    partition.pending.deliveries.append((application.id, delivery))
    partition.pending.applications[application] = None


def _apply(application: Application, delivery: Delivery) -> None:
    for path in filter(None, delivery.removed):
        application.folder.remove(path)
    for file in delivery.files:
        application.folder.put(file)
