"""The steps of an installation. The same list is shown by --dry-run, or carried out."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from idlegrid_model.errors import GridError
from idlegrid_worker.folder import MARKER, is_in_use
from idlegrid_worker.removal import remove

Fault = TypeVar("Fault")

_PAUSE = 0.5
_HELD_FOR = 5.0
"""A process that is ending, or an input reporter, may keep a file from being removed for a moment."""


class MakeFolder(NamedTuple):
    path: str
    mode: int


class Write(NamedTuple):
    path: str
    text: str
    mode: int = 0o644
    secret: bool = False


class Copy(NamedTuple):
    source: str
    path: str
    mode: int = 0o644


class Remove(NamedTuple):
    path: str


class AwaitStop(NamedTuple):
    """A service manager may return before its worker has stopped, or fail to stop it."""

    path: str
    patience: float


class Run(NamedTuple):
    command: list[str]
    may_fail: bool = False
    warning: str | None = None
    """What to say if it does."""

    patience: float = 0.0
    """For how many seconds it is tried again."""


Step = MakeFolder | Write | Copy | Remove | AwaitStop | Run

_ACTIONS = {MakeFolder: "make", Write: "write", Copy: "copy", Remove: "remove", AwaitStop: "wait", Run: "run"}


def describe(step: Step, system: str) -> str:
    mode = f" (mode {step.mode:04o})" if isinstance(step, MakeFolder | Write | Copy) and system != "windows" else ""
    match step:
        case MakeFolder():
            return f"make {step.path}{mode}"
        case Write():
            lines = (f"    {line}".rstrip() for line in _shown_text(step).splitlines())
            return "\n".join([f"write {step.path}{mode}", *lines])
        case Copy():
            return f"copy {step.source} to {step.path}{mode}"
        case Remove():
            return f"remove {step.path}"
        case AwaitStop():
            return f"wait until no worker uses {step.path}"
        case Run():
            return f"run {(subprocess.list2cmdline if system == 'windows' else shlex.join)(step.command)}"


def as_data(step: Step) -> dict[str, object]:
    data = {name: getattr(step, name) for name in ("source", "path", "mode", "command") if hasattr(step, name)}
    return {"action": _ACTIONS[type(step)], **data, **({"text": _shown_text(step)} if isinstance(step, Write) else {})}


def perform(step: Step, root: str) -> str | None:
    """`root` goes before every path. Returns a warning, if there is one. Raises GridError."""
    if isinstance(step, Run):
        return _run(step)
    try:
        match step:
            case MakeFolder():
                _make_folder(root + step.path, step.mode)
            case Write():
                _write(root + step.path, os.fsencode(step.text), step.mode)
            case Copy():
                _write(root + step.path, Path(step.source).read_bytes(), step.mode)
            case Remove():
                _remove(root + step.path)
            case AwaitStop() if _lasting(lambda: is_in_use(root + step.path), step.patience):
                raise GridError(f"a worker is still running in {step.path}; stop it")
    except OSError as error:
        verb = "use" if isinstance(step, Copy | AwaitStop) else _ACTIONS[type(step)]
        raise GridError(f"cannot {verb} {step.path}: {error.strerror}") from None
    return None


def _shown_text(step: Write) -> str:
    return "(hidden)" if step.secret else step.text


def _remove(path: str) -> None:
    """A worker's folder stays marked as one until the rest is gone. It may be a disk of its own, which stays."""
    names = os.listdir(path) if os.path.isdir(path) and not os.path.islink(path) else []
    inside = [f"{path}/{name}" for name in sorted(names, key=lambda name: name == MARKER) if name != "lost+found"]
    for each in inside if os.path.ismount(path) else [*inside, path]:
        if error := _lasting(partial(_removal_fault, each), _HELD_FOR):
            raise error


def _removal_fault(path: str) -> OSError | None:
    try:
        remove(path)
    except OSError as error:
        return error
    return None


def _lasting(find_fault: Callable[[], Fault], patience: float) -> Fault:
    """Looks again for as long as there is a fault, and time."""
    deadline = time.monotonic() + patience
    while (fault := find_fault()) and time.monotonic() < deadline:
        time.sleep(_PAUSE)
    return fault


def _make_parents(path: str) -> None:
    """Open to all whatever the umask, or the worker's account could not reach what is in them."""
    if not os.path.isdir(parent := os.path.dirname(path)) and parent != path:
        _make_folder(parent, 0o755)


def _make_folder(path: str, mode: int) -> None:
    _make_parents(path)
    with contextlib.suppress(FileExistsError):
        os.mkdir(path)
    if sys.platform != "win32":
        # The worker's account may have put a link here, and root must not follow it.
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            os.fchmod(descriptor, mode)
        finally:
            os.close(descriptor)


def _write(path: str, content: bytes, mode: int) -> None:
    """Whole or not at all, and private until it is whole."""
    _make_parents(path)
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".", suffix=".draft")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if sys.platform != "win32":
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def _run(step: Run) -> str | None:
    fault = _lasting(partial(_fault_of, step.command), step.patience)
    if fault and not step.may_fail:
        raise GridError(fault)
    return f"{step.warning} ({fault})" if fault and step.warning else None


def _fault_of(command: list[str]) -> str | None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
    except OSError as error:
        return f"{command[0]} cannot be run: {error.strerror}"
    said = " ".join(done.stdout.split())[:500]
    return f"`{shlex.join(command)}` exited with status {done.returncode}: {said}" if done.returncode else None
