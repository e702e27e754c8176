import pytest

from tests.support.sim import Sim


@pytest.fixture
def sim():
    return Sim()
