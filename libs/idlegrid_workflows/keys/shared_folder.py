"""The keys of what HTCondor's files become: a step's `transfer`, `policy` and `node`."""

from functools import partial
from typing import Any

from idlegrid_model.errors import InvalidError
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.nodes import Node, Script
from idlegrid_model.readers import Readers, expression, integer, pairs, show, switch, text, texts
from idlegrid_workflows.keys import local
from idlegrid_workflows.keys.local import Section

_MAX_NODE_NAME_LENGTH = 1000


def _folder_path(value: object) -> str:
    """It may be empty, for the shared folder itself."""
    return local.one_path(value) if text(value) else ""


def _remaps(value: object) -> dict[str, str]:
    return {local.one_path(name): local.one_path(path) for name, path in pairs(value, "OUTPUT=PATH").items()}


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


TRANSFER_KEYS: Readers = {
    **dict.fromkeys(("inputs", "outputs"), local.paths),
    **dict.fromkeys(("program", "stdin", "stdout", "stderr", "log"), local.one_path),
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
    "run": local.command,
    **{key: partial(integer, key, owner=Script) for key in ("defer_status", "defer_seconds")},
    "log": local.one_path,
    "log_streams": _streams,
}
NODE_KEYS: Readers = {
    **dict.fromkeys(("submit", "dag"), local.one_path),
    **dict.fromkeys(("text", "text_origin", "category"), text),
    "name": _node_name,
    "dir": _folder_path,
    **dict.fromkeys(("vars", "appended_vars", "env"), local.env),
    "parents": texts,
    **dict.fromkeys(("pre", "post"), Section(SCRIPT_KEYS, _script)),
    **{
        key: partial(integer, key, owner=Node)
        for key in ("pre_skip", "retries", "unless_exit", "abort_on", "abort_return")
    },
    **dict.fromkeys(("noop", "done"), switch),
}
