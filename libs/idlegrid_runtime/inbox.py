"""Messages as a service receives them: in batches of whatever is waiting."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import structlog
from aio_pika.abc import AbstractIncomingMessage

from idlegrid_model.errors import GridError, UnavailableError
from idlegrid_model.limits import MAX_MESSAGE_BYTES
from idlegrid_model.messages import Message
from idlegrid_runtime import metrics
from idlegrid_runtime.acknowledgements import Acknowledgements
from idlegrid_runtime.codec import Codec
from idlegrid_runtime.senders import Senders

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
    acknowledgements: Acknowledgements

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

    def __init__(self, codec: Codec, senders: Senders, park: Parker) -> None:
        self._senders = senders
        self._codec = codec
        self._park = park
        self._waiting: list[tuple[AbstractIncomingMessage, float]] = []
        self._arrived = asyncio.Event()
        self._acknowledgements = Acknowledgements()

    async def receive(self, incoming: AbstractIncomingMessage) -> None:
        self._acknowledgements.hold(incoming)
        self._waiting.append((incoming, time.monotonic()))
        self._arrived.set()

    def wake(self) -> None:
        """Makes `take` return, even with nothing."""
        self._arrived.set()

    async def take(self, timeout: float | None = None) -> list[Delivery]:
        """Waits, and returns all the messages that have come, if any. Those that cannot be read are parked."""
        await self._acknowledgements.wait(self._arrived, timeout)
        self._arrived.clear()
        batch, self._waiting = self._waiting, []
        deliveries = []
        for incoming, arrived in batch:
            try:
                if (message := await self._believe(incoming)) is not None:
                    deliveries.append(Delivery(message, incoming, arrived, self._park, self._acknowledgements))
                    metrics.RECEIVED.labels(incoming.type).inc()
            except UnavailableError as error:
                # Waiting for the warehouse would hold up all the rest, and the sender will try again.
                log.warning("message dropped", type=incoming.type, cause=str(error))
                await self._acknowledgements.settle([incoming])
            except GridError as error:
                await self._park(incoming, error)
        return deliveries

    async def _believe(self, incoming: AbstractIncomingMessage) -> Message | None:
        """What its sender may not send is never parked: a replay would give it the api's name."""
        if self._senders.may_send(incoming):
            message = await self._codec.decode(incoming)
            if self._senders.may_say(incoming, message):
                return message
        report_forgery(incoming)
        await self._acknowledgements.settle([incoming])
        return None


def report_forgery(incoming: AbstractIncomingMessage) -> None:
    log.error("message from a user that may not send it", type=incoming.type, user=incoming.user_id)
    metrics.REFUSED.inc()


async def acknowledge(deliveries: Iterable[Delivery]) -> None:
    """Acknowledges those that were not parked. All are from one inbox."""
    if batch := list(deliveries):
        await batch[0].acknowledgements.settle(each.incoming for each in batch)
