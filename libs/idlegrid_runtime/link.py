"""One unbroken stretch of contact with the broker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage
from aio_pika.exceptions import CONNECTION_EXCEPTIONS, ChannelInvalidStateError
from yarl import URL

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime import topology
from idlegrid_runtime.topology import QueuePlan

REPLY_QUEUE = "amq.rabbitmq.reply-to"
_BROKER_ERRORS = (*CONNECTION_EXCEPTIONS, ChannelInvalidStateError, TimeoutError)

# The broker gives a frozen service up after three of these.
_HEARTBEAT_SECONDS = 5
# A memory alarm blocks publishes for ever.
_PUBLISH_TIMEOUT = 30.0
_CONNECT_TIMEOUT = 10.0

Receiver = Callable[[AbstractIncomingMessage], Awaitable[None]]


class Link:
    """Two connections, because a broker that blocks publishers blocks everything else on their connection."""

    def __init__(self, publisher: AbstractChannel, consumer: AbstractConnection) -> None:
        self._publisher = publisher
        self._consumer = consumer
        self._channels: list[AbstractChannel] = []
        self._broken = asyncio.Event()
        self._cause = ""
        self._watch(publisher)

    async def until_broken(self) -> None:
        await self._broken.wait()
        raise UnavailableError(self._cause)

    async def publish(self, exchange: str, key: str, message: aio_pika.Message) -> None:
        """Returns once the broker has confirmed it. After an error it may still have been stored."""
        try:
            target = await self._publisher.get_exchange(exchange, ensure=False)
            async with asyncio.timeout(_PUBLISH_TIMEOUT):
                await target.publish(message, key, mandatory=False)
        except _BROKER_ERRORS as error:
            self._break(f"a publish failed: {error!r}")
            raise UnavailableError("the grid's message broker is not answering") from error

    async def consume(self, plan: QueuePlan, receiver: Receiver, *, prefetch: int, priority: int = 0) -> None:
        with broker_errors():
            channel = await self._consumer.channel(publisher_confirms=False)
            self._watch(channel)
            await channel.set_qos(prefetch)
            queue = await topology.declare(channel, plan)
            underlying = await channel.get_underlay_channel()
            underlying.on_consumer_cancel_callbacks.add(lambda frame: self._break(f"{queue.name} was deleted"))
            # A private queue goes with its connection, so nothing in it could be delivered again.
            await queue.consume(receiver, no_ack=plan.private, arguments={"x-priority": priority})

    def _watch(self, channel: AbstractChannel) -> None:
        # A channel that nothing refers to is closed.
        self._channels.append(channel)
        channel.close_callbacks.add(lambda sender, error: self._break(f"the channel closed: {error!r}"))

    def _break(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._broken.set()


@contextmanager
def broker_errors() -> Iterator[None]:
    """Only around calls to the broker: its library raises types as common as RuntimeError, and so do our bugs."""
    try:
        yield
    except _BROKER_ERRORS as error:
        raise UnavailableError(repr(error)) from error


@asynccontextmanager
async def open_link(url: str, name: str, on_reply: Receiver) -> AsyncIterator[Link]:
    async with AsyncExitStack() as stack:
        with broker_errors():
            publishing, consuming = [await _connect(stack, url, f"{name} {role}") for role in ("publisher", "consumer")]
            publisher = await publishing.channel(publisher_confirms=True)
            await topology.declare_shared(publisher)
            replies = await publisher.get_queue(REPLY_QUEUE, ensure=False)
            await replies.consume(on_reply, no_ack=True)
        yield Link(publisher, consuming)


async def _connect(stack: AsyncExitStack, url: str, name: str) -> AbstractConnection:
    address = URL(url).update_query(heartbeat=_HEARTBEAT_SECONDS, name=f"idlegrid {name}")
    connection = await aio_pika.connect(address, timeout=_CONNECT_TIMEOUT)
    stack.push_async_callback(_close, connection)
    return connection


async def _close(connection: AbstractConnection) -> None:
    with suppress(*_BROKER_ERRORS):
        await asyncio.wait_for(connection.close(), 2)
