import pytest

from idlegrid_coordinator import stewards
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model.ids import partition_of_user
from idlegrid_runtime.store import Store
from tests.support.sim import USER, Sim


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


@pytest.fixture
def take_over(tables):
    """Loads the user's partition, as a new owner would."""

    async def take_over():
        number = partition_of_user(USER.user)
        journal = Journal(tables, number)
        return journal, stewards.steward_for(number, journal, await journal.take_over())

    return take_over
