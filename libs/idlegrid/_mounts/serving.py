"""Keeps a socket for each folder at every warehouse, in threads of its own, until the application has ended."""

import asyncio
import logging
import math
import random
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import aiohttp

from idlegrid._mounts.confinement import Confinement
from idlegrid._mounts.folder import ServedFolder
from idlegrid._mounts.repeats import Answers
from idlegrid._network.connection import Connection, route
from idlegrid._network.http import origin_of
from idlegrid._watching.following import LONG_POLL_SECONDS
from idlegrid_local.home import default_home
from idlegrid_model import VERSION
from idlegrid_model.errors import GridError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.mount_calls import HEARTBEAT, MAX_FRAME, WORKER_NUMBER_BYTES
from idlegrid_model.mounts import MountRelays, Offer
from idlegrid_model.states import ApplicationState
from idlegrid_runtime.proxies import proxy_for

log = logging.getLogger("idlegrid")

_CALLS_AT_ONCE = 16
_DIAL_SECONDS = 10.0
_STALLED_AFTER = 3 * HEARTBEAT
_LONGEST_PAUSE = 2.0
_NEW_ADDRESSES_EVERY = 30.0
_TELL_AFTER = 10.0
_STOP_SECONDS = 5.0


def serve(connection: Connection, application: str, offers: Iterable[Offer]) -> None:
    """In place of any earlier server, which may be just about to stop. Raises InvalidError."""
    if earlier := connection.servers.pop(application, None):
        earlier.close()
    connection.servers[application] = server = Server(connection, application, offers)
    server.start()


class Server:
    def __init__(self, connection: Connection, application: str, offers: Iterable[Offer]) -> None:
        """Raises InvalidError if a folder cannot be opened."""
        self._connection = connection.impatient()
        self._application = application
        with ExitStack() as opened:
            self._answers = {offer.id: Answers(_open(offer, opened)) for offer in offers}
            self._opened = opened.pop_all()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE, thread_name_prefix="idlegrid-mount")
        self._tasks: set[asyncio.Task[None]] = set()
        self._urls: dict[tuple[str, str], str] = {}
        """By mount and relay, the latest that was signed."""

        self._serving = threading.Thread(target=self._run, name="idlegrid-mounts", daemon=True)

    def start(self) -> None:
        self._serving.start()
        threading.Thread(target=self._follow, name="idlegrid-mounts-follow", daemon=True).start()

    def close(self) -> None:
        self._in_loop(self._stopping.set)
        self._serving.join(_STOP_SECONDS)

    def _in_loop(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def _follow(self) -> None:
        """All that is asked of the api: where the warehouses are, and whether the application has ended."""
        signed_at = -math.inf
        while self._serving.is_alive():
            try:
                if time.monotonic() - signed_at > _NEW_ADDRESSES_EVERY:
                    for id in self._answers:
                        relays = self._connection.get(route("mounts", id, "relays"), MountRelays)
                        self._in_loop(partial(self._note_relays, id, relays.urls))
                    signed_at = time.monotonic()
                status = self._connection.application(self._application, wait=LONG_POLL_SECONDS)
                if status.state is not ApplicationState.ACTIVE:
                    break
            except UnavailableError:
                time.sleep(_LONGEST_PAUSE)
            except GridError as error:
                if not isinstance(error, NotFoundError):
                    log.warning("the folders of application %s are no longer served: %s", self._application, error)
                break
        if self._connection.servers.get(self._application) is self:
            self._connection.servers.pop(self._application, None)
        self._in_loop(self._stopping.set)

    def _run(self) -> None:
        with self._opened, self._threads, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        connector = aiohttp.TCPConnector(limit=0, ssl=self._connection.http.trust.live_context())
        headers = {"User-Agent": f"idlegrid/{VERSION}"}
        async with aiohttp.ClientSession(connector=connector, headers=headers, middlewares=[self._guard]) as self._http:
            await self._stopping.wait()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _guard(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """It sees each redirection too."""
        self._connection.http.trust.check(str(request.url))
        return await send(request)

    def _note_relays(self, id: str, urls: list[str]) -> None:
        for url in urls:
            key = (id, url.partition("?")[0])
            if key not in self._urls and not self._stopping.is_set():
                self._tasks.add(asyncio.create_task(self._stay_at(key)))
            self._urls[key] = url

    async def _stay_at(self, key: tuple[str, str]) -> None:
        pause, tell_at = 0.05, time.monotonic() + _TELL_AFTER
        while True:
            try:
                socket = await self._dial(self._urls[key])
            except (aiohttp.ClientError, OSError, GridError) as error:
                if time.monotonic() > tell_at:
                    log.warning("cannot serve a mounted folder through %s: %s", origin_of(key[1]), _cause(error))
                    tell_at = math.inf
            else:
                await self._converse(socket, self._answers[key[0]])
                pause, tell_at = 0.05, time.monotonic() + _TELL_AFTER
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _dial(self, url: str) -> aiohttp.ClientWebSocketResponse:
        async with asyncio.timeout(_DIAL_SECONDS):
            return await self._http.ws_connect(
                url,
                proxy=proxy_for(url),
                max_msg_size=MAX_FRAME + WORKER_NUMBER_BYTES,
                heartbeat=3 * HEARTBEAT,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )

    async def _converse(self, socket: aiohttp.ClientWebSocketResponse, answers: Answers) -> None:
        """A socket that has died unnoticed never takes its answers, so they end with it, and hold up no other's."""
        answering: set[asyncio.Task[None]] = set()
        try:
            with suppress(aiohttp.ClientError, OSError):
                async with socket:
                    await socket.send_bytes(answers.mark)
                    while (message := await socket.receive()).type is aiohttp.WSMsgType.BINARY:
                        if len(answering) >= _CALLS_AT_ONCE:
                            async with asyncio.timeout(_STALLED_AFTER):
                                await asyncio.wait(answering, return_when=asyncio.FIRST_COMPLETED)
                        answering.add(task := asyncio.create_task(self._answer(socket, answers, message.data)))
                        task.add_done_callback(answering.discard)
        finally:
            for task in answering:
                task.cancel()

    async def _answer(self, socket: aiohttp.ClientWebSocketResponse, answers: Answers, frame: bytes) -> None:
        worker, call = frame[:WORKER_NUMBER_BYTES], frame[WORKER_NUMBER_BYTES:]
        # A process that is exiting starts no more work in threads.
        with suppress(aiohttp.ClientError, OSError, RuntimeError):
            await socket.send_bytes(worker + await self._loop.run_in_executor(self._threads, answers.to, call))


def _open(offer: Offer, opened: ExitStack) -> ServedFolder:
    try:
        # Its tokens and its receipts are there.
        confinement = Confinement(offer.root, private=[default_home()])
        opened.callback(confinement.close)
        return ServedFolder(confinement, offer.writable)
    except OSError as error:
        raise InvalidError(f"cannot serve the mounted folder {offer.root}: {error.strerror}") from None


def _cause(error: Exception) -> str:
    """The text of some would hold the URL's signature."""
    if isinstance(error, aiohttp.ClientResponseError):
        return f"it answers with HTTP status {error.status}; a proxy in between must let WebSockets through"
    return str(error) if isinstance(error, aiohttp.ClientConnectorError | GridError) else "it does not answer"
