import pytest

from tests.idlegrid_worker.scripted_grid import ScriptedGrid


@pytest.fixture
async def scripted(tmp_path):
    """With no worker yet."""
    async with ScriptedGrid(tmp_path) as grid:
        yield grid


@pytest.fixture
async def working(scripted):
    """With a worker of two CPUs, for this test alone."""
    await scripted.start_worker()
    return scripted
