"""A job's processes on macOS, which has neither /proc nor a way to adopt orphans.

They are the others in the runner's session, and all that descend from those. `ps` and `lsof` tell the rest.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from typing import NamedTuple

from idlegrid_worker.runner import programs
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.messages import Request
from idlegrid_worker.runner.posix import seatbelt
from idlegrid_worker.runner.posix.descendants import signal_each
from idlegrid_worker.runner.posix.tree import ProcessTree
from idlegrid_worker.runner.tree import Sample

assert sys.platform != "win32"

_PS = ("ps", "-A", *(f"-o{column}=" for column in ("pid", "ppid", "state", "rss", "time")))
_TOOLS = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "LC_ALL": "C"}
_PATIENCE = 2.0


class _Process(NamedTuple):
    pid: int
    parent: int
    state: str
    memory: int
    cpu_seconds: float


class MacTree(ProcessTree):
    def __init__(self, wakeup: int, request: Request, stdout: Capture, stderr: Capture) -> None:
        super().__init__(wakeup, stdout, stderr)
        self._request = request

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        if settings := os.environ.get(seatbelt.VARIABLE):
            program, request = programs.locate(command[0], environment["PATH"]), self._request
            belt = seatbelt.Seatbelt(*json.loads(settings))
            # The job's folder and its TMPDIR are side by side.
            own, runtime = os.path.dirname(os.getcwd()), request.get("wasm", ())
            prefix = belt.command(own, request.get("module"), *runtime, network="network" in request)
            command = [*prefix, program, *command[1:]]
        super().start(command, environment, stdin)

    def suspend(self) -> None:
        _signal_until(signal.SIGSTOP, "T")

    def resume(self) -> None:
        _signal(_processes(), signal.SIGCONT)

    def terminate(self) -> None:
        self.crashed = False
        processes = _processes()
        _signal(processes, signal.SIGTERM)
        _signal(processes, signal.SIGCONT)

    def finish(self) -> None:
        _signal_until(signal.SIGKILL, "Z")
        super().finish()

    def sample(self) -> Sample:
        living = _processes()
        cpu_seconds = self.cpu_seconds + sum(process.cpu_seconds for process in living)
        return Sample(cpu_seconds, sum(process.memory for process in living), len(living))

    def is_writing(self, paths: Collection[str]) -> bool:
        """By inode, since lsof escapes some characters in names."""
        if not (pids := ",".join(str(process.pid) for process in _processes())):
            return False
        wanted, access = {f"i{os.stat(path).st_ino}" for path in paths}, ""
        for field in _ask("lsof", "-nPw", "-Ffai", "-p", pids)[1].splitlines():
            access = field if field.startswith("a") else access
            if field in wanted and access in ("aw", "au"):
                return True
        return False


def _signal_until(number: int, state: str) -> None:
    """A process may fork before the signal reaches it."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline and (left := [each for each in _processes() if each.state != state]):
        _signal(left, number)


def _signal(processes: list[_Process], number: int) -> None:
    signal_each([process.pid for process in processes], number)


def _processes() -> list[_Process]:
    lister, listing = _ask(*_PS)
    found: list[_Process] = []
    by_parent: dict[int, list[_Process]] = {}
    for process in map(_parsed, listing.splitlines()):
        if process.pid not in (os.getpid(), lister) and process.state != "Z":
            (found if _is_in_session(process.pid) else by_parent.setdefault(process.parent, [])).append(process)
    found += by_parent.pop(os.getpid(), ())
    for process in found:
        found += by_parent.pop(process.pid, ())
    return found


def _parsed(line: str) -> _Process:
    pid, parent, state, kibibytes, clock = line.split()
    seconds = sum(float(part) * 60**at for at, part in enumerate(reversed(clock.rpartition("-")[2].split(":"))))
    return _Process(int(pid), int(parent), state[0], 1024 * int(kibibytes), seconds)


def _is_in_session(pid: int) -> bool:
    try:
        return pid > 0 and os.getsid(pid) == os.getpid()
    except OSError:
        return False


def _ask(*command: str) -> tuple[int, str]:
    """The tool's own pid, and what it printed."""
    with subprocess.Popen(command, env=_TOOLS, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as tool:
        return tool.pid, tool.communicate()[0].decode(errors="replace")
