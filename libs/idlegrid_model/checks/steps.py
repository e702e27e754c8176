"""What makes the keys of one step acceptable."""

from idlegrid_model.checkpoints import AUTO, LEAST_EVERY
from idlegrid_model.checks.folders import check_node, check_transfer
from idlegrid_model.checks.jobs import check_jobs, check_texts
from idlegrid_model.checks.mounts import check_mounts
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.files import check_paths, merge_files
from idlegrid_model.gangs import RANK
from idlegrid_model.ids import parse_application_id
from idlegrid_model.images import check_image
from idlegrid_model.limits import (
    MAX_CHECKPOINT_FILES,
)
from idlegrid_model.modules import parse_module_reference
from idlegrid_model.paths import CHANGED_FILES, clean_path
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.spec import Overrides, Step, bytes_in, seconds_in

_GRID_VARIABLES = ("IDLEGRID_JOB", "IDLEGRID_INDEX", "IDLEGRID_ATTEMPT", "IDLEGRID_WORKER", "IDLEGRID_MODULE")
_RANK_VARIABLES = ("IDLEGRID_RANK", "IDLEGRID_LOCAL_RANK", "IDLEGRID_SIZE", "IDLEGRID_HOSTS", "IDLEGRID_PORT")


def check_step(name: str, step: Step, jobs_checked: int) -> int:
    """Returns how many jobs it is known to have."""
    check_paths(step.files())
    merge_files(step.inputs)
    for application in step.after:
        parse_application_id(application)
    if step.node is not None:
        check_node(step)
    if step.workflow is not None or step.node is not None:
        return 0
    check_transfer(step)
    _check_command(step)
    _check_limits(step)
    _check_checkpoint(step)
    _check_ranks(step)
    if step.mount:
        check_mounts(step)
    _check_expressions(step)
    for pattern in step.outputs:
        clean_path(fill(pattern, step.values))
    return check_jobs(name, step, jobs_checked)


def check_overrides(overrides: Overrides) -> None:
    check_paths(overrides.inputs)
    _check_limits(Step(memory=overrides.memory, disk=overrides.disk, timeout=overrides.timeout))


def check_checkpoint_path(path: str) -> str:
    if path != CHANGED_FILES and "*" in clean_path(path):
        raise InvalidError(f"a checkpoint is a file or a folder, not a pattern such as {path!r}; name their folder")
    return path


def check_size(size: int | str, what: str) -> int:
    if not 0 < bytes_in(size) < 2**62:
        raise InvalidError(f"{what} must be more than zero and of a size that exists, not {size!r}")
    return bytes_in(size)


def _check_command(step: Step) -> None:
    if step.run is not None and step.shell is not None:
        raise InvalidError("give a command (run) or a script (shell), not both")
    program = step.run[0] if step.run else step.shell or ""
    if not program.strip():
        raise InvalidError("there is nothing to run: give a command (run) or a script (shell)")
    if step.module is not None:
        parse_module_reference(step.module)
    if step.image is not None:
        check_image(step.image)
    for variable in step.env:
        if not variable or "=" in variable:
            raise InvalidError(f"{variable!r} cannot be the name of an environment variable")
        if variable in _GRID_VARIABLES or (step.mpi and variable in _RANK_VARIABLES):
            raise InvalidError(f"the grid sets {variable} for each job; give your variable another name")
    check_texts([*step.templates(), *step.env, *step.values.values()])


def _check_limits(step: Step) -> None:
    for what, size in (("memory", step.memory), ("disk", step.disk)):
        if size is not None:
            check_size(size, what)
    if step.timeout_seconds == 0:
        raise InvalidError("the timeout must be more than zero; leave it out for no limit")
    if seconds_in(step.estimate) == 0:
        raise InvalidError("the estimate must be more than zero")


def _check_checkpoint(step: Step) -> None:
    if (saving := step.saving) is None:
        if step.checkpoint_every is not None or step.checkpoint_exit_code is not None:
            raise InvalidError("a checkpoint's interval or exit code needs a checkpoint: give its path, or auto")
        return
    if saving.every < LEAST_EVERY:
        raise InvalidError(f"the time between checkpoints must be at least {LEAST_EVERY}s")
    if len(saving.paths) > MAX_CHECKPOINT_FILES:
        raise TooLargeError(f"the limit on a checkpoint is {MAX_CHECKPOINT_FILES:,} files; pack them in one")
    if AUTO in step.checkpoint_paths and saving.paths:
        raise InvalidError("the checkpoint auto saves the whole job, and stands alone; write a file so named as ./auto")
    for path in saving.paths:
        check_checkpoint_path(path if step.transfer is not None else clean_path(path))


def _check_ranks(step: Step) -> None:
    if not step.mpi:
        if step.mpi_ends != "any-failure":
            raise InvalidError("mpi_ends says when the ranks of a step with mpi end; give mpi too")
        return
    if step.run and step.run[0].rpartition("/")[2].startswith(("mpiexec", "mpirun")):
        raise InvalidError(f"with mpi the grid starts the ranks, so leave out {step.run[0]} and give only the program")
    if any(has_placeholder(path, [RANK]) for path in step.checkpoint_paths):
        raise InvalidError("a checkpoint cannot have {rank}: only what lies on rank 0's worker is saved, for all")


def _check_expressions(step: Step) -> None:
    if step.requirements is None and step.rank is None and step.policy is None and not step.attr:
        return
    # Imported late: a submit without expressions has no use for the language.
    from idlegrid_model.ads import JOB_ATTRIBUTES
    from idlegrid_model.expressions import check_attributes, check_expression

    policy = step.policy.expressions() if step.policy else ()
    for what, text in (("requirements", step.requirements), ("rank", step.rank), *policy):
        if text is not None:
            check_expression(text, what)
    check_attributes(step.attr, JOB_ATTRIBUTES)
