"""One mounted folder's socket to its client, which all of this worker's jobs share. No call is lost with a socket."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import aiohttp

from idlegrid_model.mount_calls import CALL_ID_BYTES, HEARTBEAT, MARK_BYTES, MAX_FRAME, WINDOW
from idlegrid_runtime.trust import UntrustedError
from idlegrid_worker.connection.web import NETWORK_ERRORS, proxy_for
from idlegrid_worker.errors import JobError
from idlegrid_worker.tasks import pauses, spawn

AWAY_AFTER = 2.0
"""A client that has only just submitted, or is dialling again, is not said to be away."""

_DIAL_SECONDS = 5.0
_URLS_KEPT = 30.0
_BETWEEN_SOCKETS = 0.05

Socket = aiohttp.ClientWebSocketResponse


@dataclass(slots=True)
class _Call:
    body: bytes
    on_answer: Callable[[bytes], None]
    first_mark: bytes | None = None


class Line:
    def __init__(
        self, http: aiohttp.ClientSession, sign: Callable[[], Awaitable[list[str]]], on_change: Callable[[], None]
    ) -> None:
        """`on_change` is about `is_away`."""
        self.is_away = False
        self._http = http
        self._sign = sign
        self._on_change = on_change
        self._unsent: dict[bytes, _Call] = {}
        self._sent: dict[bytes, _Call] = {}
        self._stirred = asyncio.Event()
        self._urls: list[str] = []
        self._signed_at = -math.inf
        self._task = spawn(self._run())

    def ask(self, id: bytes, body: bytes, on_answer: Callable[[bytes], None]) -> None:
        self._unsent[id] = _Call(body, on_answer)
        self._stirred.set()

    def withdraw(self, id: bytes) -> None:
        self._unsent.pop(id, None)
        if id in self._sent:
            self._sent[id].body = b""

    def close(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        while True:
            while not self._unsent:
                self._stirred.clear()
                await self._stirred.wait()
            socket, mark = await self._find_client()
            async with socket:
                await self._converse(socket, mark)
            self._unsent = {id: call for id, call in self._sent.items() if call.body} | self._unsent
            self._sent = {}
            await asyncio.sleep(_BETWEEN_SOCKETS)

    async def _find_client(self) -> tuple[Socket, bytes]:
        timer = asyncio.get_running_loop().call_later(AWAY_AFTER, self._note_away, True)
        try:
            for pause in pauses(0.05, AWAY_AFTER):
                for url in await self._addresses():
                    with contextlib.suppress(*NETWORK_ERRORS, UntrustedError):
                        found = await self._dial(url)
                        self._note_away(False)
                        return found
                await asyncio.sleep(pause)
            raise AssertionError
        finally:
            timer.cancel()

    async def _addresses(self) -> list[str]:
        """While the gateway is away, the last ones may still be good."""
        if time.monotonic() > self._signed_at + _URLS_KEPT:
            with contextlib.suppress(JobError, TimeoutError):
                async with asyncio.timeout(AWAY_AFTER / 2 if self._urls else None):
                    self._urls, self._signed_at = await self._sign(), time.monotonic()
        return self._urls

    async def _dial(self, url: str) -> tuple[Socket, bytes]:
        async with asyncio.timeout(_DIAL_SECONDS), contextlib.AsyncExitStack() as on_failure:
            closing = aiohttp.ClientWSTimeout(ws_close=1)
            dialling = self._http.ws_connect(
                url, proxy=proxy_for(url), max_msg_size=MAX_FRAME, heartbeat=2 * HEARTBEAT, timeout=closing
            )
            socket = await on_failure.enter_async_context(dialling)
            greeting = await socket.receive()
            if greeting.type is not aiohttp.WSMsgType.BINARY or len(greeting.data) != MARK_BYTES:
                raise ConnectionError("its client has just gone")
            on_failure.pop_all()
        return socket, bytes(greeting.data)

    async def _converse(self, socket: Socket, mark: bytes) -> None:
        sending = spawn(self._send_calls(socket, mark))
        try:
            with contextlib.suppress(*NETWORK_ERRORS):
                while (message := await socket.receive()).type is aiohttp.WSMsgType.BINARY:
                    if call := self._sent.pop(bytes(message.data[:CALL_ID_BYTES]), None):
                        call.on_answer(message.data)
                        self._stirred.set()
        finally:
            sending.cancel()

    async def _send_calls(self, socket: Socket, mark: bytes) -> None:
        with contextlib.suppress(*NETWORK_ERRORS):
            while True:
                self._stirred.clear()
                while self._unsent and len(self._sent) < WINDOW:
                    id = next(iter(self._unsent))
                    call = self._sent[id] = self._unsent.pop(id)
                    call.first_mark = call.first_mark or mark
                    await socket.send_bytes(id + call.first_mark + call.body)
                await self._stirred.wait()

    def _note_away(self, is_away: bool) -> None:
        if is_away != self.is_away:
            self.is_away = is_away
            self._on_change()
