import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from idlegrid_model.mount_calls import NOBODY_SERVES, WINDOW, WORKER_NUMBER_BYTES
from idlegrid_runtime.problems import problem_middleware
from idlegrid_runtime.signing import Signer
from idlegrid_warehouse.mounts import MountRelay
from tests.support.waiting import wait_until_async

SIGNER, ID, MARK = Signer("key"), "1" * 32, b"marked!!"


def url(access, owner="ada"):
    return SIGNER.sign(access, "main", "mounts", ID, owner)


@pytest.fixture
async def http():
    application, relay = web.Application(middlewares=[problem_middleware]), MountRelay(SIGNER, "main")
    application.add_routes(relay.routes())
    async with TestClient(TestServer(application)) as client:
        yield client
        await relay.close()


async def serve(http):
    client = await http.ws_connect(url("write") + "&serves=true")
    await client.send_bytes(MARK)

    async def is_served():
        async with http.get(url("read")) as response:
            return response.status != NOBODY_SERVES

    await wait_until_async(is_served)
    return client


async def use(http):
    worker = await http.ws_connect(url("read"))
    assert await worker.receive_bytes() == MARK
    return worker


async def test_a_worker_can_neither_serve_nor_reach_another_users_mount(http):
    await serve(http)
    for address, status in ((url("read") + "&serves=true", 403), (url("read", "grace"), NOBODY_SERVES)):
        with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
            await http.ws_connect(address)
        assert refusal.value.status == status


async def test_a_worker_beyond_its_window_waits_and_holds_up_no_other(http):
    client, greedy, other = await serve(http), await use(http), await use(http)
    for number in range(WINDOW + 1):
        await greedy.send_bytes(b"%d" % number)
    passed = [await client.receive_bytes() for _ in range(WINDOW)]
    await other.send_bytes(b"other")
    await client.send_bytes(await client.receive_bytes() + b"'s answer")
    assert await other.receive_bytes() == b"other's answer"
    await client.send_bytes(passed[0])
    assert (await client.receive_bytes())[WORKER_NUMBER_BYTES:] == b"%d" % WINDOW


async def test_workers_are_hung_up_on_when_their_client_goes(http):
    client, worker = await serve(http), await use(http)
    await client.close()
    assert (await worker.receive()).type is not aiohttp.WSMsgType.BINARY
