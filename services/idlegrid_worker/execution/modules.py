"""How a job finds its module."""

import os
from collections.abc import Container

import msgspec

from idlegrid_model.modules import Build
from idlegrid_worker.errors import machine_fault
from idlegrid_worker.machine.gpus import VISIBLE_DEVICES
from idlegrid_worker.runner.messages import Request

# Python should neither read the packages of the worker's account nor try to write to the cache.
_PYTHON_KEEPS_TO_ITSELF = {"PYTHONNOUSERSITE": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def use_module(request: Request, build: Build, root: str, own_variables: Container[str] = ()) -> None:
    """`own_variables` are those that the job sets itself. Raises JobError."""
    environment = request["environment"]
    folders = _activate(request, root, own_variables) if build.environment else [root, f"{root}/bin"]
    request["module"] = environment["IDLEGRID_MODULE"] = root
    environment["PATH"] = os.pathsep.join((*folders, environment["PATH"]))


def _activate(request: Request, root: str, own_variables: Container[str]) -> list[str]:
    """Returns the folders that go on PATH."""
    from idlegrid_worker.environments.activation import activation_of, search_path, wrapper

    try:
        activation = activation_of(root)
    except (OSError, msgspec.DecodeError) as error:
        raise machine_fault(error) from None
    for name, value in (_PYTHON_KEEPS_TO_ITSELF | activation.variables).items():
        if name not in own_variables and name != VISIBLE_DEVICES and not name.startswith("IDLEGRID_"):
            request["environment"][name] = value
    request["environment"]["CONDA_PREFIX"] = os.path.normpath(root)
    if activation.has_scripts:
        request["program"] = request["command"][0]
        request["command"] = [*wrapper("image" in request), *request["command"]]
    return search_path(root)
