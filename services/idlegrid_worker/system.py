"""All that the agent asks of its operating system beyond portable Python. This is the POSIX version."""

import asyncio
import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping

import idlegrid_model
from idlegrid_worker.runner import descendants

_RUNNER = "import sys; sys.path += sys.argv[2:]; from idlegrid_worker.runner.main import main; main(sys.argv[1])"
_M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def total_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def share_one_heap() -> None:
    """Before any thread starts. glibc would give each its own, from which `release_memory` frees little."""
    if mallopt := getattr(_libc, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Hands back to the machine's owner what large transfers have left on the heap."""
    if malloc_trim := getattr(_libc, "malloc_trim", None):
        malloc_trim(ctypes.c_size_t(0))


def new_event_loop() -> asyncio.AbstractEventLoop:
    import uvloop

    return uvloop.new_event_loop()


def on_stop_signal(callback: Callable[[], None]) -> None:
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGTERM, signal.SIGINT, *hang_up):
        asyncio.get_running_loop().add_signal_handler(number, callback)


class RunnerProcesses:
    """Starts runners, and sees that the job of one that is killed does not live on."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._pids: set[int] = set()
        self._starting = threading.Lock()
        self._burying = threading.Lock()
        # Children inherited through `exec` are not ours to end, and neither are their orphans.
        self._adopts = not descendants.children()
        if self._adopts:
            descendants.adopt_orphans()

    def start_runner(self, scratch: str) -> tuple[subprocess.Popen[bytes], socket.socket]:
        """In a session of its own, so that it outlives a signal to the agent's group and can end its job."""
        roots = {os.path.dirname(os.path.dirname(file)) for file in (__file__, idlegrid_model.__file__)}
        command = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _RUNNER, scratch, *roots]
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure, self._starting:
            on_failure.enter_context(ours)
            process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=self._environment,
                cwd="/",
                start_new_session=True,
            )
            self._pids.add(process.pid)
            on_failure.pop_all()
        return process, ours

    def bury(self, process: subprocess.Popen[bytes]) -> None:
        """Blocks until a runner whose socket has closed is gone, and with it any job that it left behind."""
        process.wait()
        self._pids.discard(process.pid)
        with self._burying:
            while self._adopts and process.returncode != 0 and self._kill_orphans():
                pass

    def _kill_orphans(self) -> bool:
        children = descendants.children()
        with self._starting:
            orphans = set(children) - self._pids
        killed = False
        for pid in orphans:
            with contextlib.suppress(ProcessLookupError, PermissionError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                killed = True
        return killed
