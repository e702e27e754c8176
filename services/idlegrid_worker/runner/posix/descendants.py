"""Finds and signals this process's descendants, wherever they have moved.

On Linux that is all of them. Elsewhere it is only the job's process group.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Container, Sequence
from typing import NamedTuple

assert sys.platform != "win32"

_PR_SET_CHILD_SUBREAPER = 36
_STOP_PATIENCE = 2.0
_AT_REST = b"TtZX"
_FORKED_WITHOUT_EXEC = 0x40

_Entry = tuple[str, int]
"""A name in /proc and its inode, which changes when the number is given to another process."""


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    state: bytes
    is_fork: bool
    faults: int
    ticks: int
    threads: int
    started: int
    wait_status: int
    """Once it has ended."""


class Census:
    """For looking again and again. A process that is not a descendant never becomes one, and is read only once."""

    def __init__(self, top: int | None = None) -> None:
        """Of the descendants of `top`, or of this process. With 0, of all."""
        self._top = os.getpid() if top is None else top
        self._strangers: set[_Entry] = set()

    def descendants(self) -> list[Process]:
        """Parents come before their children."""
        entries = _entries()
        self._strangers.intersection_update(entries)
        read = _read(entries, self._strangers)
        by_parent = _by_parent(read.values())
        found = _below(by_parent, [self._top])
        # One whose parent ended as we read is in neither list, and is read again next time.
        strangers = {each.pid for each in _below(by_parent, [0, *(int(name) for name, _ in self._strangers)])}
        self._strangers.update(entry for entry, process in read.items() if process.pid in strangers)
        return found


def adopt_orphans() -> None:
    """From now on a descendant whose parent ends becomes our child, so none can get away."""
    if sys.platform == "linux":
        import ctypes

        libc = ctypes.CDLL(None, use_errno=True)
        if libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0:
            raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def read_process(pid: int) -> Process | None:
    """Or one of its threads. None once it is gone."""
    with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        state, *figures = file.read().rpartition(b")")[2].split()
        parent, group, session, _, _, flags, faults, _, _, _, *ticks, _, _, threads, _, started = map(int, figures[:19])
        is_fork, status = bool(flags & _FORKED_WITHOUT_EXEC), int(figures[48])
        return Process(pid, parent, group, session, state, is_fork, faults, sum(ticks), threads, started, status)
    return None


def children() -> list[Process]:
    return [process for process in _read(_entries()).values() if process.parent == os.getpid()]


def suspend(group: int) -> None:
    bring_to_rest(lambda: signal_all(group, signal.SIGSTOP))


def bring_to_rest(stop: Callable[[], Collection[Process]]) -> None:
    """A process may fork before the signal reaches it, so this goes on until all are seen to have stopped."""
    deadline = time.monotonic() + _STOP_PATIENCE
    while not _are_at_rest(stop()) and time.monotonic() < deadline:
        time.sleep(0.001)


def _are_at_rest(processes: Collection[Process]) -> bool:
    """After vfork, a parent is held in the kernel for as long as its child is stopped."""
    held = {each.parent for each in processes if each.is_fork and each.state == b"T"}
    return all(each.state in _AT_REST or (each.state == b"D" and each.pid in held) for each in processes)


def signal_all(group: int, number: int) -> list[Process]:
    """Signals each process once. The group is signalled as one, which a quick succession of forks cannot outrun."""
    found = Census().descendants()
    targets = [process.pid for process in found if process.group != group]
    # Once the group is empty, its number may become a stranger's.
    if sys.platform != "linux" or len(targets) < len(found):
        targets.insert(0, -group)
    signal_each(targets, number)
    return found


def signal_each(targets: Sequence[int], number: int) -> None:
    """Given parents first, it continues them last.

    If a parent ended at once, a child's group could be orphaned while it is still stopped, and would get SIGHUP.
    """
    for target in reversed(targets) if number == signal.SIGCONT else targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def is_writing(group: int, paths: Collection[str]) -> bool:
    return any(_is_writing(process.pid, paths) for process in Census().descendants())


def _is_writing(pid: int, paths: Collection[str]) -> bool:
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
        # The mode of such a link is that in which its file was opened.
        if any(link.stat(follow_symlinks=False).st_mode & 0o200 and os.readlink(link) in paths for link in links):
            return True
    with contextlib.suppress(OSError), open(f"/proc/{pid}/maps", errors="surrogateescape") as maps:
        areas = (line.rstrip("\n").split(maxsplit=5) for line in maps)
        return any(area[1][1::2] == "ws" and area[-1] in paths for area in areas)
    return False


def _entries() -> list[_Entry]:
    if sys.platform == "linux":
        with os.scandir("/proc") as scan:
            return [(entry.name, entry.inode()) for entry in scan if entry.name.isdigit()]
    return []


def _read(entries: list[_Entry], but: Container[_Entry] = ()) -> dict[_Entry, Process]:
    return {entry: process for entry in entries if entry not in but and (process := read_process(int(entry[0])))}


def _by_parent(processes: Collection[Process]) -> dict[int, list[Process]]:
    by_parent: dict[int, list[Process]] = {}
    for process in processes:
        by_parent.setdefault(process.parent, []).append(process)
    return by_parent


def _below(by_parent: dict[int, list[Process]], tops: list[int]) -> list[Process]:
    """Takes them out of `by_parent`."""
    found = [child for top in tops for child in by_parent.pop(top, ())]
    for process in found:
        found += by_parent.pop(process.pid, ())
    return found
