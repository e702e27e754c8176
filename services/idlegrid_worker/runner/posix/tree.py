"""Starts, watches and ends a job's processes."""

import contextlib
import errno
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Collection

from idlegrid_model.limits import MIB
from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner import programs
from idlegrid_worker.runner.channel import CHANNEL, receive
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.posix import brake, descendants, footprints, priority
from idlegrid_worker.runner.tree import Sample

assert sys.platform != "win32"

HANDLED_BY_RUNNER = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)

_KILL_PATIENCE = 5.0
_LONGEST_POLL = 3600.0
_CHUNK = 1 << 16
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_PAGE = os.sysconf("SC_PAGE_SIZE")
_MAPPED_BY_ANY_PROGRAM = 16 * MIB
_MACHINE_FAULTS = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO)

# Python ignores a few, and a program would inherit that. Of each that is not named, the C library has to ask first.
_RESET_SIGNALS = tuple(int(each) for each in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})

_census = descendants.Census()


def prepare() -> int:
    """Readies this process to be a parent of jobs. Returns a descriptor that is readable after any signal."""
    descendants.adopt_orphans()
    priority.give_way()
    wakeup, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # Only the agent says when to stop. Unlike SIG_IGN, a handler is not inherited by jobs.
    for number in HANDLED_BY_RUNNER:
        signal.signal(number, lambda *_: None)
    return wakeup


def is_crash(status: int) -> bool:
    return status < 0 and status != -signal.SIGTERM


