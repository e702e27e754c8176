"""What makes a workflow acceptable, beyond its types. The client and the api service both ask here."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime

from idlegrid_model.checkpoints import AUTO, LEAST_EVERY
from idlegrid_model.errors import InvalidError, TooLargeError, naming
from idlegrid_model.files import check_paths, merge_files
from idlegrid_model.folder_checks import check_folder, check_node, check_transfer
from idlegrid_model.gangs import RANK
from idlegrid_model.graphs import check_flow, check_links, grid_placeholders, step_order
from idlegrid_model.ids import parse_application_id
from idlegrid_model.images import check_image
from idlegrid_model.keys import NOT_FOR_SHARED_FOLDERS
from idlegrid_model.limits import (
    MAX_CHECKPOINT_FILES,
    MAX_EXPRESSION_CHARACTERS,
    MAX_JOBS_PER_APPLICATION,
    MAX_STEPS_PER_APPLICATION,
    MAX_WORKFLOW_DEPTH,
)
from idlegrid_model.modules import parse_module_reference
from idlegrid_model.moments import parse_portable_moment
from idlegrid_model.mount_checks import NOT_ENCRYPTED, check_mount_count, check_mounts
from idlegrid_model.paths import CHANGED_FILES, clean_path, escape_glob, is_glob
from idlegrid_model.placeholders import fill, has_placeholder, unknown_placeholders
from idlegrid_model.platforms import parse_platform
from idlegrid_model.spec import LEVEL_KEYS, MAIN_STEP, Overrides, Step, Workflow, bytes_in, seconds_in
from idlegrid_model.sweeps import Sweep, as_swept, is_sweep, sweep_forms, sweep_of
from idlegrid_model.template import Template

_GRID_VARIABLES = ("IDLEGRID_JOB", "IDLEGRID_INDEX", "IDLEGRID_ATTEMPT", "IDLEGRID_WORKER", "IDLEGRID_MODULE")
_RANK_VARIABLES = ("IDLEGRID_RANK", "IDLEGRID_LOCAL_RANK", "IDLEGRID_SIZE", "IDLEGRID_HOSTS", "IDLEGRID_PORT")

_NOT_WITH_QUORUM = {
    "checkpoint": "one machine's saved state would become part of another's answer",
    "speculate": "the first attempt to finish cannot win",
    "mpi": "one answer would then come from several machines",
    "transfer": "HTCondor's jobs deliver their files whatever other machines say",
    "policy": "it would act on the word of one machine",
}

_NOT_WITH_RANKS = {
    "speculate": "a second attempt would need as many workers again",
    "image": "ranks do not run in containers; send their software as a module",
    "checkpoint_exit_code": "its ranks cannot be started again in place",
}

# Over all of a workflow's sweeps. Further jobs are checked when they run, so that its size costs nothing here.
_JOBS_CHECKED_AT_SUBMIT = 2000


def check_workflow(workflow: Workflow) -> None:
    """Raises InvalidError, naming the step and the cause."""
    if workflow.platform is not None and parse_platform(workflow.platform) != workflow.platform:
        raise InvalidError(f"write the platform as {parse_platform(workflow.platform)!r}")
    steps = [step for _, step in workflow.walk()]
    check_step_count(len(steps))
    _check_expression_length(steps)
    check_mount_count(steps)
    check_folder(workflow)
    _check_key(workflow)
    _check_level(workflow)
    _check_steps(workflow.steps, "", False, max(1, _JOBS_CHECKED_AT_SUBMIT // max(1, sum(map(is_sweep, steps)))))


def _check_key(workflow: Workflow) -> None:
    if name := next((name for name, step in workflow.walk() if step.workflow and step.workflow.key_id), None):
        raise InvalidError(f"step {name!r}: only the outermost workflow has a key_id, which is for all of its steps")
    if workflow.key_id is not None:
        check_can_be_encrypted(workflow)


def _check_level(workflow: Workflow) -> None:
    for name, step in workflow.walk():
        if step.workflow and (key := next((key for key in LEVEL_KEYS if _has_key(step.workflow, key)), None)):
            raise InvalidError(f"step {name!r}: only the outermost workflow can have {key}, which is for all steps")
        if workflow.reserve and step.reservation is not None:
            raise InvalidError(f"{step_prefix(name)}give a reservation, or reserve to have one made, not both")
    if workflow.deadline is not None:
        with naming("deadline: "):
            parse_portable_moment(workflow.deadline, datetime.now(UTC))
    elif workflow.reserve:
        raise InvalidError("reserve books what a deadline needs, so give a deadline too")


def _has_key(workflow: Workflow, key: str) -> bool:
    """A budget of 0 is one."""
    return (value := getattr(workflow, key)) is not None and value is not False


def check_can_be_encrypted(workflow: Workflow) -> None:
    for name, step in workflow.walk():
        if step.mpi:
            raise InvalidError(
                f"{step_prefix(name)}mpi does not go with encrypt: ranks talk to each other in the clear;"
                " leave one of them out"
            )
        if step.mount:
            raise InvalidError(step_prefix(name) + NOT_ENCRYPTED)
        if step.cache:
            raise InvalidError(
                f"{step_prefix(name)}cache does not go with encrypt: each application has its own key, so none can"
                " read another's results; leave one of them out"
            )
    if workflow.folder is not None:
        raise InvalidError(NOT_FOR_SHARED_FOLDERS)


def check_step_count(count: int) -> None:
    if count > MAX_STEPS_PER_APPLICATION:
        raise TooLargeError(
            f"the limit on steps per application allows at most {MAX_STEPS_PER_APPLICATION:,} steps;"
            " make similar steps one sweep"
        )


def check_depth(depth: int) -> None:
    if depth > MAX_WORKFLOW_DEPTH:
        raise TooLargeError(f"the limit on workflow depth allows {MAX_WORKFLOW_DEPTH} workflows inside each other")


def _check_steps(steps: Mapping[str, Step], prefix: str, in_loop: bool, jobs_checked: int) -> int:
    """Of one workflow, whose steps' names start with `prefix`. Returns the jobs that are known of so far."""
    with naming_step(prefix[:-1] or MAIN_STEP):
        check_depth(prefix.count(".") + 1)
        if not steps:
            raise InvalidError("the workflow has no steps")
    for name, step in steps.items():
        with naming_step(prefix + name):
            check_links(name, step, steps)
    with naming_step(prefix[:-1] or MAIN_STEP):
        step_order(steps)
    jobs, swept = 0, as_swept(steps)
    for name, step in steps.items():
        with naming_step(prefix + name):
            check_flow(step, steps, is_inner=bool(prefix), in_loop=in_loop)
            jobs += _check_step(name, swept[name], jobs_checked)
        if step.workflow is not None:
            jobs += _check_steps(step.workflow.steps, f"{prefix}{name}.", in_loop or bool(step.until), jobs_checked)
        _check_job_count(jobs)
    return jobs


