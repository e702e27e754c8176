"""The worker's one WebSocket, dialled again for ever."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Protocol

import aiohttp
import msgspec
import structlog

from idlegrid_model.addresses import API_PREFIX, WORKER_SOCKET_PATH, resolve_address
from idlegrid_model.errors import (
    FormatError,
    GridError,
    NotFoundError,
    RevokedError,
    UnauthorizedError,
    UnavailableError,
)
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.protocol import CLOSE_REFUSED, PROTOCOL, FromWorker, Heartbeat, Hello, Refusal, ToWorker, Welcome
from idlegrid_model.timing import SILENCE
from idlegrid_model.views import GridInfo
from idlegrid_runtime.trust import UntrustedError
from idlegrid_worker.connection.dialling import first_to_answer
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.web import NETWORK_ERRORS, describe, proxy_for
from idlegrid_worker.tasks import spawn

log = structlog.get_logger()

_DIAL_TIMEOUT = 10.0
_CLOSE_TIMEOUT = 0.5
_STEADY_AFTER = 1.0
_REFUSALS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "the token is unknown there, has expired or has been revoked",
    HTTPStatus.GONE: "this machine has been revoked, and needs a new join token",
    HTTPStatus.FORBIDDEN: "the token is not a worker's",
}

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(ToWorker).decode

Socket = aiohttp.ClientWebSocketResponse
Outgoing = asyncio.Queue[bytes | Callable[[], None]]


class _SilenceError(UnavailableError):
    pass


class _UnknownTokenError(UnauthorizedError):
    pass


class Listener(Protocol):
    def hello(self, connection: int) -> Hello: ...
    def on_frame(self, frame: ToWorker) -> None: ...
    def on_disconnect(self) -> None: ...


def redial_pause(failures: int, offline_for: float, chance: float) -> float:
    """From the start of one dial to the next. `chance`, from 0 to 1, keeps many workers from dialling as one."""
    longest = 3.0 if offline_for < 60 else 20.0
    return min(longest, 0.1 * 2.0 ** min(failures, 10)) * (1 + chance) / 2


class Link:
    def __init__(self, http: aiohttp.ClientSession, url: str, identity: Identity, listener: Listener) -> None:
        self.gateway_url = url
        self._http = http
        self._given_url = url
        self._other_urls: list[str] = []
        self._identity = identity
        self._listener = listener
        self._outgoing: Outgoing | None = None
        self._connections = 0
        self._welcomed_at: float | None = None
        self._last_complaint = ""
        self._suspects_a_freeze = False

    @property
    def connected(self) -> bool:
        return self._outgoing is not None

    @property
    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._identity.token}"}

    def send(self, frame: FromWorker) -> None:
        """Dropped while there is no connection: whatever matters is sent again after the next Welcome."""
        if self._outgoing is not None:
            self._outgoing.put_nowait(_encode(frame))

    def after_sending(self, callback: Callable[[], None]) -> None:
        """Calls back once the frames so far have left this process, or never will."""
        if self._outgoing is None:
            asyncio.get_running_loop().call_soon(callback)
        else:
            self._outgoing.put_nowait(callback)

    async def run(self) -> None:
        """Raises UnauthorizedError if the grid refuses a worker that it has never welcomed, or revokes it."""
        failures, offline_since = 0, time.monotonic()
        while True:
            dialled = time.monotonic()
            try:
                await self._converse(await self._dial())
            except (GridError, OSError, *NETWORK_ERRORS) as error:
                if self._has_another_way(error):
                    continue
                if isinstance(error, RevokedError if self._welcomed_at else UnauthorizedError):
                    raise
                # A machine that has joined before waits: it may be on a hotel's network, which answers for everyone.
                if isinstance(error, UntrustedError) and not (self._welcomed_at or self._identity.has_joined):
                    raise UnauthorizedError(str(error)) from None
                self._complain(describe(error))
                self._suspects_a_freeze = isinstance(error, _SilenceError | TimeoutError)
            now = time.monotonic()
            failures += 1
            if self._welcomed_at is not None and self._welcomed_at >= dialled:
                failures = 0 if now - self._welcomed_at > _STEADY_AFTER else failures
                dialled = offline_since = now
            await asyncio.sleep(max(0, dialled + redial_pause(failures, now - offline_since, random.random()) - now))

    def _has_another_way(self, error: BaseException) -> bool:
        if isinstance(error, RevokedError):
            return self._welcomed_at is None and self._identity.on_revoked()
        return isinstance(error, _UnknownTokenError) and self._identity.on_unknown()

    async def _dial(self) -> Socket:
        # Shuffled, so that a dead gateway's workers spread over the others.
        others = random.sample(self._other_urls, len(self._other_urls))
        urls = list(dict.fromkeys([self.gateway_url, *others[:1], self._given_url, *others[1:]]))
        self.gateway_url, socket = await first_to_answer(
            urls, self._reach, lambda spare: spawn(_close(spare[1])), again=self._suspects_a_freeze
        )
        return socket

    async def _reach(self, url: str) -> tuple[str, Socket]:
        try:
            return url, await self._open(url)
        except NotFoundError:
            if url != self._given_url:
                raise
        url = await self._ask_for_gateway()
        return url, await self._open(url)

    async def _open(self, url: str) -> Socket:
        try:
            async with asyncio.timeout(_DIAL_TIMEOUT):
                return await self._http.ws_connect(
                    url + WORKER_SOCKET_PATH,
                    headers=self._headers,
                    proxy=proxy_for(url),
                    max_msg_size=MAX_REQUEST_BYTES,
                    timeout=aiohttp.ClientWSTimeout(ws_close=_CLOSE_TIMEOUT),
                )
        except aiohttp.WSServerHandshakeError as error:
            raise _error_for(error.status, url) from None

    async def _ask_for_gateway(self) -> str:
        url = self._given_url
        request = self._http.get(f"{url}{API_PREFIX}/info", headers=self._headers, proxy=proxy_for(url))
        async with asyncio.timeout(_DIAL_TIMEOUT), request as response:
            if response.status != HTTPStatus.OK:
                raise _error_for(response.status, url)
            try:
                info = msgspec.json.decode(await response.read(), type=GridInfo)
            except msgspec.DecodeError:
                raise _error_for(HTTPStatus.NOT_FOUND, url) from None
        return resolve_address(url, info.worker_url).removesuffix(WORKER_SOCKET_PATH).rstrip("/")

    async def _converse(self, socket: Socket) -> None:
        self._connections += 1
        outgoing = Outgoing()
        writer = asyncio.create_task(_write(socket, outgoing))
        try:
            outgoing.put_nowait(_encode(self._identity.prove(self._listener.hello(self._connections))))
            while True:
                self._deliver(await self._receive(socket), outgoing)
        finally:
            writer.cancel()
            self._outgoing = None
            self._listener.on_disconnect()
            while not outgoing.empty():
                if callable(item := outgoing.get_nowait()):
                    self.after_sending(item)
            await _close(socket)

    async def _receive(self, socket: Socket) -> bytes:
        try:
            message = await socket.receive(SILENCE)
        except TimeoutError:
            raise _SilenceError(f"the gateway has been silent for {SILENCE:g} seconds") from None
        if message.type is aiohttp.WSMsgType.BINARY:
            return bytes(message.data)
        if message.type is aiohttp.WSMsgType.CLOSE and message.data == CLOSE_REFUSED:
            raise UnauthorizedError(f"the grid at {self.gateway_url} refused this worker: {message.extra}")
        raise UnavailableError("the connection was closed")

    def _deliver(self, data: bytes, outgoing: Outgoing) -> None:
        try:
            frame = _decode(data)
        except msgspec.DecodeError as error:
            log.warning("ignoring a frame that this version does not understand", cause=str(error))
            return
        if isinstance(frame, Refusal):
            kind = RevokedError if frame.revoked else UnauthorizedError
            raise kind(f"the grid at {self.gateway_url} refused this worker: {frame.message}")
        if isinstance(frame, Welcome | Heartbeat) and frame.gateways is not None:
            self._other_urls = [resolve_address(self.gateway_url, address) for address in frame.gateways]
        if isinstance(frame, Welcome):
            self._check_protocol(frame.protocol)
            if frame.enrolled:
                self._identity.on_enrolled()
            self._outgoing, self._welcomed_at, self._last_complaint = outgoing, time.monotonic(), ""
            log.info("connected; waiting for jobs", url=self.gateway_url)
        self._listener.on_frame(frame)

    def _check_protocol(self, version: int) -> None:
        try:
            PROTOCOL.check(version)
        except FormatError as error:
            raise UnauthorizedError(f"this worker cannot talk to the grid at {self.gateway_url}: {error}") from None

    def _complain(self, cause: str) -> None:
        if cause != self._last_complaint:
            self._last_complaint = cause
            log.warning("waiting for the grid; will keep dialling", url=self._given_url, cause=cause)


async def _close(socket: Socket) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(socket.close(), _CLOSE_TIMEOUT)


async def _write(socket: Socket, outgoing: Outgoing) -> None:
    while True:
        item = await outgoing.get()
        if callable(item):
            asyncio.get_running_loop().call_soon(item)
        else:
            # The reader notices a broken socket too, and it is the one that dials again.
            with contextlib.suppress(OSError, *NETWORK_ERRORS):
                await socket.send_bytes(item)


def _error_for(status: int, url: str) -> GridError:
    if status in _REFUSALS:
        advice = "make one with `idlegrid token create --role worker`"
        kind = {HTTPStatus.UNAUTHORIZED: _UnknownTokenError, HTTPStatus.GONE: RevokedError}.get(HTTPStatus(status))
        return (kind or UnauthorizedError)(f"the grid at {url} refused this worker: {_REFUSALS[status]}; {advice}")
    if status == HTTPStatus.NOT_FOUND:
        return NotFoundError(f"{url} does not answer as an idlegrid grid; check the address")
    return UnavailableError(f"{url} answered with HTTP {status}")
