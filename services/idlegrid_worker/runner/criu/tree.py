"""A job's processes, in the form that CRIU can take and give back: one session, below one process."""

import contextlib
import glob
import os
import subprocess
import sys
from collections.abc import Callable, Iterator

from idlegrid_worker.runner.criu import rights
from idlegrid_worker.runner.criu.program import NO_PID
from idlegrid_worker.runner.criu.tools import MoveError
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.posix import descendants, priority
from idlegrid_worker.runner.posix.tree import ProcessTree
from idlegrid_worker.runner.sandbox import kernel

assert sys.platform == "linux"

# The kernel never comes back to the numbers below this.
_RESERVED_PIDS = 300


def leave_low_numbers_free() -> None:
    _set_last_pid(_RESERVED_PIDS)


def _set_last_pid(number: int) -> None:
    with open("/proc/sys/kernel/ns_last_pid", "w") as setting:
        setting.write(str(number))


def _threads(process: descendants.Process) -> Iterator[str]:
    """The status of each that lives."""
    for path in glob.glob(f"/proc/{process.pid}/task/*/status"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError), open(path, errors="replace") as file:
            if "\nState:\tZ" not in (status := file.read()):
                yield status


def _firsts() -> list[int]:
    return [each.pid for each in descendants.children() if each.state != b"Z" or each.threads > 1]


def _prepare() -> None:
    kernel.Capabilities()
    priority.lower_session(os.getpid())
    rights.as_job()


class MovableTree(ProcessTree):
    def __init__(self, wakeup: int, stdout: Capture, stderr: Capture) -> None:
        super().__init__(wakeup, stdout, stderr)
        self.streams: list[str] = []
        """CRIU's names for the pipes of standard output and error."""

    def first_process(self) -> int:
        """Raises MoveError unless all others are below it."""
        if _firsts() != [self._pid]:
            raise MoveError("one of its processes has outlived its parent")
        return self._pid

    def has_ended(self) -> bool:
        self._reap()
        return self.status is not None

    def restore(self, criu: Callable[[list[int]], None]) -> None:
        """`criu` is given the pipes, and leaves the processes stopped. Raises MoveError or OSError, leaving none."""
        try:
            self._name(writers := self._new_pipes(self._captures))
            _set_last_pid(os.getpid())
            criu(writers)
            self._adopt()
        except (MoveError, OSError):
            # No process is in a group of this number, so each is signalled by itself.
            self._pid, self.alive = NO_PID, True
            self.finish()
            self.cpu_seconds, self.peak_memory, self.crashed = 0.0, 0, False
            leave_low_numbers_free()
            raise

    def _adopt(self) -> None:
        if len(firsts := _firsts()) != 1:
            raise MoveError(f"its image has {len(firsts)} first processes")
        for process in descendants.Census().descendants():
            if excess := {name for status in _threads(process) for name in rights.excess_of(status)}:
                raise MoveError(f"its image has rights that no job has: {', '.join(sorted(excess))}")
            priority.lower_session(process.pid)
        self._pid, self.alive = firsts[0], True
        self.resume()

    def _name(self, writers: list[int]) -> None:
        self.streams = [os.readlink(f"/proc/self/fd/{writer}") for writer in writers]

    def _spawn(self, program: str, command: list[str], environment: dict[str, str], sources: list[int]) -> int:
        self._name(sources[1:])
        process = subprocess.Popen(
            command,
            executable=program,
            env=environment,
            stdin=sources[0],
            stdout=sources[1],
            stderr=sources[2],
            start_new_session=True,
            preexec_fn=_prepare,
        )
        # Or `subprocess` would reap it.
        process.returncode = 0
        return process.pid
