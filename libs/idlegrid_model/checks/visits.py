"""What makes a visit acceptable, and the workflow that it stands for. Nothing in it is the host's own word."""

import re
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from idlegrid_model.checkpoints import AUTO
from idlegrid_model.checks.combinations import check_together
from idlegrid_model.checks.features import Feature, features_of
from idlegrid_model.checks.workflows import check_workflow
from idlegrid_model.errors import ConflictError, InvalidError, TooLargeError, naming
from idlegrid_model.files import check_paths
from idlegrid_model.guests import MAX_HOPS, hosted_shape
from idlegrid_model.ids import USER_PARTITIONS
from idlegrid_model.limits import MAX_CHECKPOINT_FILES, MAX_JOBS_PER_ASSIGNMENT
from idlegrid_model.names import check_user_name
from idlegrid_model.platforms import WASM
from idlegrid_model.protocol import Assignment, Task
from idlegrid_model.shapes import Shape, shape_of
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.template import Template
from idlegrid_model.tokens import Caller
from idlegrid_model.transfers import SharedFolder
from idlegrid_model.visits import NewVisit

_SIGNED_BY = "SignedBy"
_LONGEST_NAME = 100
_LONGEST_CHAIN = 32_768
_FINGERPRINTS = re.compile(r'"[0-9a-f,]{0,4096}"')


def admitted(visit: NewVisit, caller: Caller) -> NewVisit:
    """With the shape that its jobs have here, and without what was only for the bridge. Raises if it is unfit."""
    assignment = visit.assignment
    if assignment.shape is None:
        raise InvalidError("the assignment has no shape")
    if assignment.key is not None or assignment.template.key_id is not None:
        raise InvalidError("encrypted jobs stay in the grid that has their key")
    if assignment.template.mount:
        raise InvalidError("jobs with a mount stay in the grid through which it is served")
    if assignment.template.ranks or assignment.gang is not None:
        raise InvalidError("MPI jobs stay in their own grid")
    shape = hosted_shape(assignment.shape, caller)
    _check_ids(assignment)
    _check_origin(assignment, shape)
    _check_module(assignment, shape)
    _check_signers(assignment, shape)
    _check_step(assignment, shape)
    _check_tasks(assignment)
    shape = _completed(shape, assignment)
    if shape.has_flocked and shape.prefers_criu:
        # Any user could make one, for CRIU to read on a worker that runs as root.
        raise InvalidError("jobs whose checkpoint is a process image do not flock")
    return replace(visit, assignment=replace(assignment, shape=shape, passes=b""))


def workflow_of(visit: NewVisit) -> Workflow:
    """As the host stores it, with a job for each task. The files and the template stay in the assignment."""
    assignment = visit.assignment
    assert assignment.shape is not None
    template, origin = assignment.template, assignment.origin or assignment
    step = _step_of(template, assignment.shape)
    if template.sweep or len(assignment.tasks) > 1:
        step.array = f"0-{len(assignment.tasks) - 1}"
    name = f"guest: {origin.owner}'s {origin.application}, from grid {visit.home}"
    return Workflow(name=name[:200], steps={template.step: step})


def _step_of(template: Template, shape: Shape) -> Step:
    saving = template.saving
    return Step(
        run=template.run,
        shell=template.shell,
        values=template.values,
        env=template.env,
        outputs=template.outputs,
        cpus=template.cpus,
        memory=template.memory or None,
        disk=template.disk or None,
        gpus=template.gpus,
        timeout=template.timeout,
        image=template.image,
        network=template.network,
        checkpoint=[] if saving is None else list(saving.paths or (AUTO,)),
        checkpoint_every=None if saving is None else saving.every,
        requirements=shape.requirements,
        rank=shape.rank,
        attr={name: text for name, text in shape.attr if name != _SIGNED_BY},
        priority=shape.priority,
        flock=False,
    )


def _completed(shape: Shape, assignment: Assignment) -> Shape:
    """What the template and the files can tell is not taken on the shape's word."""
    step = replace(_step_of(assignment.template, shape), inputs=assignment.inputs, unpack=assignment.unpack)
    own = shape_of(shape.owner, step, None, None)
    return replace(
        shape,
        input_bytes=max(shape.input_bytes, own.input_bytes),
        needs_bash=own.needs_bash,
        needs_container=own.needs_container,
        needs_apptainer=own.needs_apptainer,
        needs_network=own.needs_network,
        prefers_criu=own.prefers_criu,
    )


def _check_step(assignment: Assignment, shape: Shape) -> None:
    template = assignment.template
    step = _within_bounds(replace(_step_of(template, shape), transfer=template.transfer))
    step.inputs, step.unpack = assignment.inputs, assignment.unpack
    folder = None if template.transfer is None else SharedFolder(root="/")
    check_workflow(Workflow(steps={template.step: step}, folder=folder))
    _check_number(template.repetition, "its repetition")
    _check_number(template.success_code, "its success_code", 2**32)
    _check_number(template.saving.exit_code if template.saving else 0, "its checkpoint's exit_code", 256)
    needs = (template.cpus, template.memory, template.gpus, template.disk)
    if (shape.resources, shape.ranks, shape.timeout) != (needs, template.ranks, template.timeout):
        raise InvalidError("its shape does not have the resources, ranks and timeout of its template")


