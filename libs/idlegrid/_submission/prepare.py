"""The one path from keys to a checked workflow, with the local files that it needs."""

import logging
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import msgspec

from idlegrid._submission.keys import OPTION_KEYS, PROTECTIONS, STEP_KEYS, WORKFLOW_KEYS, read_keys
from idlegrid._submission.local_files import Hashed, LocalFolder
from idlegrid._submission.origins import Lacking, Origin
from idlegrid._submission.parameters import ArgumentFiles, blaming, read_parameters
from idlegrid._submission.workflows import Context, Shared, WorkflowDraft
from idlegrid._transfers import Content
from idlegrid_model.blueprints import Arguments, Blanks, Blueprint, bind, stand_ins
from idlegrid_model.checks import (
    check_can_be_encrypted,
    check_overrides,
    check_step_count,
    check_workflow,
    warnings_for,
)
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.files import merge_files
from idlegrid_model.keys import NOT_FOR_SHARED_FOLDERS
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.parameters import Scope
from idlegrid_model.platforms import this_platform
from idlegrid_model.signatures import NOT_FOR_HTCONDOR, check_can_be_signed
from idlegrid_model.spec import MAIN_STEP, Overrides, Workflow
from idlegrid_model.transfers import SharedFolder
from idlegrid_model.units import format_size

if TYPE_CHECKING:
    from idlegrid._receipts import Receipt
    from idlegrid._submission.condor import Kind

log = logging.getLogger("idlegrid")

_PYTHON = Origin()
_DEFAULT_NAME_LENGTH = 60


WorkflowSource = str | os.PathLike[str] | Mapping[str, object]


class Submission(NamedTuple):
    workflow: Workflow
    body: bytes
    contents: dict[str, Content]
    route: str = "/applications"
    receipt: "Receipt | None" = None
    encrypts: bool = False
    signs: bool = False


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


def prepare_command(keys: Mapping[str, object], origin: Origin = _PYTHON, *, progress: bool = False) -> Submission:
    """From one step's keys, `name`, `encrypt` and `sign`."""
    readers = {**STEP_KEYS, **PROTECTIONS, "name": WORKFLOW_KEYS["name"]}
    step = read_keys(keys, readers, origin, ("steps", MAIN_STEP))
    words = step.get("run") or step.get("shell", "").split() or [""]
    name = step.pop("name", posixpath.basename(words[0])[:_DEFAULT_NAME_LENGTH])
    shared = Shared(
        ArgumentFiles(progress=progress), encrypts=step.pop("encrypt", False), signs=step.pop("sign", False)
    )
    context = Context(shared, origin)
    return _submission(Drafted(name, WorkflowDraft({MAIN_STEP: (step, Blanks())}, context), {}), progress)


def prepare_workflow(
    workflow: WorkflowSource, options: Mapping[str, object], options_origin: Origin = _PYTHON, *, progress: bool = False
) -> Submission:
    if found := condor_kind(workflow):
        from idlegrid._submission.shared_folder import prepare_condor

        if options.get("encrypt"):
            raise InvalidError(NOT_FOR_SHARED_FOLDERS)
        if options.get("sign"):
            raise InvalidError(NOT_FOR_HTCONDOR)
        return prepare_condor(*found, options, options_origin, progress)
    return _submission(draft_workflow(workflow, options, options_origin, progress=progress), progress)


def condor_kind(workflow: WorkflowSource) -> "tuple[Path, Kind] | None":
    """If it is one of HTCondor's files."""
    if not isinstance(workflow, str | os.PathLike):
        return None
    from idlegrid._submission.condor import kind_of_file

    return (Path(workflow), kind) if (kind := kind_of_file(Path(workflow))) else None


def name_of_file(path: Path) -> str:
    return path.stem[:_DEFAULT_NAME_LENGTH].encode(errors="replace").decode()


def uses_shared_folder(workflow: Workflow) -> bool:
    return any(step.transfer is not None or step.node is not None for _, step in workflow.walk())


