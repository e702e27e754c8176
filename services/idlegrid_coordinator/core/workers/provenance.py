"""Files that come from outside the grid are written into the submitter's folder, or into a later attempt's.

So their names are not the sender's to choose.
"""

from msgspec.structs import replace

from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.checkpoints import TRANSCRIPTS, Checkpoint
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.files import check_paths, merge_files
from idlegrid_model.paths import CHANGED_FILES, RESULT_FILE, could_name, parents
from idlegrid_model.protocol import Ended, Started
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.template import OutputRule


def checked_start(step: StepRun, started: Started) -> Started:
    if started.standing is None or _is_its_checkpoint(step, started.job, started.standing.checkpoint):
        return started
    return replace(started, standing=replace(started.standing, checkpoint=None))


def checked_end(step: StepRun, ended: Ended, sender: str) -> Ended:
    if ended.outputs and not _are_its_outputs(step, ended):
        return Ended(
            job=ended.job,
            attempt=ended.attempt,
            ago=ended.ago,
            seconds=ended.seconds,
            outcome=Outcome.LOST,
            reason=Reason.WORKER_ERROR,
            message=f"{sender} sent files that are not this job's outputs",
        )
    return ended if _is_its_checkpoint(step, ended.job, ended.checkpoint) else replace(ended, checkpoint=None)


def _are_its_outputs(step: StepRun, ended: Ended) -> bool:
    """With `transfer`, `deliveries` passes on only what was asked for."""
    position = step.position(ended.job)
    try:
        check_paths(ended.outputs)
        merge_files(ended.outputs)
        rules = step.template.output_rules(step.sweep.indexes[position], step.sweep.values(position))
    except (InvalidError, ConflictError):
        return False
    return (step.template.transfer is not None and step.inputs.folder is not None) or all(
        file.path != RESULT_FILE and any(_keeps(rule, file.path) for rule in rules) for file in ended.outputs
    )


def _keeps(rule: OutputRule, path: str) -> bool:
    inner = path.removeprefix(rule.prefix)
    return path.startswith(rule.prefix) and any(could_name(rule.glob, each) for each in (inner, *parents(inner)))


def _is_its_checkpoint(step: StepRun, job: int, checkpoint: Checkpoint | None) -> bool:
    """A process image has no paths, and may hold any file."""
    if checkpoint is None:
        return True
    try:
        paths = set(step.template.checkpoint_paths(step.sweep.values(step.position(job))))
    except InvalidError:
        return False
    if not paths or CHANGED_FILES in paths:
        return True
    paths.update(TRANSCRIPTS.values())
    return all(not paths.isdisjoint((file.path, *parents(file.path))) for file in checkpoint.files)
