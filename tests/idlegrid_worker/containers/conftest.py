import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from tests.idlegrid_worker import scripted_grid
from tests.idlegrid_worker.containers.rig import Rig


@pytest.fixture(scope="package")
def rigs():
    with ExitStack() as stack:

        @cache
        def make(name):
            root = Path(tempfile.mkdtemp(prefix="rig"))
            stack.callback(shutil.rmtree, root)
            rig = Rig(name.removesuffix("-as-root"), root, as_root=name.endswith("-as-root"))
            stack.callback(rig.close)
            return rig

        yield make


@pytest.fixture(params=["podman", "apptainer"])
def rig(request, rigs):
    return rigs(request.param)


class ImageGrid(scripted_grid.ScriptedGrid):
    """Its workers use the rig's engine, and its jobs the rig's image."""

    def __init__(self, rig):
        super().__init__(Path(tempfile.mkdtemp(dir=rig.root)))
        self.rig = rig
        rig.hand_over(self.folder)

    def launch(self, *options, env=None):
        options = ("--containers", self.rig.kind, "--share", self.rig.share, *options)
        return super().launch(*options, env={**self.rig.environment, **(env or {})})

    async def assign(self, script=None, **step):
        run = {"run": ["sh", "-c", script]} if script else {}
        return await super().assign(**{"image": self.rig.image, **run, **step})

    async def job_file(self, name):
        """Waits until a running job has made it."""
        return (await self.until(lambda: list(self.worker_folder.glob(f"slots/*/job/{name}"))))[0]


@pytest.fixture
async def images(rig, monkeypatch):
    """With no worker yet."""
    monkeypatch.setattr(scripted_grid, "WORKER", (*rig.prefix, *scripted_grid.WORKER))
    async with ImageGrid(rig) as grid:
        yield grid
