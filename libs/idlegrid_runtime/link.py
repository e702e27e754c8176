"""One unbroken stretch of contact with the broker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage
from aio_pika.exceptions import CONNECTION_EXCEPTIONS, ChannelInvalidStateError
from yarl import URL

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime import topology
from idlegrid_runtime.topology import QueuePlan

REPLY_QUEUE = "amq.rabbitmq.reply-to"
BROKER_ERRORS = (*CONNECTION_EXCEPTIONS, ChannelInvalidStateError, TimeoutError)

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
        except BROKER_ERRORS as error:
            self._break(f"a publish failed: {error!r}")
            raise UnavailableError("the grid's message broker is not answering") from error

    async def consume(self, plan: QueuePlan, receiver: Receiver, *, prefetch: int, priority: int = 0) -> None:
        channel = await self._consumer.channel(publisher_confirms=False)
        self._watch(channel)
        await channel.set_qos(prefetch)
        queue = await topology.declare(channel, plan)
        underlying = await channel.get_underlay_channel()
        underlying.on_consumer_cancel_callbacks.add(lambda frame: self._break(f"{queue.name} was deleted"))
        await queue.consume(receiver, arguments={"x-priority": priority})

    def _watch(self, channel: AbstractChannel) -> None:
        # A channel that nothing refers to is closed.
        self._channels.append(channel)
        channel.close_callbacks.add(lambda sender, error: self._break(f"the channel closed: {error!r}"))

    def _break(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._broken.set()


@asynccontextmanager
async def open_link(url: str, name: str, on_reply: Receiver) -> AsyncIterator[Link]:
    async with AsyncExitStack() as stack:
        connections = []
        for role in ("publisher", "consumer"):
            connection = await aio_pika.connect(
                URL(url).update_query(heartbeat=_HEARTBEAT_SECONDS, name=f"idlegrid {name} {role}"),
                timeout=_CONNECT_TIMEOUT,
            )
            stack.push_async_callback(_close, connection)
            connections.append(connection)
        publisher = await connections[0].channel(publisher_confirms=True)
        await topology.declare_shared(publisher)
        replies = await publisher.get_queue(REPLY_QUEUE, ensure=False)
        await replies.consume(on_reply, no_ack=True)
        yield Link(publisher, connections[1])


async def _close(connection: AbstractConnection) -> None:
    with suppress(*BROKER_ERRORS):
        await asyncio.wait_for(connection.close(), 2)
