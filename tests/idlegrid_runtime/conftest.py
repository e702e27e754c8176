import pytest

from idlegrid_runtime.store import Store


@pytest.fixture
async def store(backends):
    store = Store(backends.mongo_url, f"{backends.database}_coordinator")
    yield store
    store.close()
