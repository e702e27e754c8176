"""These tests need Wine and a large download, so only `make test-windows` runs them."""

import asyncio
import json
from pathlib import Path

import pytest

from idlegrid_model.files import log_name
from tests.idlegrid_worker.scripted_grid import APPLICATION, ScriptedGrid
from tests.support.waiting import wait_until_async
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

    async def owner(self, command):
        """`idlegrid worker COMMAND`, run by Windows Python."""
        arguments = ("worker", command, "--json", "--dir", windows_path(self.worker_folder))
        return json.loads((await asyncio.to_thread(self.wine.idlegrid, *arguments)).stdout)

    async def until(self, condition):
        """Under Wine, and at a job's priority, setting up an environment can take minutes on a busy machine."""
        await wait_until_async(lambda: condition() or self.worker.poll() is not None, timeout=240)
        return await super().until(condition)

    async def assign_python(self, code, *arguments, **step):
        [job] = await self.assign(run=[self.python, "-c", code, *arguments], **step)
        return job

    async def run_python(self, code, *arguments, **step):
        return await self.result(await self.assign_python(code, *arguments, **step))

    async def printed(self, job, text=b"ready"):
        await self.until(lambda: text in self.warehouse.logs[log_name(APPLICATION, job, 1, "stdout")])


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
