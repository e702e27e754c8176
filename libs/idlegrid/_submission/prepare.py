"""The one path from keys to a checked workflow, with the local files that it needs."""

import logging
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from idlegrid._submission.keys import STEP_KEYS, WORKFLOW_KEYS, Keys, read_keys
from idlegrid._submission.local_files import Hashed, LocalFolder
from idlegrid._submission.origins import Origin
from idlegrid._submission.patterns import output_globs
from idlegrid._submission.steps import StepDraft
from idlegrid._transfers import Content
from idlegrid_model.checks import check_overrides, check_workflow, step_order, suggestion, warnings_for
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
    return _prepare(name, {MAIN_STEP: step}, Path(), origin, progress)


def prepare_workflow(
    workflow: str | os.PathLike[str] | Mapping[str, object],
    options: Mapping[str, object],
    options_origin: Origin = _PYTHON,
    *,
    progress: bool = False,
) -> Submission:
    """The `options` name and priority replace the workflow's own, and `after` adds to it."""
    chosen = read_keys(options, WORKFLOW_KEYS, options_origin)
    if isinstance(workflow, str | os.PathLike):
        from idlegrid._submission.workflow_file import WorkflowFile

        path = Path(workflow)
        origin: Origin = (file := WorkflowFile(path))
        top = {"name": path.stem[:_DEFAULT_NAME_LENGTH].encode(errors="replace").decode()}
        top |= read_keys(file.content(), WORKFLOW_KEYS, origin)
        base = path.parent
    else:
        origin, top, base = _PYTHON, read_keys(workflow, WORKFLOW_KEYS, _PYTHON), Path()
    return _prepare(chosen.get("name", top.get("name", "")), _read_steps(top, chosen, origin), base, origin, progress)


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


def _read_steps(top: Keys, chosen: Keys, origin: Origin) -> dict[str, Keys]:
    steps = {name: read_keys(keys, STEP_KEYS, origin, ("steps", name)) for name, keys in top.get("steps", {}).items()}
    for keys in steps.values():
        keys["priority"] = chosen.get("priority", keys.get("priority", top.get("priority", 0)))
        keys["after"] = list(dict.fromkeys(each for source in (keys, top, chosen) for each in source.get("after", ())))
    return steps


def _prepare(name: str, steps: dict[str, Keys], base: Path, origin: Origin, progress: bool) -> Submission:
    drafts = {step: StepDraft(step, keys, LocalFolder(base), origin) for step, keys in steps.items()}
    for step, draft in drafts.items():
        for need in draft.step.needs:
            if need not in drafts:
                raise origin.error(("steps", step, "needs"), f"{need!r} is not a step{suggestion(need, drafts)}")
    workflow = Workflow(name=name, platform=this_platform(), steps={step: each.step for step, each in drafts.items()})
    with origin.at("steps"):
        order = step_order(workflow.steps)
    outputs: dict[str, list[str]] = {}
    for step in order:
        draft = drafts[step]
        draft.read_sweep([glob for need in draft.step.needs for glob in outputs[need]])
        outputs[step] = output_globs(step, draft.step)
    # Mistakes are worth finding before a sweep is expanded or gigabytes are hashed.
    _check(workflow, origin)
    for draft in drafts.values():
        draft.find_inputs()
        for warning in draft.warnings():
            log.warning("%s", warning)
    hashed = Hashed((source for draft in drafts.values() for source in draft.sources()), progress=progress)
    workflow.steps = {step: draft.finish(hashed) for step, draft in drafts.items()}
    if hashed.contents:
        _check(workflow, origin)
    for warning in warnings_for(workflow):
        log.warning("%s", warning)
    return Submission(workflow, _encode(workflow), hashed.contents)


def _check(workflow: Workflow, origin: Origin) -> None:
    try:
        check_workflow(workflow)
    except InvalidError as error:
        # The message names its step, but only the origin knows that step's line.
        blamed = [name for name in workflow.steps if str(error).startswith(f"step {name!r}: ")]
        raise type(error)(": ".join([*origin.line(("steps", *blamed)), str(error)])) from None


def _encode(workflow: Workflow) -> bytes:
    body = msgspec.json.encode(workflow)
    if len(body) > MAX_REQUEST_BYTES:
        raise TooLargeError(
            f"describing this application takes {format_size(len(body))}, and the limit on request size is"
            f" {format_size(MAX_REQUEST_BYTES)}; split the sweep, or pack its many files into an archive"
        )
    return body
