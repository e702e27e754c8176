"""The steps of an installation. The same list is shown by --dry-run, or carried out."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from idlegrid_model.errors import GridError
from idlegrid_worker.removal import remove

_PAUSE = 1.0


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


class Run(NamedTuple):
    command: list[str]
    may_fail: bool = False
    warning: str | None = None
    """What to say if it does."""

    patience: float = 0.0
    """For how many seconds it is tried again."""


Step = MakeFolder | Write | Copy | Remove | Run


def describe(step: Step, system: str) -> str:
    mode = "" if system == "windows" or isinstance(step, Run | Remove) else f" (mode {step.mode:04o})"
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
        case Run():
            return f"run {(subprocess.list2cmdline if system == 'windows' else shlex.join)(step.command)}"


def as_data(step: Step) -> dict[str, object]:
    data = {name: getattr(step, name) for name in ("source", "path", "mode", "command") if hasattr(step, name)}
    action = {MakeFolder: "make", Write: "write", Copy: "copy", Remove: "remove", Run: "run"}[type(step)]
    return {"action": action, **data, **({"text": _shown_text(step)} if isinstance(step, Write) else {})}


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
    except OSError as error:
        verb = "remove" if isinstance(step, Remove) else "write"
        raise GridError(f"cannot {verb} {step.path}: {error.strerror}") from None
    return None


def _shown_text(step: Write) -> str:
    return "(hidden)" if step.secret else step.text


def _remove(path: str) -> None:
    """A worker may have been given a disk of its own."""
    is_place = os.path.ismount(path)
    for each in [f"{path}/{name}" for name in os.listdir(path) if name != "lost+found"] if is_place else [path]:
        remove(each)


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
    deadline = time.monotonic() + step.patience
    while (fault := _fault_of(step.command)) and time.monotonic() < deadline:
        time.sleep(_PAUSE)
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
