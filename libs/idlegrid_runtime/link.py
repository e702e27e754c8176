"""One unbroken stretch of contact with the broker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import aio_pika
import structlog
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage
from aio_pika.exceptions import ChannelNotFoundEntity

from idlegrid_model.errors import UnavailableError
from idlegrid_runtime import mending, topology
from idlegrid_runtime.brokers import Brokers
from idlegrid_runtime.dialling import broker_errors, connect, dial
from idlegrid_runtime.senders import Senders
from idlegrid_runtime.topology import REPLY_QUEUE, QueuePlan

log = structlog.get_logger()

# A memory alarm blocks publishes for ever.
_PUBLISH_TIMEOUT = 30.0
# A node that is cut off from its cluster accepts connections, and then hangs.
_DECLARE_TIMEOUT = 30.0
_LEADER_TIMEOUT = 10.0

Receiver = Callable[[AbstractIncomingMessage], Awaitable[None]]


class Link:
    """Two connections, because a broker that blocks publishers blocks everything else on their connection."""

    def __init__(
        self,
        publisher: AbstractChannel,
        notifier: AbstractChannel,
        consumer: AbstractConnection,
        suspects: list[QueuePlan],
        user_id: str | None,
    ) -> None:
        self._user_id = user_id
        self._notifier = notifier
        self._suspects = suspects
        self._publisher = publisher
        self._consumer = consumer
        self._channels: list[AbstractChannel] = []
        self._broken = asyncio.Event()
        self._cause = ""
        self._watch(publisher)
        self._watch(notifier)

    async def until_broken(self) -> None:
        await self._broken.wait()
        raise UnavailableError(self._cause)

    async def publish(self, exchange: str, key: str, message: aio_pika.Message) -> None:
        """Returns once the broker has confirmed it. After an error it may still have been stored.

        What is for private queues is not confirmed. They store nothing, and a cluster keeps those of a dead node bound
        until that node is back: it would refuse every such message meanwhile, although the living do receive it.
        """
        channel = self._notifier if topology.is_for_private_queues(exchange, key) else self._publisher
        message.user_id = self._user_id
        try:
            with broker_errors():
                target = await channel.get_exchange(exchange, ensure=False)
                async with asyncio.timeout(_PUBLISH_TIMEOUT):
                    await target.publish(message, key, mandatory=False)
        except UnavailableError as error:
            self._break(f"a publish failed: {error}")
            raise UnavailableError("the grid's message broker is not answering") from error

    async def consume(self, plan: QueuePlan, receiver: Receiver, *, prefetch: int, priority: int = 0) -> None:
        with broker_errors():
            async with asyncio.timeout(_DECLARE_TIMEOUT):
                channel = await self._consumer.channel(publisher_confirms=False)
                await channel.set_qos(prefetch)
                queue = await topology.declare(channel, plan)
            underlying = await channel.get_underlay_channel()
            underlying.on_consumer_cancel_callbacks.add(lambda frame: self._break(f"{queue.name} was deleted"))
            # A private queue goes with its connection, so nothing in it could be delivered again.
            consuming = queue.consume(receiver, no_ack=plan.private, arguments={"x-priority": priority})
            await _from_leader(consuming, plan, self._suspects)
            self._watch(channel)

    def _watch(self, channel: AbstractChannel) -> None:
        # A channel that nothing refers to is closed.
        self._channels.append(channel)
        channel.close_callbacks.add(lambda sender, error: self._break(f"the channel closed: {error!r}"))

    def _break(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._broken.set()


@asynccontextmanager
async def open_link(url: str, name: str, on_reply: Receiver) -> AsyncIterator[Link]:
    brokers = Brokers.parse(url)
    senders = Senders(brokers.user, name)
    suspects: list[QueuePlan] = []
    try:
        async with AsyncExitStack() as stack:
            node, publishing = await dial(stack, brokers, f"{name} publisher")
            consuming = await connect(stack, node, f"{name} consumer")
            with broker_errors():
                async with asyncio.timeout(_DECLARE_TIMEOUT):
                    publisher = await publishing.channel(publisher_confirms=True)
                    notifier = await publishing.channel(publisher_confirms=False)
                    await (topology.declare_shared if senders.declares else _check_declared)(publisher)
                    replies = await publisher.get_queue(REPLY_QUEUE, ensure=False)
                    await replies.consume(on_reply, no_ack=True)
                # The other queues are found out by their consumers.
                for plan in topology.unconsumed_queues() if senders.declares else ():
                    await _from_leader(mending.probe(consuming, plan), plan, suspects)
            log.info("broker chosen", broker=node.host_port_subcomponent)
            yield Link(publisher, notifier, consuming, suspects, senders.user_id)
    except Exception:
        if suspects:
            # The shared queues were made together, so one that has no leader makes them all suspect.
            await mending.mend(brokers, name, [*(topology.shared_queues() if senders.declares else ()), *suspects])
        raise


async def _check_declared(publisher: AbstractChannel) -> None:
    try:
        await topology.check_declared(publisher)
    except ChannelNotFoundEntity:
        raise UnavailableError("no coordinator has declared the grid's queues yet") from None


async def _from_leader(answer: Awaitable[object], plan: QueuePlan, suspects: list[QueuePlan]) -> None:
    try:
        async with asyncio.timeout(_LEADER_TIMEOUT):
            await answer
    except TimeoutError:
        if plan.is_lasting:
            suspects.append(plan)
        raise UnavailableError(f"the queue {plan.name} does not answer") from None
