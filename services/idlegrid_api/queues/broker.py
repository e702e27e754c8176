"""The broker as an operator's tools reach it: apart from the bus, so that neither can hold up or break the other."""

import asyncio
import base64
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from aio_pika.abc import AbstractConnection
from yarl import URL

from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_runtime.brokers import Brokers
from idlegrid_runtime.dialling import connect
from idlegrid_runtime.senders import Senders
from idlegrid_runtime.settings import Settings

T = TypeVar("T")

PATIENCE = 2.0
"""For one step, such as connecting or one question."""

_HEAD_START = 0.25


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._brokers = Brokers.parse(settings.url("AMQP_URL", "amqp", "amqps"))
        self._management = parse_management_urls(settings.get("MANAGEMENT_URL"))
        credentials = base64.b64encode(f"{self._brokers.user}:{self._brokers.password}".encode()).decode()
        self._headers = {"Authorization": f"Basic {credentials}"}
        self._tls = self._brokers.tls_context()
        self.senders = Senders(self._brokers.user, "api")
        self.vhost = quote(self._brokers.vhost, safe="")

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[AbstractConnection]:
        async with AsyncExitStack() as stack:
            yield await _first_answer(_connect(node, stack) for node in self._brokers.nodes)

    async def manage(self, path: str, answer: type[T]) -> T:
        """Reads from the management API of whichever node answers."""
        return await _first_answer(map(partial(self._get, path, answer), self._management))

    async def _get(self, path: str, answer: type[T], node: str) -> T:
        url, timeout = URL(f"{node}/api/{path}", encoded=True), aiohttp.ClientTimeout(total=PATIENCE)
        try:
            async with aiohttp.request(
                "GET", url, headers=self._headers, timeout=timeout, allow_redirects=False, ssl=self._tls or True
            ) as response:
                # A health check that fails says why with a 503.
                if response.status == 200 or (response.status == 503 and path.startswith("health/")):
                    return msgspec.json.decode(await response.read(), type=answer)
                cause = f"answers with HTTP status {response.status}"
        except aiohttp.ClientConnectorCertificateError:
            cause = "has a certificate that is not for its name, or not from the authority in IDLEGRID_AMQP_URL"
        except (aiohttp.ClientError, TimeoutError):
            cause = "does not answer"
        except msgspec.DecodeError:
            cause = "does not answer as RabbitMQ would"
        raise UnavailableError(f"the management API at {node} {cause}")


def parse_management_urls(text: str) -> list[str]:
    try:
        urls = [URL(each.strip()) for each in text.split(",") if each.strip()]
        if all(url.scheme in ("http", "https") and url.host and "@" not in url.raw_authority for url in urls):
            return [str(url.with_query(None).with_fragment(None)).rstrip("/").removesuffix("/api") for url in urls]
    except ValueError:
        pass
    # The text is not repeated, because it may hold a password.
    raise InvalidError(
        "IDLEGRID_MANAGEMENT_URL must be http(s) URLs with commas between them, such as http://rabbitmq:15672,"
        " and with no user or password: those come from IDLEGRID_AMQP_URL"
    )


async def _connect(node: URL, stack: AsyncExitStack) -> AbstractConnection:
    try:
        return await connect(stack, node, "api tools", PATIENCE)
    except UnavailableError as error:
        raise UnavailableError("the grid's message broker is not answering") from error


async def _first_answer(tries: Iterable[Coroutine[Any, Any, T]]) -> T:
    """Each try has a head start on the next, so that a frozen node costs little, and a sound one is asked alone."""
    waiting, running = iter(tries), set[asyncio.Task[T]]()
    failure: BaseException = UnavailableError("IDLEGRID_MANAGEMENT_URL is not set")
    try:
        while True:
            if (another := next(waiting, None)) is not None:
                running.add(asyncio.create_task(another))
            if not running:
                raise failure
            done, running = await asyncio.wait(running, timeout=_HEAD_START, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                if (error := task.exception()) is None:
                    return task.result()
                failure = error
    finally:
        for task in running:
            task.cancel()
