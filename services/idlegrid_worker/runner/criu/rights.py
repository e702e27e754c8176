"""Starts the runner's children, each with no more rights than it needs."""

import contextlib
import os
import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import IO

from idlegrid_worker.runner.sandbox import NOBODY, filters, kernel

assert sys.platform == "linux"

_CHECKPOINT_RESTORE = 40
_PATIENCE = 900.0
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}

# A restored process gets its limits back, and cannot raise them to that: so they are alike on every machine.
_CEILINGS = {
    resource.RLIMIT_NOFILE: 4096,
    resource.RLIMIT_NPROC: 8192,
    resource.RLIMIT_SIGPENDING: 1024,
    resource.RLIMIT_MEMLOCK: 1 << 16,
    resource.RLIMIT_CORE: 0,
}

_OF_A_JOB = {
    **{name: [str(NOBODY)] * 4 for name in ("Uid", "Gid")},
    **{name: ["0" * 16] for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")},
    "Groups": [],
    "NoNewPrivs": ["1"],
    "Seccomp": ["2"],
}


class MoveError(Exception):
    """Why a job could not be saved or restored."""


def as_job(*kept: int) -> None:
    """This and the next two are for a child, before it runs its program."""
    for kind, ceiling in _CEILINGS.items():
        with contextlib.suppress(ValueError):
            resource.setrlimit(kind, (ceiling, ceiling))
    kernel.Capabilities().give_up(kept)
    filters.keep_from_abstract_sockets()
    filters.filter_calls(runner=1, refuses_user_namespaces=True)


def as_restorer() -> None:
    """An image comes from another machine, and what is restored can have no right that its restorer lacks."""
    as_job(_CHECKPOINT_RESTORE)


def as_root() -> None:
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)


def excess_of(status: str) -> list[str]:
    """The lines of a thread's status in /proc that are not as a job's."""
    lines = {name: value.split() for name, _, value in (line.partition(":") for line in status.split("\n"))}
    return [name for name, expected in _OF_A_JOB.items() if lines.get(name) != expected]


def run(
    command: Sequence[str],
    rights: Callable[[], None],
    *,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
    passing: Sequence[int] = (),
) -> None:
    """Raises MoveError or OSError."""
    name = os.path.basename(command[0])
    # Not a pipe, which a process that it leaves behind would hold open.
    with open(os.memfd_create("complaints"), "r+", errors="replace") as complaints:
        try:
            done = subprocess.run(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=complaints,
                pass_fds=passing,
                env=_ENVIRONMENT,
                cwd="/",
                preexec_fn=rights,
                timeout=_PATIENCE,
            )
        except subprocess.SubprocessError:
            raise MoveError(f"{name} could not be started, or did not end") from None
        if done.returncode:
            complaints.seek(0)
            raise MoveError(complaints.readline(300).strip() or f"{name} ended with status {done.returncode}")
