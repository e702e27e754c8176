import pytest

from tests.idlegrid_warehouse.depot import running_depot


@pytest.fixture
async def depot(servers, tmp_path):
    async with running_depot(servers, tmp_path) as running:
        yield running
