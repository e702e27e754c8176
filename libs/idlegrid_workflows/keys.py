"""The keys of a step and of a workflow, each with a reader that takes the value as typed or as Python has it."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import PureWindowsPath
from typing import Any

from idlegrid_model.checkpoints import AUTO
from idlegrid_model.checks import check_checkpoint_path
from idlegrid_model.errors import InvalidError, naming
from idlegrid_model.ids import parse_application_id
from idlegrid_model.images import check_image_text
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.nodes import Node, Script
from idlegrid_model.parameters import ParameterType, number_in
from idlegrid_model.paths import clean_path
from idlegrid_model.readers import (
    LEVEL_READERS,
    READERS,
    Null,
    Readers,
    expression,
    integer,
    is_list,
    items,
    pairs,
    rows,
    show,
    switch,
    text,
    texts,
)
from idlegrid_model.spec import Table
from idlegrid_model.transfers import Transfer
from idlegrid_model.words import suggestion
from idlegrid_workflows.origins import KeyPath, Origin

Keys = dict[str, Any]

_MAX_NAME_LENGTH = 200
_MAX_NODE_NAME_LENGTH = 1000
_MEANT_AS_A_SWITCH = (AUTO, "true", "false", "yes", "no", "on", "off")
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

_ON_WINDOWS = sys.platform == "win32"


@dataclass(frozen=True)
class Section:
    """The reader of a key that has keys of its own."""

    readers: Readers
    make: Callable[..., object]

    def __call__(self, keys: Any) -> object:
        return self.make(**keys)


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


def _with_slashes(path: str) -> str:
    """Elsewhere a backslash is part of a name."""
    return path.replace("\\", "/") if _ON_WINDOWS else path


def _path(value: object) -> str:
    path = _with_slashes(text(value))
    if not path or "\0" in path:
        raise InvalidError(f"{path!r} is not a path")
    return path


def _paths(value: object) -> list[str]:
    return [_path(item) for item in items(value)]


def _outputs(value: object) -> list[str]:
    return [clean_path(_with_slashes(pattern)) for pattern in texts(value)]


def _command(value: object) -> list[str]:
    if isinstance(value, str) and len(value.split()) > 1:
        raise InvalidError("give the command as a list of its arguments, or use shell for a line of bash")
    words = texts(value)
    if words and not PureWindowsPath(words[0]).anchor:
        words[0] = _with_slashes(words[0])
    return words


def _image(value: object) -> str:
    return check_image_text(_with_slashes(text(value)))


def _checkpoint(value: object) -> list[str]:
    paths = list(dict.fromkeys(_paths(value)))
    # Taken for a file that the program never writes, such a word would lose its work without a sign.
    if word := next((path for path in paths if path != AUTO and path.lower() in _MEANT_AS_A_SWITCH), None):
        raise InvalidError(
            f"expected the path in which the program saves its state, or 'auto', not {word!r};"
            f" write a file so named as ./{word}"
        )
    return list(map(check_checkpoint_path, paths))


def _env(value: object) -> dict[str, str]:
    return {name: text(item) for name, item in pairs(value, "NAME=VALUE").items()}


def _each_line(value: object) -> str | list[str]:
    return texts(value) if is_list(value) else _path(value)


def _each_row(value: object) -> str | Table:
    return rows(value) if is_list(value) else _path(value)


def _after(value: object) -> list[str]:
    return [str(parse_application_id(text(getattr(item, "id", item)))) for item in items(value)]


def _workflow(value: object) -> object:
    return value if isinstance(value, Mapping) else _path(value)


def _name(value: object) -> str:
    if len(text(value)) > _MAX_NAME_LENGTH:
        raise InvalidError(f"a name may have at most {_MAX_NAME_LENGTH} characters")
    return text(value)


def _steps(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise InvalidError(f"expected each step under its name, as in `split: {{shell: ...}}`, not {show(value)}")
    return {text(name): step for name, step in value.items()}


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else text(value)


def _argument(value: object) -> list[str]:
    """Only a parameter for files can have none, or several."""
    return [_as_typed(item) for item in items(value)]


def _set(value: object) -> dict[str, list[str]]:
    if isinstance(value, Mapping):
        return {text(name): _argument(item) for name, item in value.items() if item is not None}
    arguments: dict[str, list[str]] = {}
    for entry in texts(value):
        for name, item in pairs(entry, "NAME=VALUE").items():
            arguments.setdefault(name, []).append(text(item))
    return arguments


def _parameters(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise InvalidError(f"expected each parameter under its name, as in `seed: 42`, not {show(value)}")
    return {text(name): parameter for name, parameter in value.items()}


def _type(value: object) -> ParameterType:
    if (word := text(value).strip().lower()) not in tuple(ParameterType):
        hint = suggestion(word, map(str, ParameterType)) or f"; they are {', '.join(ParameterType)}"
        raise InvalidError(f"{word[:60]!r} is not a type{hint}")
    return ParameterType(word)


def _bound(value: object) -> float:
    if (number := number_in(text(value))) is None:
        raise InvalidError(f"{show(value)} is not a number")
    return number


def _folder_path(value: object) -> str:
    """It may be empty, for the shared folder itself."""
    return _path(value) if text(value) else ""


def _remaps(value: object) -> dict[str, str]:
    return {_path(name): _path(path) for name, path in pairs(value, "OUTPUT=PATH").items()}


def _values(value: object) -> dict[str, str]:
    values = _env(value)
    if "index" in values:
        raise InvalidError("{index} is each job's own; give yours another name")
    return values


def _node_name(value: object) -> str:
    if len(text(value)) > _MAX_NODE_NAME_LENGTH:
        raise InvalidError(f"a node's name may have at most {_MAX_NODE_NAME_LENGTH:,} characters")
    return text(value)


def _streams(value: object) -> str:
    if (word := text(value).strip().lower()) not in ("all", "stdout", "stderr"):
        raise InvalidError(f"expected all, stdout or stderr, not {show(value)}")
    return word


def _script(**keys: Any) -> Script:
    if not keys.get("run"):
        raise InvalidError("there is nothing to run: give the program and its arguments as run")
    return Script(**keys)


def _categories(value: object) -> dict[str, int]:
    limits = {}
    for name, limit in pairs(value, "CATEGORY=NUMBER").items():
        with naming(f"{name}: "):
            limits[name] = integer("max_running", limit)
    return limits


TRANSFER_KEYS: Readers = {
    **dict.fromkeys(("inputs", "outputs"), _paths),
    **dict.fromkeys(("program", "stdin", "stdout", "stderr", "log"), _path),
    "initialdir": _folder_path,
    "remaps": _remaps,
    **dict.fromkeys(("keep_paths", "whole"), switch),
}
POLICY_KEYS: Readers = {
    **dict.fromkeys(JobPolicy.__struct_fields__, expression),
    "success_exit_code": partial(integer, "success_exit_code", owner=JobPolicy),
    "hold": switch,
}
SCRIPT_KEYS: Readers = {
    "run": _command,
    **{key: partial(integer, key, owner=Script) for key in ("defer_status", "defer_seconds")},
    "log": _path,
    "log_streams": _streams,
}
NODE_KEYS: Readers = {
    **dict.fromkeys(("submit", "dag"), _path),
    **dict.fromkeys(("text", "text_origin", "category"), text),
    "name": _node_name,
    "dir": _folder_path,
    **dict.fromkeys(("vars", "appended_vars", "env"), _env),
    "parents": texts,
    **dict.fromkeys(("pre", "post"), Section(SCRIPT_KEYS, _script)),
    **{
        key: partial(integer, key, owner=Node)
        for key in ("pre_skip", "retries", "unless_exit", "abort_on", "abort_return")
    },
    **dict.fromkeys(("noop", "done"), switch),
}
STEP_KEYS: Readers = {
    "run": _command,
    "shell": text,
    "inputs": _paths,
    "unpack": _paths,
    "mount": _paths,
    "stdin": _path,
    "env": _env,
    "outputs": _outputs,
    "each_file": _paths,
    "each_job": text,
    **READERS,
    "each_line": _each_line,
    "each_row": _each_row,
    "image": _image,
    "checkpoint": _checkpoint,
    "needs": texts,
    "after": _after,
    "workflow": _workflow,
    "set": _set,
    "values": _values,
    "transfer": Section(TRANSFER_KEYS, Transfer),
    "policy": Section(POLICY_KEYS, JobPolicy),
    "node": Section(NODE_KEYS, Node),
}
APPLICATION_KEYS: Readers = {"encrypt": switch, "sign": switch, **LEVEL_READERS}
WORKFLOW_KEYS: Readers = {
    "steps": _steps,
    "name": _name,
    "description": text,
    "parameters": _parameters,
    "categories": _categories,
    **APPLICATION_KEYS,
    **{key: STEP_KEYS[key] for key in ("priority", "after", "cache", "reservation")},
}
OPTION_KEYS: Readers = {
    "name": _name,
    **APPLICATION_KEYS,
    **{key: STEP_KEYS[key] for key in ("priority", "after", "cache", "reservation", "set")},
}
"""What can be chosen for a workflow when it is submitted."""

PARAMETER_KEYS: Readers = {
    "type": _type,
    "default": _argument,
    "description": text,
    "choices": _argument,
    "min": _bound,
    "max": _bound,
}
