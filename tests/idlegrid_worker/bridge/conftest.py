from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from idlegrid_worker.connection.web import new_session


@pytest.fixture
async def serve():
    """Serves these routes on loopback, and returns their address."""
    async with AsyncExitStack() as stack:

        async def start(routes):
            application = web.Application(client_max_size=2**30)
            application.add_routes(routes)
            server = await stack.enter_async_context(TestServer(application))
            return str(server.make_url("")).rstrip("/")

        yield start


@pytest.fixture
async def http():
    async with new_session() as session:
        yield session
