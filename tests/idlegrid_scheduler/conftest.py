import pytest

from tests.support.floor import Floor
from tests.support.market import Market, Timeline


@pytest.fixture
def market():
    return Market()


@pytest.fixture
def timeline():
    return Timeline()


@pytest.fixture
def floor():
    return Floor()
