"""Linux's sandbox: runners under bubblewrap. What they do inside it is in `runner.sandbox`."""

import contextlib
import marshal
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_worker.isolation.bare import NO_ISOLATION, BareLauncher
from idlegrid_worker.isolation.base import Isolation, Kind, runner_command, trial_request
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.messages import HEADER_BYTES, Reply, Request, pack
from idlegrid_worker.runner.sandbox import GATE

assert sys.platform == "linux"

_ENTRY = "idlegrid_worker.runner.sandbox.entry"
_TRIAL = ("/bin/sh", "-c", f"echo > file && test ! -x {GATE}")
_TRIAL_PATIENCE = 60.0

# A runner keeps the files of /etc that it started with, though resolv.conf and ld.so.cache get replaced.
_RUNNER_LIFETIME = 60.0

Command = Callable[[str, Kind], list[str]]


class SandboxLauncher(BareLauncher):
    def __init__(self, sandboxed: Command, environment: Mapping[str, str]) -> None:
        super().__init__(environment)
        self._sandboxed = sandboxed

    def command(self, scratch: str, kind: Kind) -> list[str]:
        """A container engine needs the machine, and is a sandbox itself."""
        return super().command(scratch, kind) if kind.in_container else self._sandboxed(scratch, kind)


def choose(
    sandbox: str, shares: Sequence[Path], folder: str, *, allows_network: bool, secrets: Sequence[Path] = ()
) -> Isolation:
    if sandbox == "none":
        return NO_ISOLATION
    from idlegrid_worker.isolation.view import View

    view = View(folder, shares, secrets)
    sandboxed = partial(_command, _bubblewrap(), view.arguments, folder)
    if failure := _try(sandboxed, f"{folder}/slots/trial-{os.urandom(4).hex()}"):
        from idlegrid_worker.isolation.advice import advice

        raise _refusal(failure, advice())
    seen = ", ".join(["their own folder", "the system's software", *map(str, shares)])
    return Isolation(
        "strict",
        f"jobs see only {seen}; {'those that ask have the' if allows_network else 'they have no'} network",
        {"Sandbox": "strict", "AllowsNetwork": allows_network},
        partial(SandboxLauncher, sandboxed),
        separates_kinds=True,
        environment=view.environment,
        trial=_TRIAL,
        runner_lifetime=_RUNNER_LIFETIME,
    )


def _command(program: str, view: Command, folder: str, scratch: str, kind: Kind) -> list[str]:
    """Makes the scratch folder too. Root's runner makes its own user namespace, once it has used root's powers."""
    os.mkdir(scratch, 0o700)
    namespaces = ["pid", "ipc", "uts", "cgroup-try", *([] if kind.network else ["net"]), *(["user"] if os.getuid() else [])]
    return [
        *(program, *(f"--unshare-{name}" for name in namespaces), "--as-pid-1", "--new-session", "--cap-add", "ALL"),
        *("--ro-bind", "/", "/", "--proc", "/proc", *view(scratch, kind), "--"),
        *runner_command(scratch, folder, module=_ENTRY),
    ]


def _bubblewrap() -> str:
    if found := shutil.which("bwrap"):
        return os.path.abspath(found)
    from idlegrid_local import conda

    try:
        return str(conda.provide("bubblewrap") / "bin" / "bwrap")
    except (UnavailableError, OSError) as error:
        raise _refusal(f"there is no bwrap on PATH, and {error}", "Install your system's bubblewrap package") from None


def _try(sandboxed: Command, scratch: str) -> str | None:
    """Runs one job. Returns what went wrong."""
    ours, theirs = socket.socketpair()
    try:
        with ours:
            with theirs:
                command = sandboxed(scratch, Kind())
                process = subprocess.Popen(command, stdin=theirs.fileno(), stderr=subprocess.PIPE, errors="replace")
            reply = _ask(ours, trial_request(_TRIAL, {"PATH": os.defpath}, f"{scratch}/spool"))
        complaint = process.communicate(timeout=_TRIAL_PATIENCE)[1].strip().rpartition("\n")[2]
    except subprocess.TimeoutExpired:
        process.kill()
        return "a trial job did not end"
    except OSError as error:
        return str(error)
    finally:
        remove_quietly(scratch)
    if "failure" in reply:
        return reply["failure"][1]
    status = reply.get("status", process.returncode or None)
    return None if status == 0 else complaint or f"a trial job ended with status {status}"


def _ask(runner: socket.socket, request: Request) -> Reply:
    """The reply is empty if none came."""
    runner.settimeout(_TRIAL_PATIENCE)
    with contextlib.suppress(OSError, EOFError), runner.makefile("rb") as replies:
        runner.sendall(pack(request))
        while True:
            reply: Reply = marshal.loads(replies.read(int.from_bytes(replies.read(HEADER_BYTES))))
            if "update" not in reply:
                return reply
    return {}


def _refusal(cause: str, remedy: str) -> InvalidError:
    return InvalidError(
        f"jobs cannot be sandboxed on this machine: {cause}\n{remedy}. Or give --sandbox none, which lets jobs read and"
        " change all that your account can."
    )
