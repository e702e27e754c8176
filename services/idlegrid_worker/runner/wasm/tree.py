"""A WebAssembly job in Linux's sandbox, which shows no Python to start: its host is a fork of the runner."""

import os
import signal
import sys
from typing import NoReturn

from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.mounts import MountedTree
from idlegrid_worker.runner.posix.tree import HANDLED_BY_RUNNER, BrakedTree
from idlegrid_worker.runner.sandbox import kernel
from idlegrid_worker.runner.wasm import host

assert sys.platform == "linux"

_COULD_NOT_START = 126


class ForkedTree(BrakedTree):
    def _start_one(
        self, command: list[str], environment: dict[str, str], stdin: str, captures: tuple[Capture, Capture]
    ) -> None:
        writers = self._new_pipes(captures)
        with open(stdin, "rb", buffering=0) as source:
            # Or the child would swallow a signal that came before it had let go of the runner's handlers.
            signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_BY_RUNNER)
            try:
                if (pid := os.fork()) == 0:
                    _become_host(command, environment, [source.fileno(), *writers])
            finally:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, HANDLED_BY_RUNNER)
            self._pid, self.alive = pid, True
            os.setpgid(pid, pid)


class MountedForkedTree(MountedTree, ForkedTree):
    pass


def _become_host(command: list[str], environment: dict[str, str], sources: list[int]) -> NoReturn:
    """Gives up what starting a program would: the runner's descriptors, handlers and capabilities."""
    try:
        signal.set_wakeup_fd(-1)
        for number in HANDLED_BY_RUNNER:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for target, source in enumerate(sources):
            os.dup2(source, target)
        os.closerange(len(sources), os.sysconf("SC_OPEN_MAX"))
        kernel.drop_capabilities()
        kernel.set_option(kernel.DUMPABLE, 1)
        os.environ.clear()
        os.environ.update(environment)
        host.main(command)
    finally:
        os._exit(_COULD_NOT_START)
