"""A job's processes, in a container."""

from idlegrid_worker.errors import machine_fault
from idlegrid_worker.runner.messages import Request
from idlegrid_worker.runner.streams import Capture
from idlegrid_worker.runner.tree import Tree


def container_tree(request: Request, wakeup: int, stdout: Capture, stderr: Capture) -> Tree:
    raise machine_fault("it has no container engine")
