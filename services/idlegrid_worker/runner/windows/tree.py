"""Starts, watches and ends a job's processes on Windows, in a Job Object."""

import contextlib
import ctypes
import os
import queue
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection
from typing import IO

from idlegrid_model.limits import MIB
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner import channel, programs
from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.messages import Limits, Request
from idlegrid_worker.runner.tree import Sample, Tree
from idlegrid_worker.runner.windows import commands, job_object

assert sys.platform == "win32"

_KILL_PATIENCE = 5.0
_LONGEST_WAIT = 3600.0
_MOMENT = 0.02
_CHUNK = 1 << 16
_CHUNKS_AHEAD = 16

# The kernel counts memory that is only reserved, so its limit is a backstop, well above the one that is sampled.
_COMMIT_HEADROOM = 1024 * MIB

_CREATE_SUSPENDED = 0x4
_NO_ERROR_DIALOGS = 0x8003
_KILLED = 137
_FIRST_EXCEPTION_CODE = 0xC0000000
_GENERIC_READ, _SHARE_ALL_BUT_WRITE, _OPEN_EXISTING, _SHARING_VIOLATION = 0x80000000, 0x5, 3, 32
_MACHINE_FAULTS = (4, 8, 14, 1450, 1455)
"""Windows's codes for a lack of handles, memory or other resources."""


class WindowsHost:
    def __init__(self) -> None:
        self._channel = socket.fromshare(sys.stdin.buffer.read())
        self._channel.setblocking(True)
        channel.use(self._channel.recv, self._channel.send)
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        for each in (self._channel, self._ringer):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # So that a process that is not yet in its own Job Object also ends if the runner is killed.
        self._own_job = job_object.JobObject()
        self._own_job.add(job_object.Process(os.getpid()))
        job_object.kernel32.SetErrorMode(_NO_ERROR_DIALOGS)
        # The runner shares a hidden console with its job, and hears the Ctrl-C that it sends there.
        signal.signal(signal.SIGINT, lambda *_: None)
        job_object.kernel32.SetConsoleCtrlHandler(None, False)

    def new_tree(self, request: Request, stdout: Capture, stderr: Capture) -> Tree:
        return JobTree(self, request["limits"], stdout, stderr)

    def ring(self) -> None:
        """From any thread: ends a `listen`."""
        with contextlib.suppress(BlockingIOError):
            self._ringer.send(b".")

    def listen(self, seconds: float) -> str | None:
        ready, _, _ = select.select([self._channel, self._bell], [], [], max(0.0, min(seconds, _LONGEST_WAIT)))
        if self._bell in ready:
            self._bell.recv(_CHUNK)
        return str(channel.receive()) if self._channel in ready else None


