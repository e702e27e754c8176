"""Bodies of any size, in flat memory."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import StreamReader

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import UPLOAD_LENGTH
from idlegrid_model.limits import MIB
from idlegrid_warehouse import metrics
from idlegrid_warehouse.storage.uploads import Upload
from idlegrid_warehouse.threads import in_thread

_STALLED_SECONDS = 120


async def receive(body: StreamReader, upload: Upload, length: int | None) -> None:
    """Each block is hashed and written while the next is read."""
    size = upload.size
    writing: asyncio.Task[None] | None = None
    try:
        async for block in blocks(body):
            size += len(block)
            if length is not None and size > length:
                raise InvalidError(f"the upload is longer than its {UPLOAD_LENGTH}, {length}")
            if writing is not None:
                await writing
            writing = asyncio.create_task(in_thread(upload.write, block))
    finally:
        if writing is not None:
            await writing


async def blocks(body: StreamReader) -> AsyncIterator[bytes]:
    pieces: list[bytes] = []
    size = 0
    while True:
        try:
            async with asyncio.timeout(_STALLED_SECONDS):
                piece = await body.readany()
        except TimeoutError:
            raise ConnectionError("the upload stalled") from None
        pieces.append(piece)
        size += len(piece)
        if size >= MIB or (size and not piece):
            metrics.BYTES_IN.inc(size)
            yield b"".join(pieces)
            pieces, size = [], 0
        if not piece:
            return
