"""Runs CRIU and tar."""

import math
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO

from idlegrid_worker.runner.channel import CHANNEL, AgentGoneError
from idlegrid_worker.runner.posix.descendants import Census

assert sys.platform == "linux"

_PATIENCE = 1800.0
_LOOK_EVERY_MS = 500
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}


class MoveError(Exception):
    """Why a job could not be saved or restored."""


def run(
    command: Sequence[str],
    rights: Callable[[], None],
    *,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
    passing: Sequence[int] = (),
    variables: Mapping[str, str] = {},
    cpu_seconds: float = math.inf,
) -> None:
    """`cpu_seconds` is for all of the runner's descendants. Raises MoveError or OSError."""
    name = os.path.basename(command[0])
    # Not a pipe, which a process that it leaves behind would hold open.
    with open(os.memfd_create("complaints"), "r+", errors="replace") as complaints:
        try:
            tool = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=complaints,
                pass_fds=passing,
                env={**_ENVIRONMENT, **variables},
                cwd="/",
                preexec_fn=rights,
            )
        except subprocess.SubprocessError:
            raise MoveError(f"{name} could not be given its rights") from None
        try:
            if not _ends(tool.pid, cpu_seconds):
                raise MoveError(f"{name} did not end")
        finally:
            tool.kill()
            tool.wait()
        if tool.returncode:
            complaints.seek(0)
            raise MoveError(complaints.readline(300).strip() or f"{name} ended with status {tool.returncode}")


def _ends(pid: int, cpu_seconds: float) -> bool:
    """Orders wait, since a job does not survive a dump that is broken off."""
    deadline, poller = time.monotonic() + _PATIENCE, select.poll()
    with open(os.pidfd_open(pid), "rb", buffering=0) as process:
        poller.register(process, select.POLLIN)
        poller.register(CHANNEL, select.POLLRDHUP)
        while not (events := dict(poller.poll(_LOOK_EVERY_MS))):
            ticks = sum(each.ticks for each in Census().descendants())
            if time.monotonic() > deadline or ticks > cpu_seconds * os.sysconf("SC_CLK_TCK"):
                return False
    if CHANNEL in events:
        raise AgentGoneError
    return True
