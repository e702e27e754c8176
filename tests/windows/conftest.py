"""These tests need Wine and a large download, so only `make test-windows` runs them."""

from pathlib import Path

import pytest

from tests.idlegrid_worker.scripted_grid import ScriptedGrid
from tests.windows.wine import running_wine, windows_path

_HERE = Path(__file__).parent


def pytest_ignore_collect(config):
    named = (Path(config.invocation_params.dir, argument.partition("::")[0]).resolve() for argument in config.args)
    return None if any(path.is_relative_to(_HERE.resolve()) for path in named) else True


class WineGrid(ScriptedGrid):
    def __init__(self, folder, wine):
        super().__init__(folder)
        self.wine = wine
        self.python = windows_path(wine.python)

    def launch(self, *options, env=None):
        own = ("--name", "pc", "--cpus", "2", "--dir", windows_path(self.worker_folder), "--policy", "dedicated")
        command = (self.wine.python, "-m", "idlegrid_worker", "start", *own, *options)
        env = {"IDLEGRID_JOIN_TOKEN": self.token, **(env or {})}
        self.worker = self.wine.start(*command, log=self.folder / "worker.log", env=env)
        self._workers.append(self.worker)
        return self.worker

    def owner(self, command, *options):
        folder = windows_path(self.worker_folder)
        return self.wine.run(self.wine.python, "-m", "idlegrid_worker", command, "--dir", folder, *options).stdout


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    with running_wine(tmp_path_factory.mktemp("venv")) as running:
        yield running


@pytest.fixture
async def scripted(tmp_path, wine):
    """With no worker yet."""
    async with WineGrid(tmp_path, wine) as grid:
        yield grid


@pytest.fixture
async def working(scripted):
    """With a Windows worker of two CPUs."""
    await scripted.start_worker()
    return scripted