def _check_ids(assignment: Assignment) -> None:
    _check_number(assignment.id.partition, "its partition", USER_PARTITIONS)
    _check_number(assignment.id.sequence, "its sequence")
    _check_number(assignment.application, "its application")
    check_user_name(assignment.owner)


def _check_origin(assignment: Assignment, shape: Shape) -> None:
    if (origin := assignment.origin) is not None:
        _check_number(origin.application, "its origin's application")
        if len(origin.way) >= MAX_HOPS or any(len(name) > _LONGEST_NAME for hop in origin.way for name in hop):
            raise TooLargeError(f"its origin has over {MAX_HOPS} grids, or a name that is too long")
    assert shape.guest is not None
    if (owner := (origin or assignment).owner) != shape.guest.owner:
        raise InvalidError(f"the jobs are those of {owner[:100]!r}, but their shape's guest is {shape.guest.owner!r}")
    if any((task.origin is None) != (origin is None) for task in assignment.tasks):
        raise InvalidError("give an origin to the assignment and to each of its tasks, or to none")


def _check_module(assignment: Assignment, shape: Shape) -> None:
    if (build := assignment.module) is None:
        return
    check_paths([build.file])
    if {platform == WASM for platform in shape.platforms or ()} != {build.wasm}:
        raise InvalidError("with a module, the shape must have the platforms of that build, and no others")
    if build.wasm and build.environment:
        raise InvalidError(f"an environment cannot be a build for {WASM}")
    if build.wasm:
        check_together(Feature.WASM, *features_of(_step_of(assignment.template, shape)))


def _check_signers(assignment: Assignment, shape: Shape) -> None:
    """They only steer it to a worker, which checks the signature itself."""
    if assignment.seal is not None and len(assignment.seal.certificates) > _LONGEST_CHAIN:
        raise TooLargeError(f"its signer's certificates may have {_LONGEST_CHAIN:,} characters")
    claimed = [text for name, text in shape.attr if name == _SIGNED_BY]
    if claimed and (assignment.seal is None or len(claimed) > 1 or not _FINGERPRINTS.fullmatch(claimed[0])):
        raise InvalidError(f"{_SIGNED_BY} is only for a job with a seal, and lists fingerprints")


def _check_tasks(assignment: Assignment) -> None:
    tasks = assignment.tasks
    if not 1 <= len(tasks) <= MAX_JOBS_PER_ASSIGNMENT:
        raise InvalidError(f"it has {len(tasks):,} tasks, and can have from 1 to {MAX_JOBS_PER_ASSIGNMENT:,}")
    if len({task.job for task in tasks}) < len(tasks):
        raise InvalidError("it has a job twice")
    names = tasks[0].params.keys()
    _check_texts(names)
    for task in tasks:
        try:
            if task.params.keys() != names:
                raise InvalidError("its parameters have other names than the first job's")
            _check_task(task, assignment.template)
        except (InvalidError, ConflictError):
            with naming(f"job {task.job}: "):
                raise


def _check_task(task: Task, template: Template) -> None:
    """As for any job, the worker refuses a value that cannot be used."""
    for number in (task.job, task.attempt, *(task.origin or ())):
        _check_number(number, "its number, or its attempt's,")
    _check_number(abs(task.index), "its index")
    _check_texts(task.params.values())
    check_paths(task.inputs)
    if task.absent and template.transfer is None:
        raise InvalidError("files are said to be absent, but its step has no shared folder")
    if (checkpoint := task.checkpoint) is not None:
        if template.saving is None:
            raise InvalidError("it has a checkpoint, but its step saves none")
        if len(checkpoint.files) > MAX_CHECKPOINT_FILES:
            raise TooLargeError(f"the limit on a checkpoint is {MAX_CHECKPOINT_FILES:,} files")
        _check_number(checkpoint.attempt, "its checkpoint's attempt")
        check_paths(checkpoint.files)


def _check_number(number: int, what: str, limit: int = 2**62) -> None:
    if not 0 <= number < limit:
        raise InvalidError(f"{what} must be from 0 to {limit - 1}, not {number}")


def _check_texts(texts: Iterable[str]) -> None:
    if any("\0" in text for text in texts):
        raise InvalidError("a parameter contains a NUL character, which no program can be given")


def _within_bounds(step: Step) -> Step:
    """Those that are in its types."""
    try:
        return msgspec.json.decode(msgspec.json.encode(step), type=Step)
    except msgspec.ValidationError as error:
        raise InvalidError(f"its template is wrong: {error}") from None
