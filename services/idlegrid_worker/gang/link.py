"""The connection between a member and its leader, once each has shown the other that it has the gang's secret."""

import asyncio
import contextlib
from typing import Generic, TypeVar

import msgspec

from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.timing import SILENCE
from idlegrid_model.units import format_duration
from idlegrid_worker.gang.messages import Beat, Message
from idlegrid_worker.tasks import spawn

Incoming = TypeVar("Incoming")

BEAT_EVERY = 2.0
_HEADER_BYTES = 4
_CHUNK = 1 << 16
_PARTING = 5.0


class BrokenError(Exception):
    """Its text says how, as of the other end."""

    def __init__(self, how: str, *, casts_doubt: bool = False) -> None:
        super().__init__(how)
        self.casts_doubt = casts_doubt
        """On whether the two workers can reach each other."""


class Link(Generic[Incoming]):
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        decoder: "msgspec.msgpack.Decoder[Incoming | Beat]",
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._decoder = decoder
        self._is_closed = False
        self._beating = spawn(self._beat())

    def send(self, message: Message) -> None:
        if not (self._is_closed or self._writer.is_closing()):
            body = msgspec.msgpack.encode(message)
            self._writer.write(len(body).to_bytes(_HEADER_BYTES) + body)

    async def drain(self) -> None:
        """A link that breaks is noticed by `receive`."""
        with contextlib.suppress(OSError):
            await self._writer.drain()

    async def receive(self) -> Incoming:
        """Raises BrokenError."""
        try:
            while True:
                if (size := int.from_bytes(await self._read(_HEADER_BYTES))) > MAX_REQUEST_BYTES:
                    raise BrokenError("its message was too long")
                if not isinstance(message := self._decoder.decode(await self._read(size)), Beat):
                    return message
        except TimeoutError:
            raise BrokenError(f"nothing was heard of it for {format_duration(SILENCE)}", casts_doubt=True) from None
        except OSError:
            raise BrokenError("the connection to it broke") from None
        except (msgspec.DecodeError, RecursionError):
            raise BrokenError("it could not be understood; run one version on all workers") from None

    def close(self) -> None:
        """Once nothing is receiving."""
        self._is_closed = True
        self._beating.cancel()
        spawn(self._part())

    async def _part(self) -> None:
        """Closing with something unread would reset the connection, and the last that was sent could be lost."""
        try:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_PARTING):
                    if not self._writer.is_closing():
                        self._writer.write_eof()
                    while await self._reader.read(_CHUNK):
                        pass
        finally:
            self._writer.transport.abort()

    async def _read(self, count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            async with asyncio.timeout(SILENCE):
                chunk = await self._reader.read(count - len(data))
            if not chunk:
                raise ConnectionError
            data += chunk
        return data

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(BEAT_EVERY)
            self.send(Beat())
