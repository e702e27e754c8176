"""The one path from keys to a checked workflow, with the local files that it needs."""

import logging
import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from idlegrid._submission.keys import STEP_KEYS, WORKFLOW_KEYS, read_keys
from idlegrid._submission.local_files import Hashed, LocalFolder
from idlegrid._submission.origins import Origin
from idlegrid._submission.workflows import Context, WorkflowDraft, read_file
from idlegrid._transfers import Content
from idlegrid_model.checks import check_overrides, check_workflow, warnings_for
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.files import merge_files
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.platforms import this_platform
from idlegrid_model.spec import MAIN_STEP, Overrides, Workflow
from idlegrid_model.units import format_size

log = logging.getLogger("idlegrid")

_PYTHON = Origin()
_DEFAULT_NAME_LENGTH = 60


class Submission(NamedTuple):
    workflow: Workflow
    body: bytes
    contents: dict[str, Content]


def prepare_command(keys: Mapping[str, object], origin: Origin = _PYTHON, *, progress: bool = False) -> Submission:
    """From one step's keys, and `name`."""
    step = read_keys(keys, {**STEP_KEYS, "name": WORKFLOW_KEYS["name"]}, origin, ("steps", MAIN_STEP))
    words = step.get("run") or step.get("shell", "").split() or [""]
    name = step.pop("name", posixpath.basename(words[0])[:_DEFAULT_NAME_LENGTH])
    return _prepare(name, WorkflowDraft({MAIN_STEP: step}, Context(origin, Path())), progress)


def prepare_workflow(
    workflow: str | os.PathLike[str] | Mapping[str, object],
    options: Mapping[str, object],
    options_origin: Origin = _PYTHON,
    *,
    progress: bool = False,
) -> Submission:
    """The `options` name, priority and cache replace the workflow's own, and `after` adds to it."""
    chosen = read_keys(options, WORKFLOW_KEYS, options_origin)
    context = Context(_PYTHON, Path(), chosen=chosen)
    if isinstance(workflow, str | os.PathLike):
        top, context = read_file(Path(workflow), context)
        top.setdefault("name", Path(workflow).stem[:_DEFAULT_NAME_LENGTH].encode(errors="replace").decode())
    else:
        top = read_keys(workflow, WORKFLOW_KEYS, _PYTHON)
    return _prepare((top | chosen).get("name", ""), WorkflowDraft.of(top, context), progress)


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


def _prepare(name: str, draft: WorkflowDraft, progress: bool) -> Submission:
    draft.read_sweeps()
    workflow = Workflow(name=name, platform=this_platform(), steps=draft.steps())
    # Mistakes are worth finding before a sweep is expanded or gigabytes are hashed.
    _check(workflow, draft)
    for step in draft.commands():
        step.find_inputs()
        for warning in step.warnings():
            log.warning("%s", warning)
    hashed = Hashed((source for step in draft.every_step for source in step.sources()), progress=progress)
    workflow.steps = draft.steps(hashed)
    if hashed.contents:
        _check(workflow, draft)
    for warning in warnings_for(workflow):
        log.warning("%s", warning)
    return Submission(workflow, _encode(workflow), hashed.contents)


def _check(workflow: Workflow, draft: WorkflowDraft) -> None:
    try:
        check_workflow(workflow)
    except InvalidError as error:
        # The message names its step, but only the draft knows that step's line.
        blamed = re.match(r"step '([\w.]+)': (.*)", str(error))
        line = draft.line_of(blamed[1], blamed[2]) if blamed else draft.origin.line(("steps", MAIN_STEP))
        raise type(error)(": ".join([*line, str(error)])) from None


def _encode(workflow: Workflow) -> bytes:
    body = msgspec.json.encode(workflow)
    if len(body) > MAX_REQUEST_BYTES:
        raise TooLargeError(
            f"describing this application takes {format_size(len(body))}, and the limit on request size is"
            f" {format_size(MAX_REQUEST_BYTES)}; split the sweep, or pack its many files into an archive"
        )
    return body