class JobTree:
    """A `Tree`. Windows cannot wait on pipes and processes together with a socket, so each has a thread."""

    def __init__(self, host: WindowsHost, limits: Limits, stdout: Capture, stderr: Capture) -> None:
        self.status: int | None = None
        self.alive = self.crashed = self.stuck = False
        self.cpu_seconds = 0.0
        self.peak_memory = 0
        self._host = host
        self._limits = limits
        self._captures = (stdout, stderr)
        self._output: queue.Queue[tuple[Capture, bytes]] = queue.Queue(_CHUNKS_AHEAD)
        self._open_pipes = 0
        self._job: job_object.JobObject | None = None
        self._first: subprocess.Popen[bytes] | None = None
        self._processes: dict[int, job_object.Process] = {}
        self._suspended: set[int] = set()

    def start(self, command: list[str], environment: dict[str, str], stdin: str) -> None:
        self.status = None
        self._job = job = job_object.JobObject()
        memory, processes = self._limits["memory"], self._limits["processes"]
        # One process over the limit, so that a sample shows the limit being passed.
        job.confine(memory and 2 * memory + _COMMIT_HEADROOM, processes and processes + 1)
        first = _create_suspended(command, environment, stdin, joins_streams=self._captures[0] is self._captures[1])
        try:
            process = self._processes[first.pid] = job_object.Process(first.pid)
            job.add(process)
        except OSError:
            first.kill()
            raise
        self._first, self.alive = first, True
        for pipe, capture in zip((first.stdout, first.stderr), self._captures, strict=True):
            if pipe is not None:
                self._open_pipes += 1
                _in_thread(self._relay, pipe, capture)
        _in_thread(self._ring_at_exit, first)
        process.give_way()
        process.resume()

    def wait(self, seconds: float) -> str | None:
        # Only the first process rings when it ends.
        order = self._host.listen(seconds if self.status is None else min(seconds, _MOMENT))
        for _ in range(self._output.qsize()):
            self._take_output(0)
        self._reap()
        if self._job and self._job.has_refused_memory():
            limit = self._limits["memory"]
            asked = format_size(2 * limit + _COMMIT_HEADROOM)
            raise JobError(
                Reason.OUT_OF_MEMORY, f"it asked for over {asked} of memory, and its limit is {format_size(limit)}"
            )
        return order

    def suspend(self) -> None:
        """A process may start another before it is stopped, so this goes on until there is no new one."""
        while running := self._living().keys() - self._suspended:
            for pid in running:
                self._processes[pid].suspend()
            self._suspended |= running

    def resume(self) -> None:
        while self._suspended:
            self._processes[self._suspended.pop()].resume()

    def terminate(self) -> None:
        """Ctrl-C, which programs get as SIGINT."""
        self._living()
        self.crashed = False
        if self.alive:
            self.resume()
            job_object.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)

    def finish(self) -> None:
        if (job := self._job) is None:
            return
        try:
            self._kill_all(job)
            self._drain()
        finally:
            self.cpu_seconds += job.cpu_seconds()
            for pid in list(self._processes):
                self._forget(pid)
            job.close()
            self._job = self._first = None

    def sample(self) -> Sample:
        living = self._living().values()
        cpu_seconds = self.cpu_seconds + (self._job.cpu_seconds() if self._job else 0.0)
        return Sample(cpu_seconds, sum(process.memory()[0] for process in living), len(living))

    def is_writing(self, paths: Collection[str]) -> bool:
        return any(map(_is_open_for_writing, paths))

    def _living(self) -> dict[int, job_object.Process]:
        if self._job is None:
            return {}
        pids = set(self._job.pids())
        for pid in self._processes.keys() - pids:
            self._forget(pid)
        for pid in pids - self._processes.keys():
            if process := self._job.open(pid):
                self._processes[pid] = process
                process.give_way()
        return self._processes

    def _forget(self, pid: int) -> None:
        process = self._processes.pop(pid)
        self._suspended.discard(pid)
        self.peak_memory = max(self.peak_memory, process.memory()[1])
        # Unlike SIGTERM, Ctrl-C lets a process run on for a moment. One that died of it may have been in mid-write.
        self.crashed |= (process.exit_code() or 0) >= _FIRST_EXCEPTION_CODE
        process.close()

    def _reap(self) -> None:
        if self._job and self._first and (status := self._first.returncode) is not None:
            self.status = status
            self.alive = bool(self._living() or self._job.pids())

    def _kill_all(self, job: job_object.JobObject) -> None:
        deadline = time.monotonic() + _KILL_PATIENCE
        self._reap()
        while self.alive and not self.stuck:
            job.kill(_KILLED)
            time.sleep(_MOMENT / 4)
            self._reap()
            self.stuck = self.alive and time.monotonic() > deadline
        if self.stuck and self.status is None:
            self.status = _KILLED

    def _drain(self) -> None:
        """Each thread is seen to its end, even after a stream has passed its limit."""
        try:
            while self._open_pipes and not self.stuck:
                self._take_output(_KILL_PATIENCE)
        finally:
            while self._open_pipes and not self.stuck:
                self._take_output(_KILL_PATIENCE, keep=False)

    def _take_output(self, patience: float, *, keep: bool = True) -> None:
        try:
            capture, data = self._output.get(timeout=patience)
        except queue.Empty:
            # A process outside the job has been handed the pipe.
            self.stuck = True
            return
        if not data:
            self._open_pipes -= 1
        elif keep:
            capture.add(data)

    def _relay(self, pipe: IO[bytes], capture: Capture) -> None:
        with contextlib.suppress(OSError), pipe:
            while data := pipe.read(_CHUNK):
                self._output.put((capture, data))
                self._host.ring()
        self._output.put((capture, b""))

    def _ring_at_exit(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        self._host.ring()


def _in_thread(function: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _create_suspended(
    command: list[str], environment: dict[str, str], stdin: str, *, joins_streams: bool
) -> subprocess.Popen[bytes]:
    """Suspended, so that it can start nothing before it is in the Job Object."""
    variables = commands.job_environment(os.environ, environment)
    found = os.path.abspath(commands.locate(command[0], variables["PATH"]))
    program, line = commands.command_line(found, command[1:], os.environ["SYSTEMROOT"])
    hidden = subprocess.STARTUPINFO(dwFlags=subprocess.STARTF_USESHOWWINDOW, wShowWindow=subprocess.SW_HIDE)
    with open(stdin, "rb") as source:
        try:
            return subprocess.Popen(
                line,
                bufsize=0,
                executable=program,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if joins_streams else subprocess.PIPE,
                env=variables,
                startupinfo=hidden,
                creationflags=_CREATE_SUSPENDED,
            )
        except ValueError as error:
            message = f"no program can be given this command or environment: {error}"
            raise JobError(Reason.INPUT_INVALID, message) from None
        except OSError as error:
            if error.winerror in _MACHINE_FAULTS:
                raise
            raise programs.start_fault(command[0], "", error) from None


def _is_open_for_writing(path: str) -> bool:
    """Windows then refuses a reader that will not share the file with a writer."""
    access = ctypes.c_uint32(_GENERIC_READ)
    handle = job_object.kernel32.CreateFileW(path, access, _SHARE_ALL_BUT_WRITE, None, _OPEN_EXISTING, 0, None)
    if handle.value == job_object.Handle(-1).value:
        return ctypes.get_last_error() == _SHARING_VIOLATION
    job_object.kernel32.CloseHandle(handle)
    return False