class ProcessTree:
    """A `Tree`."""

    def __init__(self, wakeup: int, stdout: Capture, stderr: Capture) -> None:
        self.status: int | None = None
        self.alive = self.crashed = self.stuck = False
        self.cpu_seconds = 0.0
        self.peak_memory = 0
        self._wakeup = wakeup
        self._captures = (stdout, stderr)
        self._pipes: dict[int, Capture] = {}
        self._writers: list[int] = []
        """Held open until the job has ended, or each pipe would wake the runner as it closed."""
        self._pid = 0
        self._sessions = priority.Sessions()
        self._far_folders: tuple[str, ...] = ()
        """Mounts, where a look at a file could wait for as long as their client is away."""

        self._most_touched = 0
        self._most_mapped = _MAPPED_BY_ANY_PROGRAM
        self._poller = select.poll()
        self._poller.register(CHANNEL, select.POLLIN)
        self._poller.register(wakeup, select.POLLIN)

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        self.status = None
        self._start_one(command, environment, stdin, self._captures)

    def wait(self, seconds: float) -> str | None:
        order = None
        priority.insist()
        for descriptor, _ in self._poller.poll(max(0.0, min(seconds, _LONGEST_POLL)) * 1000):
            if descriptor == self._wakeup:
                os.read(descriptor, _CHUNK)
                self._reap()
            elif descriptor == CHANNEL:
                order = self._hear()
            elif descriptor in self._pipes:
                with contextlib.suppress(BlockingIOError):
                    self._pipes[descriptor].add(os.read(descriptor, _CHUNK))
            else:
                self._attend(descriptor)
        return order

    def suspend(self) -> None:
        if self.alive:
            descendants.suspend(self._pid)

    def resume(self) -> None:
        if self.alive:
            descendants.signal_all(self._pid, signal.SIGCONT)

    def terminate(self) -> None:
        self.crashed = False
        if self.alive:
            descendants.signal_all(self._pid, signal.SIGTERM)
            self.resume()

    def finish(self) -> None:
        self._kill_all()
        self._drain()

    def sample(self) -> Sample:
        processes = _census.descendants() if self.alive else []
        self._sessions.lower(processes)
        living, mapped = footprints.sample(processes, self._far_folders)
        self._most_mapped = max(self._most_mapped, mapped)
        peak = max(0, self._most_touched - self._most_mapped)
        return living._replace(cpu_seconds=self.cpu_seconds + living.cpu_seconds, peak=peak)

    def is_writing(self, paths: Collection[str]) -> bool:
        return descendants.is_writing(self._pid, paths)

    def _start_one(
        self, command: list[str], environment: dict[str, str], stdin: str, captures: tuple[Capture, Capture]
    ) -> None:
        program = programs.locate(command[0], environment["PATH"])
        source = os.open(stdin, os.O_RDONLY)
        try:
            self._pid = _start(self._spawn, program, command, environment, [source, *self._new_pipes(captures)])
            self.alive = True
        finally:
            os.close(source)

    def _hear(self) -> str | None:
        return str(receive())

    def _attend(self, descriptor: int) -> None:
        """To one that a subclass has added to the poller."""

    def _on_end(self, pid: int, code: int) -> None:
        if pid == self._pid and self.status is None:
            self.status = code

    def _new_pipes(self, captures: tuple[Capture, Capture]) -> list[int]:
        """The ends that the job writes to. Pipes rather than files, which `echo > /dev/stderr` would truncate."""
        first = self._new_pipe(captures[0])
        return [first, first if captures[1] is captures[0] else self._new_pipe(captures[1])]

    def _new_pipe(self, capture: Capture) -> int:
        reader, writer = os.pipe()
        # The job can open the other end too, and take what the runner has been woken for.
        os.set_blocking(reader, False)
        self._pipes[reader] = capture
        self._writers.append(writer)
        self._poller.register(reader, select.POLLIN)
        return writer

    def _spawn(self, program: str, command: list[str], environment: dict[str, str], sources: list[int]) -> int:
        actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(sources)]
        return os.posix_spawn(
            program, command, environment, file_actions=actions, setpgroup=0, setsigdef=_RESET_SIGNALS
        )

    def _reap(self) -> None:
        while self.alive:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                # Orphans become our children, so with no child there is no descendant.
                self.alive = False
                return
            if pid == 0:
                return
            self.cpu_seconds += usage.ru_utime + usage.ru_stime
            self.peak_memory = max(self.peak_memory, usage.ru_maxrss * _MAXRSS_UNIT)
            # That counts pages of files too, but those come many to a fault.
            if usage.ru_minflt * _PAGE > usage.ru_maxrss * _MAXRSS_UNIT * 3 / 4:
                self._most_touched = max(self._most_touched, usage.ru_maxrss * _MAXRSS_UNIT)
            code = os.waitstatus_to_exitcode(status)
            self.crashed |= is_crash(code)
            self._on_end(pid, code)

    def _kill_all(self) -> None:
        deadline = time.monotonic() + _KILL_PATIENCE
        while self.alive and not self.stuck:
            descendants.signal_all(self._pid, signal.SIGKILL)
            if select.select([self._wakeup], [], [], 0.05)[0]:
                os.read(self._wakeup, _CHUNK)
            self._reap()
            # It is stuck in the kernel, or has become another user's.
            self.stuck = self.alive and time.monotonic() > deadline
        if self.stuck and self.status is None:
            self.status = -signal.SIGKILL.value

    def _drain(self) -> None:
        while self._writers:
            os.close(self._writers.pop())
        try:
            for descriptor, capture in self._pipes.items():
                with contextlib.suppress(BlockingIOError):
                    while not self.alive and (data := os.read(descriptor, _CHUNK)):
                        capture.add(data)
        finally:
            while self._pipes:
                self._poller.unregister(reader := self._pipes.popitem()[0])
                os.close(reader)


class BrakedTree(ProcessTree):
    """Not for an engine's commands, which may hold locks, nor for a job that CRIU may be dumping."""

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        super().start(command, environment, stdin)
        brake.connect(self._pid)

    def terminate(self) -> None:
        # A job that is ending is not suspended, so nothing would wake it.
        brake.connect(0)
        super().terminate()


def _start(
    spawn: Callable[..., int], program: str, command: list[str], environment: dict[str, str], sources: list[int]
) -> int:
    try:
        return spawn(program, command, environment, sources)
    except ValueError as error:
        raise JobError(Reason.INPUT_INVALID, f"no program can be given this command or environment: {error}") from None
    except OSError as error:
        if error.errno in _MACHINE_FAULTS:
            raise
        if error.errno == errno.E2BIG:
            message = "the command or its environment is too long for the worker's system; pass long text in a file"
            raise JobError(Reason.INPUT_INVALID, message) from None
        if error.errno == errno.ENOEXEC and programs.is_bare_script(program):
            return _start(spawn, "/bin/sh", ["sh", program, *command[1:]], environment, sources)
        raise programs.start_fault(program, environment["PATH"], error) from None
