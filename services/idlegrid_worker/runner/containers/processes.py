"""A container's processes, as the host sees them.

They run as the worker's own account, so the runner can stop, signal and measure them without the engine. That takes
milliseconds, and works without cgroups, which an engine's `pause` and `stats` need.
"""

import contextlib
import fcntl
import os
import signal
import sys
from collections.abc import Collection

from idlegrid_worker.runner.posix import footprints, priority
from idlegrid_worker.runner.posix.descendants import Census, Process, bring_to_rest, read_process, signal_each
from idlegrid_worker.runner.tree import Sample

assert sys.platform == "linux"

_LOWEST_PRIORITY = 19


class _Tripwire:
    """Has the kernel signal a process when this one ends, even by SIGKILL.

    Closing one end of a pipe signals the owner of the other, and whichever is closed first will do.
    """

    def __init__(self, pid: int, number: int) -> None:
        self._ends = os.pipe()
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETSIG, number)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
            with contextlib.suppress(ProcessLookupError):
                fcntl.fcntl(end, fcntl.F_SETOWN, pid)

    def close(self) -> None:
        for end in self._ends:
            os.close(end)


class Processes:
    """The container's init and its descendants. When the init's first child ends so does it, and with it all."""

    def __init__(self, init: int, first: int, is_of_daemon: bool) -> None:
        self.first = first
        self._init = init
        self._started = process.started if (process := read_process(init)) else None
        self._census = Census(init)
        self._is_of_daemon = is_of_daemon
        self._sessions = priority.Sessions()
        # An init is deaf to a SIGKILL that is sent in this way, so its child gets that.
        self._tripwires = (_Tripwire(first, signal.SIGKILL), _Tripwire(init, signal.SIGCONT))
        self._look()

    @classmethod
    def find(cls, container_id: str | None) -> "Processes | None":
        """Once its init has started the job. With no id, it is among this process's descendants."""
        found = Census(0 if container_id else None).descendants()
        for parent in dict.fromkeys(process.parent for process in found):
            if _is_init(parent) and (container_id or "").encode() in _read(f"/proc/{parent}/cgroup"):
                first = min((process.pid for process in found if process.parent == parent), key=_inner_pid)
                return cls(parent, first, container_id is not None)
        return None

    def suspend(self) -> None:
        """Not the init. Apptainer's passes SIGCONT on, and loses the exit status of a job that has just ended."""
        bring_to_rest(lambda: self._signal_job(signal.SIGSTOP))

    def resume(self) -> None:
        self._signal_job(signal.SIGCONT)

    def terminate(self) -> None:
        """Stops the init. It would end with its first child, and kill others that are still saving."""
        self.suspend()
        bring_to_rest(self._stop_init)
        self._signal_job(signal.SIGTERM)
        self.resume()

    def release(self) -> None:
        """Lets the init end, after `terminate`."""
        self._signal_init(signal.SIGCONT)

    def endings(self) -> dict[int, int] | None:
        """After `terminate`, once they have all ended: by process, the statuses that the init has yet to reap."""
        others = self._look()
        if not all(process.state in b"ZX" and process.threads <= 1 for process in others):
            return None
        # One may have forked, and ended, after the list was made.
        if {process.pid for process in self._look()} - {process.pid for process in others}:
            return None
        return {process.pid: os.waitstatus_to_exitcode(process.wait_status) for process in others}

    def kill(self) -> bool:
        """False once none is left. An init does not end before all the others have."""
        self._signal_init(signal.SIGKILL)
        return (init := self._read_init()) is not None and init.state not in b"ZX"

    def close(self) -> None:
        for tripwire in self._tripwires:
            tripwire.close()

    def sample(self) -> Sample:
        return footprints.sample(self._look())[0]

    def is_writing(self, paths: Collection[str]) -> bool:
        """By inode, since the files have other paths in the container."""
        inodes = {os.stat(path).st_ino for path in paths}
        return any(inodes & _written_inodes(process.pid) for process in self._look())

    def _stop_init(self) -> list[Process]:
        """Returns its threads, any of which may reap the job until it has stopped."""
        self._signal_init(signal.SIGSTOP)
        threads = _threads(self._init) if self._read_init() else []
        return [thread for thread in map(read_process, threads) if thread]

    def _signal_init(self, number: int) -> None:
        if self._read_init():
            signal_each([self._init], number)

    def _signal_job(self, number: int) -> list[Process]:
        found = self._look()
        signal_each([process.pid for process in found], number)
        return found

    def _read_init(self) -> Process | None:
        """Its number may have become another's."""
        init = read_process(self._init)
        return init if init and init.started == self._started else None

    def _look(self) -> list[Process]:
        found = self._census.descendants() if self._read_init() else []
        self._sessions.lower(found)
        if self._is_of_daemon:
            for process in found:
                _give_way(process.pid)
        return found


def _give_way(pid: int) -> None:
    """A daemon's children do not inherit the runner's priority. SCHED_IDLE brings the idle I/O class with it."""
    with contextlib.suppress(OSError):
        for thread in _threads(pid):
            os.setpriority(os.PRIO_PROCESS, thread, _LOWEST_PRIORITY)
            os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def _threads(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []


def _is_init(pid: int) -> bool:
    """Until it is called appinit, podman-init or docker-init, it and its children are still making the container."""
    return _inner_pid(pid) == 1 and _read(f"/proc/{pid}/comm").endswith(b"init\n")


def _inner_pid(pid: int) -> int:
    """Its number in its own namespace, or 0 if that is this process's."""
    numbers = _read(f"/proc/{pid}/status").partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return int(numbers[-1]) if len(numbers) > 1 else 0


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
