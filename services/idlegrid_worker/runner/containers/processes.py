"""A container's processes, as the host sees them.

They run as the worker's own account, so the runner can stop, signal and measure them without the engine. That takes
milliseconds, and works without cgroups, which an engine's `pause` and `stats` need.
"""

import contextlib
import fcntl
import os
import signal
import sys
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from idlegrid_worker.runner.tree import Sample

assert sys.platform == "linux"

_STOP_PATIENCE = 2.0
_LOWEST_PRIORITY = 19


class _Process(NamedTuple):
    pid: int
    parent: int
    state: bytes
    ticks: int
    threads: int
    started: int
    wait_status: int

    @property
    def is_dead(self) -> bool:
        return self.state in b"ZX" and self.threads <= 1


class _Tripwire:
    """Has the kernel signal a process when this one ends, even by SIGKILL.

    Closing one end of a pipe signals the owner of the other, and whichever is closed first will do.
    """

    def __init__(self, number: int) -> None:
        self._ends = os.pipe()
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETSIG, number)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def aim(self, pid: int) -> None:
        for end in self._ends:
            with contextlib.suppress(ProcessLookupError):
                fcntl.fcntl(end, fcntl.F_SETOWN, pid)

    def close(self) -> None:
        for end in self._ends:
            os.close(end)


class Processes:
    """The container's init and its descendants. When the init's first child ends so does it, and with it all."""

    def __init__(self, init: _Process, is_of_daemon: bool) -> None:
        self._init = init
        self._is_of_daemon = is_of_daemon
        # An init is deaf to a SIGKILL that is sent in this way, so its child gets that.
        self._kill_first, self._wake_init = _Tripwire(signal.SIGKILL), _Tripwire(signal.SIGCONT)
        self._wake_init.aim(init.pid)
        self._look()

    @classmethod
    def find(cls, container_id: str | None) -> "Processes | None":
        """Once its init has started the job. With no id, it is among this process's descendants."""
        table = _table()
        parents = {process.parent for process in table}
        for process in table if container_id else _below(os.getpid(), table):
            if process.pid in parents and _is_init(process.pid, container_id or ""):
                return cls(process, container_id is not None)
        return None

    def suspend(self) -> None:
        deadline = time.monotonic() + _STOP_PATIENCE
        while time.monotonic() < deadline:
            if not (running := [process for process in self._look() if process.state not in b"TtZX"]):
                return
            _signal(running, signal.SIGSTOP)
            time.sleep(0.001)

    def resume(self) -> None:
        _signal(self._look(), signal.SIGCONT)

    def terminate(self) -> None:
        """Leaves the init stopped. It would end with its first child, and kill others that are still saving."""
        self.suspend()
        others = self._look()[1:]
        _signal(others, signal.SIGTERM)
        _signal(others, signal.SIGCONT)

    def fatal_signals(self) -> set[int] | None:
        """After `terminate`, once they have all ended: the signals that ended those that the init has yet to reap."""
        others = self._look()[1:]
        if not all(process.is_dead for process in others):
            return None
        return {os.WTERMSIG(process.wait_status) for process in others if os.WIFSIGNALED(process.wait_status)}

    def kill(self) -> bool:
        """False once none is left."""
        _signal(found := self._look()[:1], signal.SIGKILL)
        return bool(found)

    def close(self) -> None:
        self._kill_first.close()
        self._wake_init.close()

    def sample(self) -> Sample:
        found = self._look()
        seconds = sum(process.ticks for process in found) / os.sysconf("SC_CLK_TCK")
        return Sample(seconds, sum(_memory(process.pid) for process in found[1:]), len(found[1:]))

    def is_writing(self, paths: Collection[str]) -> bool:
        """By inode, since the files have other paths in the container."""
        inodes = {os.stat(path).st_ino for path in paths}
        return any(inodes & _written_inodes(process.pid) for process in self._look()[1:])

    def _look(self) -> list[_Process]:
        """The init first, and its first child next."""
        table, known = _table(), self._init
        init = next((each for each in table if (each.pid, each.started) == (known.pid, known.started)), None)
        if init is None or init.is_dead:
            return []
        if others := _below(init.pid, table):
            self._kill_first.aim(others[0].pid)
        if self._is_of_daemon:
            _give_way(others)
        return [init, *others]


def _table() -> list[_Process]:
    """The oldest first."""
    table = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := _read(f"/proc/{name}/stat").rpartition(b")")[2].split():
            parent, threads, started, status = (int(fields[at]) for at in (1, 17, 19, 49))
            table.append(_Process(int(name), parent, fields[0], sum(map(int, fields[11:15])), threads, started, status))
    return sorted(table, key=lambda process: process.started)


def _below(root: int, table: list[_Process]) -> list[_Process]:
    by_parent: dict[int, list[_Process]] = {}
    for process in table:
        by_parent.setdefault(process.parent, []).append(process)
    found = by_parent.pop(root, [])
    for process in found:
        found += by_parent.pop(process.pid, ())
    return found


def _is_init(pid: int, in_cgroup: str) -> bool:
    pids = _read(f"/proc/{pid}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return pids[1:][-1:] == [b"1"] and in_cgroup.encode() in _read(f"/proc/{pid}/cgroup")


def _signal(processes: Iterable[_Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, number)


def _give_way(processes: Iterable[_Process]) -> None:
    """A daemon's children do not inherit the runner's priority. SCHED_IDLE brings the idle I/O class with it."""
    for process in processes:
        with contextlib.suppress(OSError):
            for thread in map(int, os.listdir(f"/proc/{process.pid}/task")):
                os.setpriority(os.PRIO_PROCESS, thread, _LOWEST_PRIORITY)
                os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def _memory(pid: int) -> int:
    _, resident, from_files = _read(f"/proc/{pid}/statm").split()[:3] or (0, 0, 0)
    return (int(resident) - int(from_files)) * os.sysconf("SC_PAGE_SIZE")


def _written_inodes(pid: int) -> set[int]:
    areas = map(bytes.split, _read(f"/proc/{pid}/maps").splitlines())
    inodes = {int(area[4]) for area in areas if area[1][1::2] == b"ws"}
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
        # The mode of such a link is that in which its file was opened.
        inodes |= {link.stat().st_ino for link in links if link.stat(follow_symlinks=False).st_mode & 0o200}
    return inodes


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
