"""The one path from keys to a checked workflow, with the files that it needs."""

import logging
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from pathlib import PurePath
from typing import NamedTuple, cast

import msgspec

from idlegrid_model.blueprints import Arguments, Blanks, Blueprint, bind, stand_ins
from idlegrid_model.checks import check_can_be, check_step_count, check_workflow, warnings_for
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.parameters import Argument, Parameter, Scope
from idlegrid_model.spec import MAIN_STEP, Workflow
from idlegrid_model.transfers import SharedFolder
from idlegrid_model.units import format_size
from idlegrid_workflows.disks import Disk, Hashed, Source
from idlegrid_workflows.folders import CURRENT, Folder
from idlegrid_workflows.keys import APPLICATION_KEYS, OPTION_KEYS, STEP_KEYS, WORKFLOW_KEYS, level_in, read_keys
from idlegrid_workflows.origins import Lacking, Origin
from idlegrid_workflows.parameters import ArgumentFiles, blaming, read_parameters
from idlegrid_workflows.workflows import Context, Shared, WorkflowDraft

log = logging.getLogger("idlegrid")

_DEFAULT_NAME_LENGTH = 60


class Unset(Enum):
    """What becomes of the parameters that are not set."""

    DEFAULT = auto()
    """One without a default is refused."""

    DEFAULT_OR_OPEN = auto()
    OPEN = auto()


class Drafted(NamedTuple):
    name: str
    draft: WorkflowDraft
    arguments: Arguments
    description: str = ""


def declared(path: PurePath, disk: Disk) -> tuple[str, dict[str, Parameter]]:
    """A file's description and parameters, before there are arguments. Missing default files make one required."""
    files = _WithoutMissing(disk)
    origin, content = Shared(files).read(path)
    top = read_keys(content, WORKFLOW_KEYS, origin)
    return top.get("description", ""), read_parameters(top.get("parameters", {}), origin, path.parent, files, {})


class _WithoutMissing(ArgumentFiles):
    def argument(self, parameter: Parameter, typed: list[str], base: PurePath) -> Argument | None:
        is_missing = parameter.takes_files and not all(map(Folder(self.disk, base).matches, typed))
        return None if is_missing else super().argument(parameter, typed, base)


def draft_command(keys: Mapping[str, object], origin: Origin, disk: Disk) -> Drafted:
    """From one step's keys, `name`, and those that are for a whole application."""
    readers = {**STEP_KEYS, **APPLICATION_KEYS, "name": WORKFLOW_KEYS["name"]}
    step = read_keys(keys, readers, origin, ("steps", MAIN_STEP))
    words = step.get("run") or step.get("shell", "").split() or [""]
    name = step.pop("name", posixpath.basename(words[0])[:_DEFAULT_NAME_LENGTH])
    shared = Shared(ArgumentFiles(disk), encrypts=step.pop("encrypt", False), signs=step.pop("sign", False))
    shared.level = {key: step.pop(key) for key in level_in(step)}
    context = Context(shared, origin)
    return Drafted(name, WorkflowDraft({MAIN_STEP: (step, Blanks())}, context), {})


def name_of_file(path: PurePath) -> str:
    return path.stem[:_DEFAULT_NAME_LENGTH].encode(errors="replace").decode()


def uses_shared_folder(workflow: Workflow) -> bool:
    return any(step.transfer is not None or step.node is not None for _, step in workflow.walk())


