import pytest

from tests.support.market import Market, Timeline


@pytest.fixture
def market():
    return Market()


@pytest.fixture
def timeline():
    return Timeline()
