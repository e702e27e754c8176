"""A service's only way to the others: send, ask, answer and receive."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any

import structlog
from aio_pika.abc import AbstractIncomingMessage

from idlegrid_model.errors import GridError, UnavailableError, first_error
from idlegrid_model.messages import Message, Outgoing, Tick
from idlegrid_model.requests import AnswerT, Request
from idlegrid_model.routes import Route
from idlegrid_model.timing import TICK
from idlegrid_runtime import metrics, topology
from idlegrid_runtime.brokers import Brokers
from idlegrid_runtime.codec import Codec, answer_decoder
from idlegrid_runtime.inbox import Delivery, Inbox, ReplyTo, acknowledge, report_forgery
from idlegrid_runtime.link import Link, open_link
from idlegrid_runtime.parking import park
from idlegrid_runtime.senders import Senders
from idlegrid_runtime.topology import REPLY_QUEUE, QueuePlan

log = structlog.get_logger()

ANSWER_TIMEOUT = 10.0
_RECONNECT_PAUSE = 0.25
_PREFETCH = 256

Duty = Callable[[], Coroutine[Any, Any, None]]
"""What a service does while it is connected. It is cancelled when the link breaks, and started afresh with the next."""


class Bus:
    def __init__(self, url: str, name: str) -> None:
        self.codec = Codec()
        self._url = url
        self._name = name
        self._link: Link | None = None
        self._awaited: dict[str, tuple[Route, asyncio.Future[AbstractIncomingMessage | None]]] = {}
        brokers = Brokers.parse(url)
        # A wrong file would otherwise pass for an outage.
        brokers.tls_context()
        self._senders = Senders(brokers.user, name)

    @property
    def connected(self) -> bool:
        return self._link is not None

    @property
    def link(self) -> Link:
        if self._link is None:
            raise UnavailableError("the grid's message broker is not answering")
        return self._link

    async def run(self, duties: Iterable[Duty]) -> None:
        """Keeps connected, and the duties running, until it is cancelled."""
        reported = ""
        while True:
            try:
                async with open_link(self._url, self._name, self._on_reply) as link:
                    log.info("broker connected")
                    reported = ""
                    await self._perform(link, duties)
            except* UnavailableError as errors:
                if (cause := str(first_error(errors))) != reported:
                    log.warning("broker unreachable", cause=cause)
                reported = cause
            await asyncio.sleep(_RECONNECT_PAUSE)

    async def send(self, route: Route, message: Message) -> None:
        """Returns once the broker has confirmed it; raises UnavailableError if it did not."""
        await self._publish(route, message, lifetime=message.lifetime)

    async def send_all(self, outgoing: Iterable[Outgoing]) -> None:
        """Sends side by side. One that fails is only lost: if the broker is at fault, the link breaks too."""
        await asyncio.gather(*(_or_log(self.send(*each), each.message) for each in outgoing))

    async def ask(self, route: Route, request: Request[AnswerT], timeout: float = ANSWER_TIMEOUT) -> AnswerT:
        """Raises the recipient's error, or UnavailableError if none answers."""
        # Whoever could guess it could have the recipient answer another question in its place.
        correlation = secrets.token_hex(12)
        future: asyncio.Future[AbstractIncomingMessage | None] = asyncio.get_running_loop().create_future()
        self._awaited[correlation] = route, future
        try:
            await self._publish(route, request, lifetime=timeout, reply_to=REPLY_QUEUE, correlation_id=correlation)
            async with asyncio.timeout(timeout):
                reply = await future
        except TimeoutError:
            reply = None
        finally:
            del self._awaited[correlation]
        if reply is None:
            service = route.recipient.partition(".")[0].replace("partition", "coordinator")
            raise UnavailableError(f"the grid's {service} is not answering; try again shortly")
        answer: AnswerT = answer_decoder(type(request)).decode(await self.codec.body(reply))
        return answer

    async def answer(self, to: ReplyTo | None, value: object) -> None:
        """Sends a request's answer, or the GridError that takes its place."""
        if to is None:
            return
        try:
            reply = await self.codec.encode(value, correlation_id=to.correlation)
        except GridError as error:
            reply = await self.codec.encode(error, correlation_id=to.correlation)
        if self._link is not None:
            await _or_log(self._link.publish("", to.queue, reply), value)

    async def open_inbox(self, plan: QueuePlan, priority: int = 0) -> Inbox:
        inbox = Inbox(self.codec, self._senders, partial(park, self.link, plan.name))
        await self.link.consume(plan, inbox.receive, prefetch=_PREFETCH, priority=priority)
        return inbox

    async def serve(self, inbox: Inbox, handle: Callable[[Message], Awaitable[object]]) -> None:
        """Handles each batch's messages side by side, in order of arrival. A request is answered with the result."""
        while True:
            deliveries = await inbox.take()
            await asyncio.gather(*(self.respond(delivery, handle(delivery.message)) for delivery in deliveries))
            await acknowledge(deliveries)

    async def respond(self, delivery: Delivery, handling: Awaitable[object]) -> None:
        try:
            await self.answer(delivery.reply_to, await handling)
        except GridError as error:
            await self.answer(delivery.reply_to, error)
        except Exception as error:
            await self.refuse(delivery, error)

    async def refuse(self, delivery: Delivery, error: Exception) -> None:
        """Parks a message that failed its handler, and tells whoever waits for an answer."""
        await self.answer(delivery.reply_to, GridError("the grid failed to handle this; its log has the cause"))
        await delivery.park(delivery.incoming, error)

    async def keep_ticking(self, route: Route, every: float = TICK) -> None:
        """The broker does not tell a standby that its turn has come, so every replica knocks at the queue."""
        while True:
            await self.send(route, Tick())
            await asyncio.sleep(every)

    async def _perform(self, link: Link, duties: Iterable[Duty]) -> None:
        self._link = link
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(link.until_broken())
                for duty in duties:
                    tasks.create_task(duty())
        finally:
            self._link = None
            for _, future in self._awaited.values():
                if not future.done():
                    future.set_result(None)

    async def _publish(self, route: Route, message: Message, *, lifetime: float | None, **properties: str) -> None:
        self._senders.check_own(route, message)
        encoded = await self.codec.encode(message, lifetime=lifetime, **properties)
        key = topology.routing_key(route, fleeting=lifetime is not None)
        await self.link.publish(topology.exchange_for(route), key, encoded)
        metrics.SENT.labels(encoded.type).inc()

    async def _on_reply(self, reply: AbstractIncomingMessage) -> None:
        if awaited := self._awaited.get(reply.correlation_id or ""):
            route, future = awaited
            if not self._senders.may_answer(reply, route):
                report_forgery(reply)
            elif not future.done():
                future.set_result(reply)


async def _or_log(sending: Awaitable[None], value: object) -> None:
    try:
        await sending
    except UnavailableError as error:
        log.warning("message not sent", type=type(value).__name__, cause=str(error))
