"""The warehouse's HTTP side: bytes in and out, by signed URL."""

from collections.abc import AsyncIterator, Callable, Mapping

import aiohttp
from aiohttp import web

from idlegrid_model.addresses import WAREHOUSE_PREFIX
from idlegrid_model.errors import GridError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.files import DAMAGED, OWN_COPY_ONLY, UPLOAD_LENGTH, UPLOAD_OFFSET
from idlegrid_model.grants import parse_grant
from idlegrid_model.limits import MIB
from idlegrid_runtime.problems import problem
from idlegrid_runtime.signing import Signer
from idlegrid_warehouse import metrics
from idlegrid_warehouse.replication.copies import Copies
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.storage.disk import Disk
from idlegrid_warehouse.streams import blocks, receive
from idlegrid_warehouse.threads import from_thread, in_thread

# What jobs wrote must never be shown as a page.
_DOWNLOAD_HEADERS = {
    "Content-Type": "application/octet-stream",
    "Content-Disposition": "attachment",
    "X-Content-Type-Options": "nosniff",
}


class Transfers:
    def __init__(self, signer: Signer, stock: Stock, copies: Copies, is_open: Callable[[], bool]) -> None:
        self._signer = signer
        self._stock = stock
        self._folder = stock.folder
        self._copies = copies
        self._is_open = is_open

    def routes(self) -> list[web.RouteDef]:
        file = f"{WAREHOUSE_PREFIX}/{self._stock.options.name}/files/{{sha256:[0-9a-f]{{64}}}}"
        log = rf"{WAREHOUSE_PREFIX}/{self._stock.options.name}/logs/{{name:\d+-\d+-\d+\.std(?:out|err)}}"
        return [
            web.get(file, self._download, allow_head=False),
            web.head(file, self._upload_progress),
            web.put(file, self._upload),
            web.get(log, self._read_log),
            web.put(log, self._append_log),
        ]

    async def _download(self, request: web.Request) -> web.StreamResponse:
        owner, sha256 = self._owner(request), request.match_info["sha256"]
        storage = self._stock.storage
        if (seen := await self._stock.readable(owner, sha256)) is None:
            try:
                return await self._relay(request, owner, sha256)
            except NotFoundError:
                if await self._stock.is_damaged(owner, sha256):
                    raise NotFoundError(f"the file {sha256} {DAMAGED}") from None
                raise
        if isinstance(storage, Disk):
            return web.FileResponse(storage.path(sha256), chunk_size=MIB, headers=_DOWNLOAD_HEADERS)
        if "Range" not in request.headers:
            return await _stream(request, 200, {"Content-Length": str(seen.size)}, from_thread(storage.read(sha256)))
        if not (span := _span(request, seen.size)):
            return web.Response(status=416, headers={"Content-Range": f"bytes */{seen.size}"})
        headers = {"Content-Length": str(len(span)), "Content-Range": f"bytes {span[0]}-{span[-1]}/{seen.size}"}
        return await _stream(request, 206, headers, from_thread(storage.read(sha256, span)))

    async def _relay(self, request: web.Request, owner: str, sha256: str) -> web.StreamResponse:
        """So any of a file's addresses will do for a reader that knows only one."""
        if OWN_COPY_ONLY in request.headers:
            raise NotFoundError(f"the warehouse has no file {sha256}")
        async with self._copies.read_elsewhere(sha256, owner, _only(request.headers, "Range")) as found:
            headers = _only(found.headers, "Content-Length", "Content-Range")
            return await _stream(request, found.status, headers, found.content.iter_any())

    async def _upload_progress(self, request: web.Request) -> web.Response:
        owner, sha256 = parse_grant(self._owner(request)).owner, request.match_info["sha256"]
        if await self._stock.missing(owner, [sha256]):
            return web.Response(
                headers={UPLOAD_OFFSET: str(await in_thread(self._folder.uploads.received, owner, sha256))}
            )
        size = str((await self._stock.catalogue.entries([sha256]))[sha256].size)
        return web.Response(headers={UPLOAD_OFFSET: size, UPLOAD_LENGTH: size})

    async def _upload(self, request: web.Request) -> web.Response:
        grant, sha256 = parse_grant(self._owner(request)), request.match_info["sha256"]
        offset, length = _count(request, UPLOAD_OFFSET) or 0, _count(request, UPLOAD_LENGTH)
        size = length if length is not None or request.content_length is None else offset + request.content_length
        async with (
            self._stock.accounts.room_for(grant, sha256, size),
            self._stock.receiving(grant.owner, sha256, offset, size) as upload,
        ):
            await receive(request.content, upload, length)
            if length is not None and upload.size < length:
                await in_thread(upload.flush)
                return web.Response(status=204, headers={UPLOAD_OFFSET: str(upload.size)})
            await self._stock.add(upload, [grant.owner])
        return web.Response(status=201, headers={UPLOAD_OFFSET: str(upload.size)})

    async def _read_log(self, request: web.Request) -> web.StreamResponse:
        self._owner(request)
        path = self._folder.logs.path(request.match_info["name"])
        if path.exists():
            return web.FileResponse(path, headers=_DOWNLOAD_HEADERS)
        return web.Response(status=416 if "Range" in request.headers else 200, headers=_DOWNLOAD_HEADERS)

    async def _append_log(self, request: web.Request) -> web.Response:
        self._owner(request)
        name, offset = request.match_info["name"], _count(request, UPLOAD_OFFSET) or 0
        with self._stock.noting_a_full_disk():
            length = await in_thread(self._folder.logs.append, name, offset, b"")
            if offset > length:
                response = problem(409, f"the log has only {length} bytes, not {offset}")
            else:
                response = web.Response(status=204)
                async for block in blocks(request.content):
                    length = await in_thread(self._folder.logs.append, name, offset, block)
                    offset += len(block)
        response.headers[UPLOAD_OFFSET] = str(length)
        return response

    def _owner(self, request: web.Request) -> str:
        """Refuses a request that is not signed, or that comes before the catalogue's format is known."""
        reads = request.method == "GET" or (request.method == "HEAD" and "name" in request.match_info)
        owner = self._signer.verify("read" if reads else "write", request.path, request.query)
        if not self._is_open():
            raise UnavailableError("the warehouse is starting; try again shortly")
        return owner


async def count_bytes_out(request: web.Request, response: web.StreamResponse) -> None:
    if request.method == "GET" and response.status < 300 and request.path.startswith(WAREHOUSE_PREFIX):
        metrics.BYTES_OUT.inc(response.content_length or 0)


async def _stream(
    request: web.Request, status: int, headers: Mapping[str, str], body: AsyncIterator[bytes]
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers={**_DOWNLOAD_HEADERS, "Accept-Ranges": "bytes", **headers})
    await response.prepare(request)
    try:
        async for block in body:
            await response.write(block)
    except (GridError, aiohttp.ClientError, ConnectionError, TimeoutError):
        # It is too late for a status. The reader sees that the body is short, and resumes.
        if request.transport:
            request.transport.abort()
    return response


def _only(headers: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}


def _span(request: web.Request, size: int) -> range:
    try:
        return range(size)[request.http_range]
    except ValueError:
        return range(0)


def _count(request: web.Request, header: str) -> int | None:
    text = request.headers.get(header)
    if text is not None and not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise InvalidError(f"{header} must be a number of bytes, not {text!r}")
    return None if text is None else int(text)
