"""The runner's operating system."""

import os
import sys

from idlegrid_worker.runner.files.streams import Capture
from idlegrid_worker.runner.messages import Request
from idlegrid_worker.runner.sandbox import GATE
from idlegrid_worker.runner.tree import Tree

__all__ = ["Host"]

if sys.platform == "win32":
    from idlegrid_worker.runner.windows.tree import WindowsHost as Host
else:
    from idlegrid_worker.runner.posix.tree import BrakedTree, prepare

    class Host:
        def __init__(self) -> None:
            """Readies this process to be a parent of jobs."""
            self._wakeup = prepare()

        def new_tree(self, request: Request, stdout: Capture, stderr: Capture) -> Tree:
            if sys.platform == "darwin":
                from idlegrid_worker.runner.posix.macos import MacTree

                return MacTree(self._wakeup, request, stdout, stderr)
            if sys.platform == "linux" and "image" in request:
                from idlegrid_worker.runner.containers.tree import ContainerTree

                return ContainerTree(request, self._wakeup, stdout, stderr)
            if sys.platform == "linux" and "ranks" in request:
                from idlegrid_worker.runner.ranks.tree import RankTree

                return RankTree(request, self._wakeup, stdout, stderr)
            if sys.platform == "linux" and "wasm" in request and os.path.isdir(GATE):
                from idlegrid_worker.runner.wasm.tree import ForkedTree, MountedForkedTree

                return (MountedForkedTree if "mounts" in request else ForkedTree)(self._wakeup, stdout, stderr)
            if sys.platform == "linux" and "mounts" in request:
                from idlegrid_worker.runner.mounts import MountedTree

                return MountedTree(self._wakeup, stdout, stderr)
            return BrakedTree(self._wakeup, stdout, stderr)
