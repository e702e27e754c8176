"""A node's PRE or POST script as a step: a job that gets the whole shared folder."""

import posixpath
import re

from idlegrid_condor.dags.facts import Facts, Which, script_macros
from idlegrid_model.errors import InvalidError
from idlegrid_model.holds import BY_POLICY
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.nodes import Node, Script
from idlegrid_model.spec import Step
from idlegrid_model.transfers import Transfer, is_outside, locate, typed_path

_IN_FOLDER = ("/bin/sh", "-c", 'cd "$0" && exec "$@"')
_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/", "/opt/", "/cvmfs/", "/snap/", "/nix/")
_ON_WINDOWS = re.compile(r"/[A-Za-z]:(/|$)")
_ABSOLUTE_ARGUMENT = re.compile(r"([^/=]*=)?(/.*)", re.DOTALL)


def script_step(node: Node, which: Which, root: str, facts: Facts) -> Step:
    script = node.pre if which == "pre" else node.post
    assert script is not None
    check_script_folder(node, root)
    folder, macros = locate(root, node.dir), script_macros(node, which, facts)
    typed, *arguments = (macros.get(word.upper(), word) for word in script.run)
    program = _program(typed, folder, root)
    command = typed if program is None else _command(locate(root, program), folder)
    run = [command, *(_relative(argument, folder, root) for argument in arguments)]
    texts = _Texts()
    log = script.log and texts.literal(script.log)
    transfer = Transfer(
        whole=True,
        initialdir=texts.literal(folder),
        program=program and texts.literal(program),
        stdout=None if script.log_streams == "stderr" else log,
        stderr=None if script.log_streams == "stdout" else log,
    )
    return Step(
        run=[texts.literal(word) for word in ([*_IN_FOLDER, f"./{folder}", *run] if folder else run)],
        env={name: texts.literal(value) for name, value in node.env.items()},
        values=texts.values,
        transfer=transfer,
        policy=_deferral(script),
        priority=facts.priority,
    )


def check_script_folder(node: Node, root: str) -> None:
    if (node.pre or node.post) is None or node.done or not (folder := locate(root, node.dir)):
        return
    if is_outside(folder):
        raise InvalidError(
            f"SCRIPT is not supported for a node whose DIR, {node.dir!r}, is outside the current folder: a script"
            " gets only what is in that; submit from a folder that holds them both"
        )
    if _ON_WINDOWS.match(root):
        raise InvalidError("on Windows, SCRIPT is not supported for a node that has a DIR; change folder in the script")


class _Texts:
    """Makes a text that has braces the value of a placeholder, since nothing is replaced within a value."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def literal(self, text: str) -> str:
        if "{" not in text:
            return text
        name = f"text{len(self.values)}"
        self.values[name] = text
        return f"{{{name}}}"


def _program(typed: str, folder: str, root: str) -> str | None:
    """From the root. None for one that the worker is expected to have."""
    path = locate(root, folder, typed)
    if not is_outside(path):
        return path
    absolute = typed_path(path)
    return None if typed.startswith("/") and absolute.startswith(_SYSTEM_FOLDERS) else absolute


def _command(path: str, folder: str) -> str:
    """A program from outside arrives at the top of the job's folder."""
    return "./" + _from(folder, posixpath.basename(path) if is_outside(path) else path)


def _relative(argument: str, folder: str, root: str) -> str:
    """The submitter's folder is elsewhere on a worker."""
    found = _ABSOLUTE_ARGUMENT.fullmatch(argument)
    if found is None or is_outside(path := locate(root, found[2])):
        return argument
    relative = _from(folder, path)
    return (found[1] or "") + "./" * relative.startswith("-") + relative + "/" * argument.endswith("/")


def _from(folder: str, path: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{folder}")


def _deferral(script: Script) -> JobPolicy | None:
    if (status := script.defer_status) is None:
        return None
    seconds = script.defer_seconds
    return JobPolicy(
        on_exit_hold=f"ExitCode =?= {status}",
        on_exit_hold_reason=f'"the script exited with {status}, so DEFER runs it again after {seconds}s"',
        periodic_release=f"HoldReasonCode =?= {BY_POLICY.code} && time() - EnteredCurrentStatus >= {seconds}",
    )
