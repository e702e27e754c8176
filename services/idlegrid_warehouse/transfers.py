"""The warehouse's HTTP side: bytes in and out, by signed URL."""

import asyncio
import errno
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from aiohttp import web

from idlegrid_model.addresses import WAREHOUSE_PREFIX
from idlegrid_model.errors import InvalidError, NotFoundError, StorageFullError
from idlegrid_model.files import UPLOAD_LENGTH, UPLOAD_OFFSET
from idlegrid_model.limits import MIB
from idlegrid_runtime.problems import problem
from idlegrid_runtime.signing import GRID_OWNER, Signer
from idlegrid_warehouse.catalogue import Catalogue
from idlegrid_warehouse.folder import Folder, Upload

_STALLED_SECONDS = 120

# What jobs wrote must never be shown as a page.
_DOWNLOAD_HEADERS = {
    "Content-Type": "application/octet-stream",
    "Content-Disposition": "attachment",
    "X-Content-Type-Options": "nosniff",
}


class Transfers:
    def __init__(self, signer: Signer, folder: Folder, catalogue: Catalogue) -> None:
        self._signer = signer
        self._folder = folder
        self._catalogue = catalogue

    def routes(self, warehouse: str) -> list[web.RouteDef]:
        file = f"{WAREHOUSE_PREFIX}/{warehouse}/files/{{sha256:[0-9a-f]{{64}}}}"
        log = rf"{WAREHOUSE_PREFIX}/{warehouse}/logs/{{name:\d+-\d+-\d+\.std(?:out|err)}}"
        return [
            web.get(file, self._download, allow_head=False),
            web.head(file, self._upload_progress),
            web.put(file, self._upload),
            web.get(log, self._read_log),
            web.put(log, self._append_log),
        ]

    async def _download(self, request: web.Request) -> web.StreamResponse:
        owner, sha256 = self._signer.verify("read", request.path, request.query), request.match_info["sha256"]
        path = self._folder.file(sha256)
        if not path.exists() or (owner != GRID_OWNER and await self._catalogue.missing(owner, [sha256])):
            raise NotFoundError(f"the warehouse has no file {sha256}")
        return web.FileResponse(path, chunk_size=MIB, headers=_DOWNLOAD_HEADERS)

    async def _upload_progress(self, request: web.Request) -> web.Response:
        owner, sha256 = self._signer.verify("write", request.path, request.query), request.match_info["sha256"]
        if await self._catalogue.missing(owner, [sha256]):
            return web.Response(headers={UPLOAD_OFFSET: str(self._folder.received(owner, sha256))})
        size = str(self._folder.file(sha256).stat().st_size)
        return web.Response(headers={UPLOAD_OFFSET: size, UPLOAD_LENGTH: size})

    async def _upload(self, request: web.Request) -> web.Response:
        owner, sha256 = self._signer.verify("write", request.path, request.query), request.match_info["sha256"]
        offset, length = _count(request, UPLOAD_OFFSET) or 0, _count(request, UPLOAD_LENGTH)
        with _naming_a_full_disk():
            upload = await asyncio.to_thread(self._folder.begin_upload, owner, sha256, offset)
            try:
                await _receive(request, upload, length)
                if length is not None and upload.size < length:
                    return web.Response(status=204, headers={UPLOAD_OFFSET: str(upload.size)})
                await asyncio.to_thread(upload.finish)
            finally:
                upload.close()
        await self._catalogue.add(owner, sha256, upload.size)
        return web.Response(status=201, headers={UPLOAD_OFFSET: str(upload.size)})

    async def _read_log(self, request: web.Request) -> web.StreamResponse:
        self._signer.verify("read", request.path, request.query)
        path = self._folder.log(request.match_info["name"])
        if path.exists():
            return web.FileResponse(path, headers=_DOWNLOAD_HEADERS)
        return web.Response(status=416 if "Range" in request.headers else 200, headers=_DOWNLOAD_HEADERS)

    async def _append_log(self, request: web.Request) -> web.Response:
        self._signer.verify("write", request.path, request.query)
        offset = _count(request, UPLOAD_OFFSET) or 0
        with _naming_a_full_disk():
            length = await asyncio.to_thread(self._folder.append_log, request.match_info["name"], offset, b"")
            if offset > length:
                response = problem(409, f"the log has only {length} bytes, not {offset}")
            else:
                response = web.Response(status=204)
                async for block in _blocks(request):
                    length = await asyncio.to_thread(self._folder.append_log, request.match_info["name"], offset, block)
                    offset += len(block)
        response.headers[UPLOAD_OFFSET] = str(length)
        return response


async def _receive(request: web.Request, upload: Upload, length: int | None) -> None:
    """Each block is hashed and written while the next is read."""
    size = upload.size
    writing: asyncio.Future[None] | None = None
    try:
        async for block in _blocks(request):
            size += len(block)
            if length is not None and size > length:
                raise InvalidError(f"the upload is longer than its {UPLOAD_LENGTH}, {length}")
            if writing is not None:
                await writing
            writing = asyncio.get_running_loop().run_in_executor(None, upload.write, block)
    finally:
        if writing is not None:
            await writing


async def _blocks(request: web.Request) -> AsyncIterator[bytes]:
    pieces: list[bytes] = []
    size = 0
    while True:
        try:
            async with asyncio.timeout(_STALLED_SECONDS):
                piece = await request.content.readany()
        except TimeoutError:
            raise ConnectionError("the upload stalled") from None
        pieces.append(piece)
        size += len(piece)
        if size >= MIB or (size and not piece):
            yield b"".join(pieces)
            pieces, size = [], 0
        if not piece:
            return


def _count(request: web.Request, header: str) -> int | None:
    text = request.headers.get(header)
    if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise InvalidError(f"{header} must be a number of bytes, not {text!r}")
    return None if text is None else int(text)


@contextmanager
def _naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageFullError("storage full: the warehouse's disk has no room for this file") from None
        raise