def _check_expression_length(steps: Iterable[Step]) -> None:
    texts = {text for step in steps for text in step.expressions()}
    if sum(map(len, texts)) > MAX_EXPRESSION_CHARACTERS:
        raise TooLargeError(
            f"the limit on expressions per application allows {MAX_EXPRESSION_CHARACTERS:,} characters in all;"
            " one that steps share counts once"
        )


def check_overrides(overrides: Overrides) -> None:
    check_paths(overrides.inputs)
    _check_limits(Step(memory=overrides.memory, disk=overrides.disk, timeout=overrides.timeout))


def warnings_for(workflow: Workflow, prefix: str = "", in_loop: bool = False) -> Iterator[str]:
    for name, step in as_swept(workflow.steps).items():
        loops, about = in_loop or bool(step.until), step_prefix(prefix + name)
        if step.workflow is not None:
            yield from warnings_for(step.workflow, f"{prefix}{name}.", loops)
        if is_sweep(step):
            constants = [*step.values, *grid_placeholders(step, in_loop=loops), *[RANK] * bool(step.mpi)]
            yield from (about + each for each in _placeholder_warnings(step, constants))
        if not (step.mpi or is_sweep(step) or RANK in step.values) and any(
            has_placeholder(text, [RANK]) for text in step.templates()
        ):
            yield f"{about}{{rank}} is a placeholder only with mpi, and stays as typed"
        if step.attr:
            yield from (about + warning for warning in _attribute_warnings(step))


def _attribute_warnings(step: Step) -> Iterator[str]:
    from idlegrid_model.ads import JOB_ATTRIBUTES
    from idlegrid_model.expressions import bare_word_warnings

    return bare_word_warnings(step.attr, JOB_ATTRIBUTES)


def _placeholder_warnings(step: Step, constants: Iterable[str]) -> Iterator[str]:
    names = sweep_of(step).names
    if "index" in names:
        kind = "column" if step.each_row else "parameter"
        yield f"the {kind} named 'index' replaces {{index}}; a job's position is still in $IDLEGRID_INDEX"
    known = dict.fromkeys(("index", *names, *constants))
    choices = ", ".join(f"{{{word}}}" for word in known)
    for typed, close in unknown_placeholders(step.templates(), known).items():
        advice = f"did you mean {{{close}}}?" if close else f"the sweep has {choices}"
        yield f"{{{typed}}} is not a placeholder and stays as typed; {advice}"


def naming_step(name: str) -> AbstractContextManager[None]:
    return naming(step_prefix(name))


def step_prefix(name: str) -> str:
    return "" if name == MAIN_STEP else f"step {name!r}: "


def _check_step(name: str, step: Step, jobs_checked: int) -> int:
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
    _check_quorum(step)
    _check_ranks(step)
    if step.mount:
        check_mounts(step)
    _check_expressions(step)
    for pattern in step.outputs:
        clean_path(fill(pattern, step.values))
    sweep = _checked_sweep(step)
    _check_jobs(Template.of(name, step), step, sweep, jobs_checked)
    return len(sweep)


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
    _check_texts([*step.templates(), *step.env, *step.values.values()])


