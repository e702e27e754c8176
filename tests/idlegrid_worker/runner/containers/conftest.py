import os
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from idlegrid_worker.removal import remove
from tests.idlegrid_worker.runner.containers.image_grid import ImageGrid
from tests.idlegrid_worker.runner.containers.registry import running_registry
from tests.idlegrid_worker.runner.containers.rig import Rig


@pytest.fixture(scope="session")
def rigs():
    with ExitStack() as stack:
        registry = stack.enter_context(running_registry())

        @cache
        def make(name):
            if (as_root := name.endswith("-as-root")) and os.getuid() != 0:
                pytest.skip("needs root")
            root = Path(tempfile.mkdtemp(prefix="rig")).resolve()
            stack.callback(remove, str(root))
            rig = Rig(name.removesuffix("-as-root"), root, registry, as_root=as_root)
            stack.callback(rig.close)
            return rig

        yield make


@pytest.fixture(scope="module", params=["podman", "apptainer", pytest.param("podman-as-root", marks=pytest.mark.slow)])
def rig(request, rigs):
    return rigs(request.param)


@pytest.fixture
async def images(rig):
    """With no worker yet."""
    async with ImageGrid(rig) as grid:
        yield grid
