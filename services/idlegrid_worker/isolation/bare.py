"""Runners with no sandbox, on POSIX systems."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping

from idlegrid_worker.isolation.base import Isolation, Kind, runner_command
from idlegrid_worker.runner.posix import brake, descendants

assert sys.platform != "win32"


class BareLauncher:
    """Starts runners, and sees that the job of one that is killed does not live on."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._brakes: dict[int, int] = {}
        """By the pid of each runner."""

        self._starting = threading.Lock()
        self._burying = threading.Lock()
        # Children inherited through `exec` are not ours to end, and neither are their orphans.
        self._adopts = not descendants.children()
        if self._adopts:
            descendants.adopt_orphans()

    def command(self, scratch: str, kind: Kind) -> list[str]:
        return runner_command(scratch)

    def start_runner(self, scratch: str, kind: Kind) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """In a session of its own, so that it outlives a signal to the agent's group and can end its job."""
        command = self.command(scratch, kind)
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure, self._starting:
            on_failure.enter_context(ours)
            on_failure.callback(os.close, its_brake := brake.make())
            process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=its_brake,
                env=self._environment,
                cwd="/",
                start_new_session=True,
            )
            self._brakes[process.pid] = its_brake
            on_failure.pop_all()
        return process, ours

    def halt_job(self, process: subprocess.Popen[bytes]) -> None:
        brake.pull(self._brakes[process.pid])

    def bury(self, process: subprocess.Popen[bytes]) -> None:
        """Blocks until a runner whose socket has closed is gone, and with it any job that it left behind."""
        process.wait()
        os.close(self._brakes.pop(process.pid))
        with self._burying:
            while self._adopts and process.returncode != 0 and self._kill_orphans():
                pass

    def _kill_orphans(self) -> bool:
        # No job can join the agent's session.
        children = [child.pid for child in descendants.children() if child.session != os.getsid(0)]
        with self._starting:
            orphans = set(children) - {*self._brakes}
        killed = False
        for pid in orphans:
            with contextlib.suppress(ProcessLookupError, PermissionError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                killed = True
        return killed


NO_ISOLATION = Isolation(
    "none", "jobs can do all that your account can", {"Sandbox": "none", "AllowsNetwork": True}, BareLauncher
)
