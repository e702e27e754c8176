import pytest

from tests.faults.scene import Scene
from tests.support.grid import running_grid
from tests.support.ledger import Ledger


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


@pytest.fixture(scope="module")
def stage(servers, tmp_path_factory):
    """A grid without workers, for one file's tests."""
    with running_grid(servers, tmp_path_factory.mktemp("grid"), workers=0) as grid:
        yield grid


@pytest.fixture
def scene(stage):
    with Scene(stage) as own:
        yield own
