"""Finds and signals this process's descendants, wherever they have moved.

On Linux that is all of them. Elsewhere it is only the job's process group.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Collection
from typing import NamedTuple

from idlegrid_worker.runner.tree import Sample

_PR_SET_CHILD_SUBREAPER = 36
_STOP_PATIENCE = 2.0
_AT_REST = b"TtZX"


class _Process(NamedTuple):
    pid: int
    group: int
    state: bytes
    ticks: int


def adopt_orphans() -> None:
    """From now on a descendant whose parent ends becomes our child, so none can get away."""
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None, use_errno=True)
        if libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0:
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def children() -> list[int]:
    return [child.pid for child in _by_parent().get(os.getpid(), ())]


def suspend(group: int) -> None:
    """A process may fork before the signal reaches it, so this goes on until all are seen to have stopped."""
    deadline = time.monotonic() + _STOP_PATIENCE
    while any(each.state not in _AT_REST for each in signal_all(group, signal.SIGSTOP)) and time.monotonic() < deadline:
        time.sleep(0.001)


def signal_all(group: int, number: int) -> list[_Process]:
    """Signals each process once. The group is signalled as one, which a quick succession of forks cannot outrun."""
    found = _descendants()
    targets = [process.pid for process in found if process.group != group]
    # Once the group is empty, its number may become a stranger's.
    if sys.platform != "linux" or len(targets) < len(found):
        targets.insert(0, -group)
    for target in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)
    return found


def sample(group: int) -> Sample:
    found, memory = _descendants(), 0
    for process in found:
        with contextlib.suppress(OSError), open(f"/proc/{process.pid}/statm", "rb", buffering=0) as file:
            _, resident, from_files = file.read().split()[:3]
            memory += (int(resident) - int(from_files)) * os.sysconf("SC_PAGE_SIZE")
    return Sample(sum(process.ticks for process in found) / os.sysconf("SC_CLK_TCK"), memory, len(found))


def is_writing(group: int, paths: Collection[str]) -> bool:
    return any(_is_writing(process.pid, paths) for process in _descendants())


def _is_writing(pid: int, paths: Collection[str]) -> bool:
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
        # The mode of such a link is that in which its file was opened.
        if any(link.stat(follow_symlinks=False).st_mode & 0o200 and os.readlink(link) in paths for link in links):
            return True
    with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", errors="surrogateescape") as maps:
        areas = (line.rstrip("\n").split(maxsplit=5) for line in maps)
        return any(area[1][1::2] == "ws" and area[-1] in paths for area in areas)
    return False


def _descendants() -> list[_Process]:
    by_parent = _by_parent()
    found = list(by_parent.pop(os.getpid(), ()))
    for process in found:
        found += by_parent.pop(process.pid, ())
    return found


def _by_parent() -> dict[int, list[_Process]]:
    by_parent: dict[int, list[_Process]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            state, parent, group, *rest = file.read().rpartition(b")")[2].split(maxsplit=15)
            process = _Process(int(name), int(group), state, sum(map(int, rest[8:12])))
            by_parent.setdefault(int(parent), []).append(process)
    return by_parent
