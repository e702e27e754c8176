"""Lets the agent stop a job without waiting for its runner, which has the job's priority and may be starved or busy.

The brake is a pipe, which is the runner's standard output. When the agent writes to it, Linux itself sends SIGSTOP to
the job's process group. An order to suspend must follow, by which the runner stops any others, and later wakes all.
"""

import contextlib
import fcntl
import os
import signal
import sys

assert sys.platform != "win32"

_IN_RUNNER = 1


def make() -> int:
    """One descriptor for both ends, since closing one end would send the signal too."""
    if sys.platform == "linux":
        ends = os.pipe()
        try:
            brake = os.open(f"/proc/self/fd/{ends[0]}", os.O_RDWR)
        finally:
            for end in ends:
                os.close(end)
        fcntl.fcntl(brake, fcntl.F_SETSIG, signal.SIGSTOP)
        fcntl.fcntl(brake, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    else:
        brake = os.open(os.devnull, os.O_RDWR)
    return brake


def pull(brake: int) -> None:
    os.write(brake, b".")
    os.read(brake, 1)


def connect(group: int) -> None:
    """In the runner. With 0, the brake stops nothing."""
    with contextlib.suppress(OSError):
        fcntl.fcntl(_IN_RUNNER, fcntl.F_SETOWN, -group)