def draft_workflow(
    workflow: WorkflowSource,
    options: Mapping[str, object],
    options_origin: Origin = _PYTHON,
    *,
    unset: Unset = Unset.DEFAULT,
    files: ArgumentFiles | None = None,
    progress: bool = False,
) -> Drafted:
    """The `options` name, priority and cache replace the workflow's own, `after` adds to it, and `set` has arguments.

    No input is looked for yet, except for the files of parameters.
    """
    chosen = read_keys(options, OPTION_KEYS, options_origin)
    files = files or ArgumentFiles(progress=progress)
    given, blame = chosen.get("set", {}), blaming(options_origin, ("set",))
    context, content, name = Context(Shared(files), _PYTHON, chosen=chosen), cast(object, workflow), ""
    if isinstance(workflow, str | os.PathLike):
        origin, content = context.shared.read(path := Path(workflow))
        context, name = context.in_file(path, origin), name_of_file(path)
    top = read_keys(content, WORKFLOW_KEYS, context.origin)
    with context.origin.at("steps"):
        check_step_count(context.shared.count_steps(content, context.base, {}))
    parameters = read_parameters(top.get("parameters", {}), context.origin, context.base, files, given)
    arguments = {
        **({} if unset is Unset.DEFAULT else stand_ins(parameters)),
        **files.arguments(parameters, given, Path(), blame),
    }
    lacking = blaming(Lacking(context.origin, options_origin), ("set",))
    scope = Scope().declaring(
        parameters,
        dict.fromkeys(parameters) if unset is Unset.OPEN else arguments,
        lambda name: blame(name) if name in given else lacking(name),
    )
    draft = WorkflowDraft.of(top, replace(context, parameters=parameters, scope=scope))
    return Drafted((top | chosen).get("name", name), draft, arguments, top.get("description", ""))


def prepare_overrides(
    given: Mapping[str, object], origin: Origin = _PYTHON, *, progress: bool = False
) -> tuple[Overrides, dict[str, Content]]:
    keys = read_keys(given, STEP_KEYS, origin)
    with origin.at("inputs"):
        sources = [source for text in keys.pop("inputs", ()) for source in LocalFolder(Path()).find(text)]
        hashed = Hashed(sources, progress=progress)
        overrides = Overrides(inputs=merge_files(hashed.files(sources)), **keys)
    check_overrides(overrides)
    return overrides, hashed.contents


def _submission(drafted: Drafted, progress: bool) -> Submission:
    _, workflow, every = complete(drafted, progress)
    contents = {each.sha256: every[each.sha256] for each in workflow.files()}
    if not uses_shared_folder(workflow):
        shared = drafted.draft.shared
        return Submission(workflow, encode(workflow), contents, encrypts=shared.encrypts, signs=shared.signs)
    from idlegrid._submission.condor import DiskFolder
    from idlegrid._submission.shared_folder import with_shared_folder
    from idlegrid_condor.folders import Reading

    place = "".join(f"{line}: " for line in drafted.draft.origin.line(("steps",)))
    return with_shared_folder(Reading(workflow, []), contents, DiskFolder(drafted.draft.base), place, progress)


def complete(drafted: Drafted, progress: bool) -> tuple[Blueprint, Workflow, dict[str, Content]]:
    """With its local files: the blueprint, what that gives with the arguments, and where the files are."""
    draft = drafted.draft
    draft.read_sweeps()
    # Mistakes are worth finding before a sweep is expanded or gigabytes are hashed.
    checked(drafted)
    for step in draft.commands():
        step.find_inputs()
        for warning in step.warnings():
            log.warning("%s", warning)
    hashed = Hashed((source for step in draft.shared.steps for source in step.sources()), progress=progress)
    blueprint = _blueprint(drafted, hashed)
    workflow = checked(drafted, blueprint) if hashed.contents else bind(blueprint, drafted.arguments)
    for warning in warnings_for(workflow):
        log.warning("%s", warning)
    return blueprint, workflow, draft.shared.arguments.contents | hashed.contents


def _blueprint(drafted: Drafted, hashed: Hashed | None = None) -> Blueprint:
    workflow = Workflow(name=drafted.name, platform=this_platform(), steps=drafted.draft.steps(hashed))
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
        if drafted.draft.shared.encrypts:
            check_can_be_encrypted(trial)
        if drafted.draft.shared.signs:
            check_can_be_signed(trial)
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
