"""Jobs with an image. `tree` carries out the steps that `oci` or `apptainer` asks for."""

from idlegrid_worker.runner.messages import Request
from idlegrid_worker.runner.streams import Capture
from idlegrid_worker.runner.tree import Tree


def container_tree(request: Request, wakeup: int, stdout: Capture, stderr: Capture) -> Tree:
    from idlegrid_worker.runner.containers.tree import ContainerTree

    return ContainerTree(request, wakeup, stdout, stderr)
