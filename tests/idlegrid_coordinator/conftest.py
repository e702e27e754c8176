import pytest

from idlegrid_coordinator.tables import Tables
from idlegrid_runtime.store import Store
from tests.support.sim import Sim


@pytest.fixture
def sim():
    return Sim()


@pytest.fixture
async def tables(backends):
    store = Store(backends.mongo_url, backends.database)
    tables = Tables(store)
    await tables.create_indexes()
    yield tables
    store.close()
