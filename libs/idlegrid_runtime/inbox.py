"""Messages as a service receives them: in batches of whatever is waiting."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import structlog
from aio_pika.abc import AbstractIncomingMessage

from idlegrid_model.errors import GridError, UnavailableError
from idlegrid_model.limits import MAX_MESSAGE_BYTES
from idlegrid_model.messages import Message
from idlegrid_runtime import metrics
from idlegrid_runtime.codec import Codec
from idlegrid_runtime.link import broker_errors

log = structlog.get_logger()


Parker = Callable[[AbstractIncomingMessage, Exception], Awaitable[None]]


class ReplyTo(NamedTuple):
    queue: str
    correlation: str


@dataclass(slots=True)
class Delivery:
    message: Message
    incoming: AbstractIncomingMessage
    arrived: float
    park: Parker

    def is_abandoned(self, now: float) -> bool:
        """Whether it is a request whose sender has stopped waiting since it arrived."""
        patience = self.incoming.expiration
        return bool(self.incoming.reply_to) and isinstance(patience, int | float) and now - self.arrived > patience

    @property
    def size(self) -> int:
        """In bytes; for a parcel, the least that it can be."""
        return len(self.incoming.body) or MAX_MESSAGE_BYTES

    @property
    def reply_to(self) -> ReplyTo | None:
        queue = self.incoming.reply_to
        return ReplyTo(queue, self.incoming.correlation_id or "") if queue else None

    @property
    def died_in(self) -> list[str]:
        """The queues that dead-lettered it, latest first."""
        deaths = cast(list[dict[str, Any]], self.incoming.headers.get("x-death", []))
        return [death["queue"] for death in deaths]


class Inbox:
    """One queue's consumer, on a channel of its own."""

    def __init__(self, codec: Codec, park: Parker) -> None:
        self._codec = codec
        self._park = park
        self._waiting: list[tuple[AbstractIncomingMessage, float]] = []
        self._arrived = asyncio.Event()

    async def receive(self, incoming: AbstractIncomingMessage) -> None:
        self._waiting.append((incoming, time.monotonic()))
        self._arrived.set()

    def wake(self) -> None:
        """Makes `take` return, even with nothing."""
        self._arrived.set()

    async def take(self, timeout: float | None = None) -> list[Delivery]:
        """Waits for a message, and returns all that have come. Those that cannot be read are parked."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._arrived.wait()
        self._arrived.clear()
        batch, self._waiting = self._waiting, []
        deliveries = []
        for incoming, arrived in batch:
            try:
                deliveries.append(Delivery(await self._codec.decode(incoming), incoming, arrived, self._park))
                metrics.RECEIVED.labels(incoming.type).inc()
            except UnavailableError as error:
                # Waiting for the warehouse would hold up all the rest, and the sender will try again.
                log.warning("message dropped", type=incoming.type, cause=str(error))
                await _acknowledge(incoming)
            except GridError as error:
                await self._park(incoming, error)
        return deliveries


async def acknowledge(deliveries: Iterable[Delivery]) -> None:
    """Acknowledges those that were not parked."""
    for delivery in deliveries:
        await _acknowledge(delivery.incoming)


async def _acknowledge(incoming: AbstractIncomingMessage) -> None:
    if not incoming.processed:
        with broker_errors():
            await incoming.ack()
