"""One WebSocket, to a worker or a volunteer's tab."""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import WSMsgType, web

from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.protocol import (
    CLOSE_REFUSED,
    Refusal,
    ToWorker,
)
from idlegrid_model.timing import SILENCE
from idlegrid_runtime.directory import Directory

_GATEWAYS_NAMED = 16
_CLOSE_REASON_BYTES = 120
_LAST_WORD_SECONDS = 2.0
_MOST_UNSENT = 200


class Socket:
    """Sends in order without making the sender wait, so that one slow worker holds up no other."""

    def __init__(self, request: web.Request, longest_frame: int = MAX_REQUEST_BYTES) -> None:
        self.response = web.WebSocketResponse(max_msg_size=longest_frame, compress=False, timeout=1)
        self._transport = request.transport
        self._unsent: list[ToWorker] = []
        self._sending: asyncio.Task[None] | None = None

    @property
    def is_clogged(self) -> bool:
        """The other end asks for more than it reads."""
        return len(self._unsent) > _MOST_UNSENT

    async def receive(self, patience: float = SILENCE) -> bytes | None:
        """None once the worker has hung up or fallen silent."""
        with suppress(TimeoutError):
            message = await self.response.receive(timeout=patience)
            if message.type in (WSMsgType.BINARY, WSMsgType.TEXT):
                return message.data.encode() if isinstance(message.data, str) else bytes(message.data)
        return None

    def send(self, frame: ToWorker) -> None:
        self._unsent.append(frame)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_unsent())

    async def refuse(self, refusal: Refusal) -> None:
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_LAST_WORD_SECONDS):
                await self.response.send_bytes(msgspec.json.encode(refusal))
                reason = refusal.message.encode("ascii", "replace")[:_CLOSE_REASON_BYTES]
                await self.response.close(code=CLOSE_REFUSED, message=reason)

    def hang_up(self) -> None:
        if self._transport is not None:
            self._transport.abort()

    async def end(self) -> None:
        self.hang_up()
        await self.response.close()
        if (error := self.response.exception()) is not None:
            # Its frames make a cycle of the whole connection, which would stay until the next full collection.
            error.__traceback__ = error.__context__ = None

    async def _send_unsent(self) -> None:
        with suppress(ConnectionError):
            while self._unsent:
                frames, self._unsent = self._unsent, []
                for frame in frames:
                    await self.response.send_bytes(msgspec.json.encode(frame))
        self._sending = None


def gateways_in(directory: Directory) -> list[str]:
    """Those that have just stopped are among them, last, since they may be back when they are needed."""
    addresses = (each.presence.public_url for each in directory.sightings("worker-gateway"))
    return list(dict.fromkeys(filter(None, addresses)))[:_GATEWAYS_NAMED]
