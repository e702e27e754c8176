"""Windows's isolation: a Job Object limits and ends a job's processes, and hides nothing from them."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from idlegrid_model.errors import InvalidError
from idlegrid_worker.isolation.base import Isolation, Kind, runner_command

assert sys.platform == "win32"

# Without these, many programs cannot open a socket, or find their settings or the command interpreter.
_SYSTEM_VARIABLES = (
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "OS", "COMPUTERNAME"),
    *("PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "COMMONPROGRAMFILES"),
    *("NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE"),
    *("USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA"),
)

_NO_STRICT = (
    "--sandbox strict needs Linux: a Job Object, which is what Windows has, hides neither files nor the network."
    " Leave the option out, and give the worker an account of its own, as `idlegrid worker install` does"
)


class WindowsLauncher:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {name: os.environ[name] for name in _SYSTEM_VARIABLES if name in os.environ}
        self._environment |= environment

    def start_runner(self, scratch: str, kind: Kind) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """With a hidden console of its own, so that Ctrl-C passes neither from the agent's to it nor back."""
        # A virtual environment's python.exe only starts the real one, and a socket is shared with just one process.
        python = os.path.join(sys.base_prefix, "python.exe")
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            process = subprocess.Popen(
                [python, *runner_command(scratch)[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=self._environment,
                cwd=sys.base_prefix,
                creationflags=subprocess.CREATE_NO_WINDOW | subprocess.BELOW_NORMAL_PRIORITY_CLASS,
            )
            on_failure.callback(process.kill)
            assert process.stdin is not None
            with process.stdin:
                process.stdin.write(theirs.share(process.pid))
            ours.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            on_failure.pop_all()
        return process, ours

    def halt_job(self, process: subprocess.Popen[bytes]) -> None:
        """There is no need: a runner's priority is above its job's."""

    def bury(self, process: subprocess.Popen[bytes]) -> None:
        """The system closes a dead runner's Job Objects, which ends what is in them."""
        process.wait()


def choose(
    sandbox: str, shares: Sequence[Path], folder: str, *, allows_network: bool, secrets: Sequence[Path] = ()
) -> Isolation:
    """Even `none` keeps the Job Object, without which a job could be neither suspended nor ended."""
    if sandbox == "strict":
        raise InvalidError(_NO_STRICT)
    summary = "jobs are held to their limits, but can use the network and every file that the worker's account can"
    return Isolation("job-object", summary, {"Sandbox": "job-object", "AllowsNetwork": True}, WindowsLauncher)
