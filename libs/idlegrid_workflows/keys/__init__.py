"""The keys of a step and of a workflow, each with a reader that takes the value as typed or as Python has it."""

from collections.abc import Mapping
from typing import Any

from idlegrid_model.errors import InvalidError
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.nodes import Node
from idlegrid_model.readers import LEVEL_READERS, READERS, Null, Readers, show, switch, text, texts
from idlegrid_model.transfers import Transfer
from idlegrid_model.words import suggestion
from idlegrid_workflows.keys import local
from idlegrid_workflows.keys.local import Section
from idlegrid_workflows.keys.shared_folder import NODE_KEYS, POLICY_KEYS, TRANSFER_KEYS
from idlegrid_workflows.origins import KeyPath, Origin

Keys = dict[str, Any]

_KNOWN_ELSEWHERE_AS = {
    "if": "when",
    "condition": "when",
    "while": "until",
    "loop": "until",
    "repeat": "until",
    "depends": "needs",
    "depends_on": "needs",
    "dependencies": "needs",
    "with": "set",
    "parameters": "set",
    "uses": "workflow",
    "include": "workflow",
    "finally": "always",
    "max_parallel": "max_running",
    "command": "shell",
    "script": "shell",
    "jobs": "steps",
    "tasks": "steps",
    "ranks": "mpi",
    "volumes": "mount",
    "ntasks": "mpi",
}
"""Words of other workflow languages, for which the nearest spelling would mislead."""


def read_keys(given: object, readers: Readers, origin: Origin, path: KeyPath = ()) -> Keys:
    if not isinstance(given, Mapping):
        raise origin.error(path, f"expected keys with values, such as `{next(iter(readers))}: ...`, not {show(given)}")
    keys = {}
    for key, value in given.items():
        if key not in readers:
            hint = _hint(str(key).lower(), readers)
            words = [*origin.line((*path, str(key))), *origin.place(path), f"unknown key {key!r}{hint}"]
            raise InvalidError(": ".join(words))
        if value is not None and not isinstance(value, Null):
            if isinstance(reader := readers[key], Section):
                value = read_keys(value, reader.readers, origin, (*path, key))
            with origin.at(*path, key):
                keys[key] = reader(value)
    return keys


def level_in(keys: Keys) -> Keys:
    return {key: keys[key] for key in LEVEL_READERS if key in keys}


def _hint(key: str, readers: Readers) -> str:
    if (meant := _KNOWN_ELSEWHERE_AS.get(key)) in readers:
        return f"; did you mean {meant!r}?"
    if readers is WORKFLOW_KEYS and key in STEP_KEYS:
        return "; it belongs in a step"
    if readers is STEP_KEYS and key in APPLICATION_KEYS:
        return "; it belongs at the top of the workflow, and is for all of its steps"
    return suggestion(key, readers) or f"; the keys are {', '.join(readers)}"


STEP_KEYS: Readers = {
    "run": local.command,
    "shell": text,
    "inputs": local.paths,
    "unpack": local.paths,
    "mount": local.paths,
    "stdin": local.one_path,
    "env": local.env,
    "outputs": local.outputs,
    "each_file": local.paths,
    "each_job": text,
    **READERS,
    "each_line": local.each_line,
    "each_row": local.each_row,
    "image": local.image,
    "checkpoint": local.checkpoint,
    "needs": texts,
    "after": local.after,
    "workflow": local.workflow,
    "set": local.arguments,
    "values": local.constants,
    "transfer": Section(TRANSFER_KEYS, Transfer),
    "policy": Section(POLICY_KEYS, JobPolicy),
    "node": Section(NODE_KEYS, Node),
}
APPLICATION_KEYS: Readers = {"encrypt": switch, "sign": switch, **LEVEL_READERS}
WORKFLOW_KEYS: Readers = {
    "steps": local.steps,
    "name": local.application_name,
    "description": text,
    "parameters": local.parameters,
    "categories": local.categories,
    **APPLICATION_KEYS,
    **{key: STEP_KEYS[key] for key in ("priority", "after", "cache", "reservation")},
}
OPTION_KEYS: Readers = {
    "name": local.application_name,
    **APPLICATION_KEYS,
    **{key: STEP_KEYS[key] for key in ("priority", "after", "cache", "reservation", "set")},
}
"""What can be chosen for a workflow when it is submitted."""

PARAMETER_KEYS: Readers = {
    "type": local.parameter_type,
    "default": local.argument,
    "description": text,
    "choices": local.argument,
    "min": local.bound,
    "max": local.bound,
}