def _check_texts(texts: Iterable[str]) -> None:
    for text in texts:
        if "\0" in text:
            raise InvalidError(f"{text[:60]!r} contains a NUL character, which no program can be given")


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
    if not saving.paths and step.image is not None:
        raise InvalidError("the checkpoint auto cannot save a container; name the files in which the program saves")
    for path in saving.paths:
        check_checkpoint_path(path if step.transfer is not None else clean_path(path))


def _check_quorum(step: Step) -> None:
    for key, cause in _NOT_WITH_QUORUM.items() if step.quorum_size > 1 else ():
        if getattr(step, key):
            raise InvalidError(f"a step with a quorum cannot have {key}, since {cause}; leave out one of the two")


def _check_ranks(step: Step) -> None:
    if not step.mpi:
        if step.mpi_ends != "any-failure":
            raise InvalidError("mpi_ends says when the ranks of a step with mpi end; give mpi too")
        return
    for key, cause in _NOT_WITH_RANKS.items():
        if getattr(step, key):
            raise InvalidError(f"a step with mpi cannot have {key}, since {cause}")
    if step.run and step.run[0].rpartition("/")[2].startswith(("mpiexec", "mpirun")):
        raise InvalidError(f"with mpi the grid starts the ranks, so leave out {step.run[0]} and give only the program")
    if AUTO in step.checkpoint_paths:
        raise InvalidError("the checkpoint auto cannot save a step with mpi; name the files in which rank 0 saves")
    if any(has_placeholder(path, [RANK]) for path in step.checkpoint_paths):
        raise InvalidError("a checkpoint cannot have {rank}: only what lies on rank 0's worker is saved, for all")


def check_checkpoint_path(path: str) -> str:
    if path != CHANGED_FILES and "*" in clean_path(path):
        raise InvalidError(f"a checkpoint is a file or a folder, not a pattern such as {path!r}; name their folder")
    return path


def check_size(size: int | str, what: str) -> int:
    if not 0 < bytes_in(size) < 2**62:
        raise InvalidError(f"{what} must be more than zero and of a size that exists, not {size!r}")
    return bytes_in(size)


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


def _check_job_count(count: int) -> None:
    if count > MAX_JOBS_PER_APPLICATION:
        raise TooLargeError(
            f"the limit on jobs per application allows at most {MAX_JOBS_PER_APPLICATION:,} jobs; split the sweep"
        )


def _checked_sweep(step: Step) -> Sweep:
    sweep = sweep_of(step)
    _check_job_count(len(sweep.indexes[: MAX_JOBS_PER_APPLICATION + 1]))
    if isinstance(step.each_file, str):
        clean_path(fill(step.each_file, step.values, escape_glob))
    elif not sweep:
        raise InvalidError(f"the sweep is empty: {sweep_forms(step)[0]} gives no jobs")
    names = [*sweep.names, *step.values]
    if "" in names or len(set(names)) < len(names):
        raise InvalidError(f"every placeholder needs a name of its own, but they are {names}")
    _check_texts(step.each_line or ())
    for values in (step.param or {}).values():
        _check_texts(values)
    for number, row in enumerate(step.each_row.rows if step.each_row else (), start=1):
        _check_texts(row)
        if len(row) != len(sweep.names):
            raise InvalidError(f"row {number} has {len(row)} values for {len(sweep.names)} columns")
    return sweep


def _check_jobs(template: Template, step: Step, sweep: Sweep, count: int) -> None:
    """Finds what would go wrong only once the placeholders are filled."""
    names = ["index", *sweep.names]
    if step.stdin is not None and step.stdin not in step.job_inputs:
        clean_path(fill(step.stdin, step.values))
    varying = [pattern for pattern in step.outputs if has_placeholder(pattern, names) and not is_glob(pattern)]
    if not (step.job_inputs or ((sweep.names or step.values) and (step.outputs or step.shell or step.checkpoint))):
        return
    if not sweep:
        # A sweep over earlier outputs has no jobs yet.
        template.command({})
        template.checkpoint_paths({})
    writers: dict[str, int] = {}
    for position, index in enumerate(sweep.indexes[:count]):
        values = sweep.values(position)
        template.command(values)
        template.output_rules(index, values)
        template.checkpoint_paths(values)
        for pattern, choices in step.job_inputs.items():
            if (text := fill(pattern, template.with_constants(values))) not in choices:
                raise InvalidError(f"the input {text!r} of job {index} is missing")
        for path in (clean_path(fill(pattern, template.with_constants(values))) for pattern in varying):
            if writers.setdefault(path, index) != index:
                raise InvalidError(
                    f"jobs {writers[path]} and {index} would both write the output {path!r}; add {{index}} to its name"
                )
