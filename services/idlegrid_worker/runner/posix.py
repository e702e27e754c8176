"""Starts, watches and ends a job's processes. All of the runner's POSIX calls are here or in `descendants`."""

import contextlib
import errno
import os
import select
import signal
import sys
import time

from idlegrid_model.states import Reason
from idlegrid_worker.errors import JobError
from idlegrid_worker.runner import descendants, programs
from idlegrid_worker.runner.channel import CHANNEL, receive
from idlegrid_worker.runner.messages import STOP, TIMEOUT, Reply
from idlegrid_worker.runner.streams import Capture

GRACE = 2.0
"""Between SIGTERM and SIGKILL."""

_PUBLISH_AFTER = 0.05
_KILL_PATIENCE = 5.0
_LONGEST_POLL = 3600.0
_CHUNK = 1 << 16
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_MACHINE_FAULTS = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO)

# Python ignores these, and a program would inherit that.
_IGNORED_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ)


def prepare() -> int:
    """Readies this process to be a parent of jobs. Returns a descriptor that is readable after any signal."""
    descendants.adopt_orphans()
    wakeup, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # Only the agent says when to stop. Unlike SIG_IGN, a handler is not inherited by jobs.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda *_: None)
    return wakeup


class ProcessTree:
    """One job's process, and all that it starts."""

    def __init__(self, wakeup: int, stdout: Capture, stderr: Capture, reply: Reply) -> None:
        self._wakeup = wakeup
        self._captures = (stdout, stderr)
        self._reply = reply
        self._pipes: dict[int, Capture] = {}
        self._pid = 0
        self._alive = False
        self._cpu_seconds = 0.0
        self._peak_memory = 0

    def run(self, command: list[str], environment: dict[str, str], stdin: str, timeout: float | None) -> None:
        """Fills in the reply. However this ends, no process of the job is left."""
        program = programs.locate(command[0], environment["PATH"])
        started = time.monotonic()
        try:
            self._spawn(program, command, environment, stdin)
            self._watch(started, timeout)
        finally:
            self._kill_all()
            self._reply["usage"] = (time.monotonic() - started, self._cpu_seconds, self._peak_memory)
            self._drain()
        # With `#!/usr/bin/env`, it is env that fails to find the interpreter.
        if self._reply.get("status") == 127 and (fault := programs.script_fault(program, environment["PATH"])):
            raise fault

    def _spawn(self, program: str, command: list[str], environment: dict[str, str], stdin: str) -> None:
        # Pipes rather than files, which `echo > /dev/stderr` would truncate.
        sources = [os.open(stdin, os.O_RDONLY)]
        try:
            for capture in self._captures:
                reader, writer = os.pipe()
                self._pipes[reader] = capture
                sources.append(writer)
            self._pid = _spawn(program, command, environment, sources)
            self._alive = True
        finally:
            for source in sources:
                os.close(source)

    def _watch(self, started: float, timeout: float | None) -> None:
        poller = select.poll()
        for descriptor in (CHANNEL, self._wakeup, *self._pipes):
            poller.register(descriptor, select.POLLIN)
        deadline = float("inf") if timeout is None else started + timeout
        if not self._follow(poller, min(deadline, started + _PUBLISH_AFTER)):
            return
        for capture in self._captures:
            capture.publish()
        if not self._follow(poller, deadline):
            return
        self._reply.setdefault("interrupted", TIMEOUT)
        descendants.terminate(self._pid)
        deadline = time.monotonic() + GRACE
        while self._alive and time.monotonic() < deadline:
            self._poll(poller, deadline)

    def _follow(self, poller: "select.poll", deadline: float) -> bool:
        """Until the process ends, the agent says STOP or the deadline passes. True if it is still running."""
        while "status" not in self._reply and "interrupted" not in self._reply and time.monotonic() < deadline:
            self._poll(poller, deadline)
        return "status" not in self._reply

    def _poll(self, poller: "select.poll", deadline: float) -> None:
        for descriptor, _ in poller.poll(max(0.0, min(deadline - time.monotonic(), _LONGEST_POLL)) * 1000):
            if descriptor == self._wakeup:
                os.read(descriptor, _CHUNK)
                self._reap()
            elif descriptor == CHANNEL:
                if receive() == STOP and "status" not in self._reply:
                    self._reply.setdefault("interrupted", STOP)
            elif data := os.read(descriptor, _CHUNK):
                self._pipes[descriptor].add(data)
            else:
                poller.unregister(descriptor)
                del self._pipes[descriptor]
                os.close(descriptor)

    def _reap(self) -> None:
        while self._alive:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                # Orphans become our children, so with no child there is no descendant.
                self._alive = False
                return
            if pid == 0:
                return
            self._cpu_seconds += usage.ru_utime + usage.ru_stime
            self._peak_memory = max(self._peak_memory, usage.ru_maxrss * _MAXRSS_UNIT)
            if pid == self._pid:
                self._reply.setdefault("status", os.waitstatus_to_exitcode(status))

    def _kill_all(self) -> None:
        deadline = time.monotonic() + _KILL_PATIENCE
        while self._alive:
            descendants.kill(self._pid)
            if select.select([self._wakeup], [], [], 0.05)[0]:
                os.read(self._wakeup, _CHUNK)
            self._reap()
            if self._alive and time.monotonic() > deadline:
                # It is stuck in the kernel, or has become another user's.
                self._reply.setdefault("status", -signal.SIGKILL.value)
                self._reply["spent"] = True
                return

    def _drain(self) -> None:
        try:
            for descriptor, capture in self._pipes.items():
                os.set_blocking(descriptor, False)
                with contextlib.suppress(BlockingIOError):
                    while not self._alive and (data := os.read(descriptor, _CHUNK)):
                        capture.add(data)
        finally:
            for descriptor in self._pipes:
                os.close(descriptor)


def _spawn(program: str, command: list[str], environment: dict[str, str], sources: list[int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(sources)]
    try:
        return os.posix_spawn(
            program, command, environment, file_actions=actions, setsid=True, setsigdef=_IGNORED_SIGNALS
        )
    except ValueError as error:
        raise JobError(Reason.INPUT_INVALID, f"no program can be given this command or environment: {error}") from None
    except OSError as error:
        if error.errno in _MACHINE_FAULTS:
            raise
        if error.errno == errno.E2BIG:
            message = "the command or its environment is too long for the worker's system; pass long text in a file"
            raise JobError(Reason.INPUT_INVALID, message) from None
        if error.errno == errno.ENOEXEC and programs.is_bare_script(program):
            return _spawn("/bin/sh", ["sh", program, *command[1:]], environment, sources)
        raise programs.start_fault(program, environment["PATH"], error) from None
