import pytest

from tests.support.ledger import Ledger


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)
