"""Finds and signals this process's descendants, wherever they have moved.

On Linux that is all of them. Elsewhere it is only the job's process group.
"""

import contextlib
import os
import signal
import sys
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36


class _Process(NamedTuple):
    pid: int
    group: int


def adopt_orphans() -> None:
    """From now on a descendant whose parent ends becomes our child, so none can get away."""
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None, use_errno=True)
        if libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0:
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def children() -> list[int]:
    return [child.pid for child in _by_parent().get(os.getpid(), ())]


def terminate(group: int) -> None:
    _signal_all(group, signal.SIGTERM)


def kill(group: int) -> None:
    _signal_all(group, signal.SIGKILL)


def _signal_all(group: int, number: int) -> None:
    """Signals each process once. The group is signalled as one, which a quick succession of forks cannot outrun."""
    by_parent = _by_parent()
    found = list(by_parent.pop(os.getpid(), ()))
    for process in found:
        found += by_parent.pop(process.pid, ())
    targets = [process.pid for process in found if process.group != group]
    # Once the group is empty, its number may become a stranger's.
    if sys.platform != "linux" or len(targets) < len(found):
        targets.insert(0, -group)
    for target in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def _by_parent() -> dict[int, list[_Process]]:
    by_parent: dict[int, list[_Process]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            _, parent, group = file.read().rpartition(b")")[2].split()[:3]
            by_parent.setdefault(int(parent), []).append(_Process(int(name), int(group)))
    return by_parent
