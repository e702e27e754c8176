"""The runner's operating system."""

from idlegrid_worker.runner import posix
from idlegrid_worker.runner.messages import Request
from idlegrid_worker.runner.streams import Capture
from idlegrid_worker.runner.tree import Tree


class Host:
    def __init__(self) -> None:
        """Readies this process to be a parent of jobs."""
        self._wakeup = posix.prepare()

    def new_tree(self, request: Request, stdout: Capture, stderr: Capture) -> Tree:
        if "image" in request:
            from idlegrid_worker.runner.containers import container_tree

            return container_tree(request, self._wakeup, stdout, stderr)
        return posix.ProcessTree(self._wakeup, stdout, stderr)
