"""How a job finds its module."""

import os

from idlegrid_model.modules import Build
from idlegrid_worker.runner.messages import Request


def use_module(request: Request, build: Build, root: str) -> None:
    environment = request["environment"]
    request["module"] = environment["IDLEGRID_MODULE"] = root
    environment["PATH"] = os.pathsep.join((root, f"{root}/bin", environment["PATH"]))