def draft_workflow(
    workflow: PurePath | Mapping[str, object],
    options: Mapping[str, object],
    options_origin: Origin,
    files: ArgumentFiles,
    unset: Unset = Unset.DEFAULT,
) -> Drafted:
    """The `options` replace the workflow's own keys, except that `after` adds to it. `set` has arguments.

    No input is looked for yet, except for the files of parameters.
    """
    chosen = read_keys(options, OPTION_KEYS, options_origin)
    given, blame = chosen.get("set", {}), blaming(options_origin, ("set",))
    context, content, name = Context(Shared(files), Origin(), chosen=chosen), cast(object, workflow), ""
    if isinstance(workflow, PurePath):
        origin, content = context.shared.read(workflow)
        context, name = context.in_file(workflow, origin), name_of_file(workflow)
    top = read_keys(content, WORKFLOW_KEYS, context.origin)
    with context.origin.at("steps"):
        check_step_count(context.shared.count_steps(content, context.base, {}))
    parameters = read_parameters(top.get("parameters", {}), context.origin, context.base, files, given)
    arguments = {
        **({} if unset is Unset.DEFAULT else stand_ins(parameters)),
        **files.arguments(parameters, given, CURRENT, blame),
    }
    lacking = blaming(Lacking(context.origin, options_origin), ("set",))
    scope = Scope().declaring(
        parameters,
        dict.fromkeys(parameters) if unset is Unset.OPEN else arguments,
        lambda name: blame(name) if name in given else lacking(name),
    )
    draft = WorkflowDraft.of(top, replace(context, parameters=parameters, scope=scope))
    return Drafted((top | chosen).get("name", name), draft, arguments, top.get("description", ""))


def complete(drafted: Drafted, platform: str | None) -> tuple[Blueprint, Workflow, dict[str, Source]]:
    """With its files: the blueprint, what that gives with the arguments, and where the file of each hash is."""
    draft = drafted.draft
    draft.read_sweeps()
    # Mistakes are worth finding before a sweep is expanded or gigabytes are hashed.
    checked(drafted)
    for step in draft.commands():
        step.inputs.find()
        for warning in step.warnings():
            log.warning("%s", warning)
    hashed = Hashed((source for step in draft.shared.steps for source in step.inputs.sources()), draft.shared.disk)
    blueprint = _blueprint(drafted, hashed, platform)
    workflow = checked(drafted, blueprint) if hashed.sources else bind(blueprint, drafted.arguments)
    for warning in warnings_for(workflow):
        log.warning("%s", warning)
    return blueprint, workflow, draft.shared.arguments.sources | hashed.sources


def _blueprint(drafted: Drafted, hashed: Hashed | None = None, platform: str | None = None) -> Blueprint:
    steps, level = drafted.draft.steps(hashed), drafted.draft.shared.level
    workflow = Workflow(name=drafted.name, platform=platform, steps=steps, **level)
    workflow.categories = drafted.draft.categories
    return Blueprint(workflow, drafted.draft.form())


def checked(drafted: Drafted, blueprint: Blueprint | None = None) -> Workflow:
    """With its arguments; and unless a blueprint is given, without its inputs."""
    blueprint = blueprint or _blueprint(drafted)
    with with_lines(drafted.draft):
        workflow = bind(blueprint, drafted.arguments)
        # Its own folder is filled only once all else is known to be right.
        empty = SharedFolder(root="/") if uses_shared_folder(workflow) else None
        check_workflow(trial := msgspec.structs.replace(workflow, folder=empty))
        for feature in drafted.draft.shared.protections:
            check_can_be(feature, trial)
    return workflow


@contextmanager
def with_lines(draft: WorkflowDraft) -> Iterator[None]:
    """For the model's checks."""
    try:
        yield
    except InvalidError as error:
        # The message names its step, but only the draft knows that step's line.
        blamed = re.match(r"step '([\w.]+)': (.*)", str(error))
        line = draft.line_of(blamed[1], blamed[2]) if blamed else draft.line_of(MAIN_STEP, str(error))
        raise type(error)(": ".join([*line, str(error)])) from None


def encode(request: object) -> bytes:
    body = msgspec.json.encode(request)
    if len(body) > MAX_REQUEST_BYTES:
        raise TooLargeError(
            f"describing this application takes {format_size(len(body))}, and the limit on request size is"
            f" {format_size(MAX_REQUEST_BYTES)}; split the sweep, or pack its many files into an archive"
        )
    return body
