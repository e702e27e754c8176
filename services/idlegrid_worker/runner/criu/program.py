"""CRIU's command line."""

import contextlib
import math
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence

from idlegrid_model.limits import MIB
from idlegrid_worker.runner.criu import rights, tools
from idlegrid_worker.runner.criu.tools import MoveError
from idlegrid_worker.runner.sandbox import kernel

assert sys.platform == "linux"

NO_PID = 1 << 30

_LOG, _FINDINGS = "criu.log", "criu.kdat"
_OPTIONS = ("--unprivileged", "--no-default-config", "--manage-cgroups=ignore", "--network-lock=skip", "--file-locks")

# CRIU reads for ever from a file that is too short.
_CPU_TO_RESTORE = 5.0
_RESTORED_PER_SECOND = 10 * MIB

_ERROR = re.compile(r"Error \(\S+\): (.*)")
_HARMLESS = re.compile(r"create tun|RLIMIT_NOFILE|suspend\w* seccomp|exited, status|execvp|iptables")


class Criu:
    """Its methods raise MoveError or OSError, and leave the processes stopped."""

    def __init__(self, program: str, folder: str) -> None:
        """Before there is a job. CRIU probes the kernel once, by mounts in /tmp which a job could lead astray."""
        self._program = program
        self._findings = kernel.private_tmpfs(folder)
        self._fault: str | None = None
        try:
            self.dump(folder, NO_PID)
        except MoveError as error:
            if _FINDINGS not in os.listdir(self._findings):
                self._fault = str(error)

    def dump(self, folder: str, first: int) -> None:
        """They must be running: of a stopped process, CRIU loses a signal that is pending, or fails."""
        if self._fault:
            raise MoveError(self._fault)
        variables = {"XDG_RUNTIME_DIR": f"/proc/self/fd/{self._findings}"}
        arguments = ["dump", f"--tree={first}", "--ghost-limit=1G"]
        self._run(folder, arguments, rights.as_dumper, [self._findings], variables)

    def restore(self, folder: str, streams: Sequence[str], pipes: list[int]) -> None:
        """The pipes take the places of the streams. Joined streams have one, which CRIU must be told of only once."""
        given = [f"--inherit-fd=fd[{pipe}]:{name}" for pipe, name in dict(zip(pipes, streams, strict=True)).items()]
        size = sum(os.stat(f"{folder}/{name}").st_size for name in os.listdir(folder))
        cpu_seconds = _CPU_TO_RESTORE + size / _RESTORED_PER_SECOND
        self._run(folder, ["restore", "--restore-detached", *given], rights.as_restorer, pipes, {}, cpu_seconds)

    def _run(
        self,
        folder: str,
        arguments: list[str],
        who: Callable[[], None],
        passing: list[int],
        variables: Mapping[str, str],
        cpu_seconds: float = math.inf,
    ) -> None:
        # Its rights do not take it to the folder by name.
        images = os.open(folder, os.O_RDONLY)
        options = (*_OPTIONS, "--leave-stopped", f"--images-dir=/proc/self/fd/{images}", "-v1", f"-o{_LOG}")
        try:
            command = [self._program, *arguments, *options]
            tools.run(command, who, passing=[images, *passing], variables=variables, cpu_seconds=cpu_seconds)
        except MoveError as error:
            raise MoveError(_first_error(f"{folder}/{_LOG}") or error) from None
        finally:
            os.close(images)


def _first_error(log: str) -> str | None:
    errors = []
    with contextlib.suppress(OSError), open(os.open(log, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        errors = _ERROR.findall((file.read(1 << 16) or b"").decode(errors="replace"))
    return next((f"CRIU says: {text}" for text in errors if not _HARMLESS.search(text)), None)
