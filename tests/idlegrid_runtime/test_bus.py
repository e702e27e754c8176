"""The bus and its topology, on a real broker."""

import asyncio
from contextlib import suppress

import aio_pika
import pytest

from idlegrid_model import routes
from idlegrid_model.errors import GridError, NotFoundError, UnavailableError
from idlegrid_model.messages import Quarantine
from idlegrid_model.storage import FindMissing
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.dialling import broker_errors
from tests.support.waiting import wait_until_async

ECHO = routes.warehouse("echo")


class Echo:
    """Stands where a warehouse would, and misbehaves on request."""

    def __init__(self, bus):
        self.bus = bus
        self.heard = []
        self.open = asyncio.Event()
        self.open.set()
        self.connections = 0
        self.listening = False

    async def run(self):
        self.connections += 1
        await self.open.wait()
        inbox = await self.bus.open_inbox(topology.warehouse_inbox("echo"))
        self.listening = True
        await self.bus.serve(inbox, self.handle)

    async def handle(self, message):
        word = message.worker if isinstance(message, Quarantine) else message.owner
        if word == "crash":
            raise ZeroDivisionError
        if word == "refuse":
            raise NotFoundError("no such thing")
        self.heard.append(word)
        return [word]


@pytest.fixture
async def echo(backends):
    echo = Echo(Bus(backends.amqp_url, "test"))
    running = asyncio.create_task(echo.bus.run([echo.run]))
    await wait_until_async(lambda: echo.listening)
    yield echo
    running.cancel()
    await asyncio.wait([running])


@pytest.fixture
async def channel(backends):
    async with await aio_pika.connect(backends.amqp_url) as connection:
        yield await connection.channel()


async def take_parked(channel):
    parked = await channel.get_queue(topology.PARKED_QUEUE)
    return await wait_until_async(lambda: parked.get(no_ack=True, fail=False), what="a parked message")


async def reconnect(echo, channel):
    before = echo.connections
    await channel.queue_delete(topology.warehouse_inbox("echo").name)
    await wait_until_async(lambda: echo.connections > before)
    await topology.declare(channel, topology.warehouse_inbox("echo"))


async def test_a_request_gets_its_answer_or_its_error(echo):
    assert await echo.bus.ask(ECHO, FindMissing("hello", [])) == ["hello"]
    with pytest.raises(NotFoundError, match="no such thing"):
        await echo.bus.ask(ECHO, FindMissing("refuse", []))
    with pytest.raises(GridError, match="its log has the cause"):
        await echo.bus.ask(ECHO, FindMissing("crash", []))


async def test_a_message_that_fails_or_cannot_be_read_is_parked_and_the_rest_flow_on(echo, channel):
    await echo.bus.send(ECHO, Quarantine("crash", ""))
    assert (await take_parked(channel)).type == "Quarantine"
    exchange = await channel.get_exchange(topology.EXCHANGE)
    await exchange.publish(aio_pika.Message(b"{", type="Pin", headers={"version": 1}), "kept.warehouse.echo")
    assert (await take_parked(channel)).body == b"{"
    assert await echo.bus.ask(ECHO, FindMissing("next", [])) == ["next"]


async def test_a_request_that_nobody_took_in_time_is_neither_handled_later_nor_parked(echo, channel):
    await echo.bus.ask(ECHO, FindMissing("first", []))
    echo.open.clear()
    await reconnect(echo, channel)
    with pytest.raises(UnavailableError, match="warehouse is not answering"):
        await echo.bus.ask(ECHO, FindMissing("late", []), timeout=0.2)
    await echo.bus.send(ECHO, Quarantine("crash", ""))
    echo.open.set()
    assert (await take_parked(channel)).type == "Quarantine"
    assert echo.heard == ["first"]


async def test_a_cancellation_that_the_brokers_library_drops_still_ends_the_task():
    async def call_the_broker():
        with broker_errors(), suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    task = asyncio.create_task(call_the_broker())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
