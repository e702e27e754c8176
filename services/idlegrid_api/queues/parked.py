"""Peek, replay and purge. A message leaves the parked queue only by an acknowledgement, so a crash loses none.

A quorum queue keeps the messages that a consumer gave back in a line of their own, ahead of the rest, and adds to the
end of that line. So their order survives only if one consumer at a time takes the whole line and gives it back at once.
That is why every visit holds a lock, has the same prefetch, and rejects nothing.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractIncomingMessage
from aio_pika.exceptions import DeliveryError
from aiormq.exceptions import ChannelLockedResource

from idlegrid_api.queues import letters
from idlegrid_api.queues.broker import PATIENCE, Broker
from idlegrid_api.queues.census import depth_of
from idlegrid_model.errors import ConflictError, GridError, InvalidError, UnavailableError
from idlegrid_model.operations import MAX_PEEKED, Cleared, ParkedMessage
from idlegrid_runtime.dialling import broker_errors
from idlegrid_runtime.senders import Senders
from idlegrid_runtime.topology import PARKED_QUEUE

_LOCK_QUEUE = "idlegrid.lock.parked"
_WORKING_SECONDS = 3.0
_LOCK_PATIENCE = 2 * _WORKING_SECONDS
_VISIT_SECONDS = 15.0
_PAUSE = 0.02

Collect = Callable[[str], Awaitable[bytes]]
"""Fetches a body that was too long for the broker."""


@dataclass
class _Visit:
    channel: AbstractChannel
    depth: int
    """When it began. Messages that are parked later, or again, are behind these."""

    arrivals: asyncio.Queue[AbstractIncomingMessage] = field(default_factory=asyncio.Queue)
    taken: int = 0
    removed: int = 0

    async def take(self) -> AbstractIncomingMessage:
        self.taken += 1
        return await self.arrivals.get()

    async def remove(self, message: AbstractIncomingMessage) -> None:
        self.removed += 1
        await message.ack()

    async def take_the_rest(self) -> None:
        """The broker puts a message at the very back if it was on its way to a consumer that has been cancelled."""
        while self.taken < min(self.depth, self.removed + MAX_PEEKED):
            await self.take()


def check_parked(name: str) -> None:
    if name not in (PARKED_QUEUE, PARKED_QUEUE.removeprefix("idlegrid.")):
        raise InvalidError(f"{name!r} is not a parked queue; only {PARKED_QUEUE} can be peeked, replayed and purged")


async def peek(broker: Broker, limit: int, collect: Collect) -> list[ParkedMessage]:
    found, parcels = [], {}
    async with _visit(broker) as visit:
        for position in range(1, min(limit, visit.depth) + 1):
            message = await visit.take()
            found.append(letters.describe(position, message.type, message.headers, message.body))
            if not broker.senders.may_park(message, found[-1].queue):
                parker = message.user_id or "an unknown user"
                found[-1].cause = f"it was parked by {parker}, who does not read that queue, and will not be replayed"
            elif "parcel" in message.headers:
                parcels[position] = message
    deadline = time.monotonic() + _WORKING_SECONDS
    for position, message in parcels.items():
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                body = await collect(_receipt(message))
            found[position - 1] = letters.describe(position, message.type, message.headers, body)
        except (GridError, TimeoutError):
            found[position - 1].note = "the body was too long for the broker, and no warehouse has given it back"
    return found


async def replay(broker: Broker, limit: int | None) -> Cleared:
    return await _clear(broker, limit, partial(_send_back, broker.senders))


async def purge(broker: Broker, limit: int | None) -> Cleared:
    return await _clear(broker, limit, None)


async def _clear(
    broker: Broker,
    limit: int | None,
    send: Callable[[AbstractChannel, AbstractIncomingMessage], Awaitable[bool]] | None,
) -> Cleared:
    async with _visit(broker) as visit:
        cleared = Cleared(remaining=visit.depth if limit is None else min(limit, visit.depth))
        deadline = time.monotonic() + _WORKING_SECONDS
        while cleared.remaining and time.monotonic() < deadline:
            message = await visit.take()
            if send is None or await send(visit.channel, message):
                cleared.messages += 1
            else:
                cleared.kept += 1
            await visit.remove(message)
            cleared.remaining -= 1
    return cleared


async def _send_back(senders: Senders, channel: AbstractChannel, message: AbstractIncomingMessage) -> bool:
    """Straight to its queue: its old routing key may lead to others too, which have handled it."""
    queue = letters.death_of(message.headers).queue
    is_genuine = senders.may_park(message, queue)
    user = senders.user_id if is_genuine else None
    if is_genuine and queue is not None and queue != PARKED_QUEUE:
        with suppress(DeliveryError):
            await channel.default_exchange.publish(_copy(message, letters.revived(message.headers), user), queue)
            return True
    # To the back, or it would be in the way of every later replay.
    await channel.default_exchange.publish(_copy(message, message.headers, user), PARKED_QUEUE)
    return False


def _copy(message: AbstractIncomingMessage, headers: letters.Headers, user: str | None) -> aio_pika.Message:
    return aio_pika.Message(
        message.body,
        headers=dict(headers),
        user_id=user,
        type=message.type,
        content_type=message.content_type,
        delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
    )


def _receipt(message: AbstractIncomingMessage) -> str:
    receipt = message.headers["parcel"]
    if not (isinstance(receipt, str) and receipt.isascii() and receipt.isalnum()):
        raise InvalidError("the parcel's receipt is not a hash")
    return receipt


@asynccontextmanager
async def _visit(broker: Broker) -> AsyncIterator[_Visit]:
    async with broker.connection() as connection:
        try:
            with broker_errors():
                async with asyncio.timeout(_VISIT_SECONDS):
                    lock = await _lock(connection)
                    depth = await _depth_once_alone(lock)
                    channel = await connection.channel(publisher_confirms=True, on_return_raises=True)
                    await channel.set_qos(MAX_PEEKED)
                    visit = _Visit(channel, depth)
                    queue = await channel.get_queue(PARKED_QUEUE, ensure=False)
                    consumer = await queue.consume(visit.arrivals.put)
                    yield visit
                    await visit.take_the_rest()
                    # The cancellation makes the broker pass on acknowledgements that it would drop with the channel.
                    await queue.cancel(consumer)
                    await channel.close()
                    await _depth_once_alone(lock)
        except UnavailableError as error:
            raise UnavailableError(
                f"the broker stopped serving {PARKED_QUEUE}; `idlegrid doctor` may say why"
            ) from error


async def _lock(connection: AbstractConnection) -> AbstractChannel:
    """An exclusive queue is a lock that all replicas see, and that goes with its holder's connection."""
    deadline = time.monotonic() + _LOCK_PATIENCE
    while time.monotonic() < deadline:
        channel = await connection.channel(publisher_confirms=False)
        with suppress(ChannelLockedResource):
            await channel.declare_queue(_LOCK_QUEUE, exclusive=True)
            return channel
        await asyncio.sleep(5 * _PAUSE)
    raise ConflictError(f"someone else is peeking, replaying or purging {PARKED_QUEUE}; try again when they are done")


async def _depth_once_alone(channel: AbstractChannel) -> int:
    """What a consumer held comes back a moment after its channel has closed."""
    deadline = time.monotonic() + PATIENCE
    while (depth := await depth_of(channel, PARKED_QUEUE)).consumers:
        if time.monotonic() > deadline:
            raise ConflictError(f"another program is consuming {PARKED_QUEUE}; stop it first")
        await asyncio.sleep(_PAUSE)
    return depth.messages
