import asyncio

import pytest
from aiohttp import web

from idlegrid_model.addresses import WORKER_SOCKET_PATH
from idlegrid_model.protocol import PROTOCOL, Heartbeat, Hello, Welcome
from idlegrid_worker.connection import dialling
from idlegrid_worker.connection.dialling import first_to_answer


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(dialling, "HEAD_START", 0.01)


async def test_one_address_is_dialled_again_while_its_replicas_are_frozen():
    dials = []

    async def dial(url):
        dials.append(asyncio.current_task())
        return url if len(dials) == 4 else await asyncio.Future()

    assert await first_to_answer(["shared"], dial, pytest.fail, again=True) == "shared"
    assert [each.cancelling() for each in dials] == [1, 1, 1, 0]


@pytest.mark.parametrize("urls", [["crowded"], ["crowded", "its other address"]])
async def test_a_crowded_gateway_is_dialled_once(urls):
    dialled = []

    async def dial(url):
        dialled.append(url)
        await asyncio.sleep(5 * dialling.HEAD_START)
        return url

    assert await first_to_answer(urls, dial, pytest.fail, again=False) == "crowded"
    assert dialled == ["crowded"]


async def test_a_silent_address_is_passed_over_though_no_freeze_was_suspected(monkeypatch):
    monkeypatch.setattr(dialling, "CROWDED_HEAD_START", 0.02)

    async def dial(url):
        return url if url == "sound" else await asyncio.Future()

    assert await first_to_answer(["frozen", "sound"], dial, pytest.fail, again=False) == "sound"


async def test_a_slow_dial_is_not_cut_short_and_a_spare_success_is_discarded():
    answer, dialled, discarded = asyncio.Event(), [], []

    async def dial(url):
        dialled.append(url)
        if len(dialled) == 2:
            answer.set()
        await answer.wait()
        return url

    assert {await first_to_answer(["a", "b"], dial, discarded.append, again=True), *discarded} == {"a", "b"}


async def test_addresses_that_refuse_are_each_dialled_once():
    dialled = []

    async def dial(url):
        dialled.append(url)
        raise ConnectionError(url)

    with pytest.raises(ConnectionError, match="a"):
        await first_to_answer(["a", "b", "c"], dial, pytest.fail, again=True)
    assert dialled == ["a", "b", "c"]


@pytest.mark.parametrize("told_by", [Welcome, Heartbeat])
async def test_a_worker_moves_to_a_gateway_that_it_was_told_of(scripted, told_by):
    other = await scripted.serve([web.get(WORKER_SOCKET_PATH, scripted.connect)])
    await scripted.start_worker()
    await scripted.send(told_by(gateways=[f":{other.rpartition(':')[2]}"]))
    await scripted.socket.send_bytes(b'{"type": "Weather"}')
    assert (await scripted.run("true")).outcome == "succeeded"
    await scripted.stop_first_server()
    await scripted.until(lambda: len(scripted.sent(Hello)) == 2)
    assert (await scripted.run("true")).outcome == "succeeded"


async def test_a_gateway_that_speaks_an_unknown_version_is_refused(scripted):
    scripted.welcome = Welcome(protocol=PROTOCOL.current + 1)
    scripted.launch()
    assert await scripted.exit_status() == 3
    assert "upgrade idlegrid" in scripted.log
