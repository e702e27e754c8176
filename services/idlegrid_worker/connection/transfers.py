"""Files to and from the warehouses: in constant memory, resumed, verified, and tried until cancelled."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator
from functools import partial
from http import HTTPStatus
from typing import BinaryIO

import aiohttp

from idlegrid_model.errors import NotFoundError
from idlegrid_model.files import DAMAGED, UPLOAD_LENGTH, UPLOAD_OFFSET, File
from idlegrid_model.limits import MIB
from idlegrid_model.mirrors import Tour
from idlegrid_model.states import Reason
from idlegrid_model.transfers import EMPTY_SHA256
from idlegrid_worker.connection.courier import Courier, WrongHashError, expect, extend, is_about_the_file, offset_in
from idlegrid_worker.connection.meter import Meter
from idlegrid_worker.connection.urls import SignedUrls
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.tasks import in_thread

AT_ONCE = 8
_CHUNK = MIB


class _Download:
    """A file that grows, and its hash so far."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.hash = hashlib.sha256()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self.hash.update(chunk)
        self.size += len(chunk)

    def restart(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self.hash, self.size = hashlib.sha256(), 0


class Transfers(Courier):
    def __init__(self, http: aiohttp.ClientSession, urls: SignedUrls) -> None:
        super().__init__(http)
        self.meter = Meter()
        self.urls = urls
        self._turns = {"downloads": asyncio.Semaphore(AT_ONCE), "uploads": asyncio.Semaphore(AT_ONCE)}

    async def download(self, owner: str, file: File, path: str) -> None:
        """Raises JobError if no warehouse has it, and OSError if this machine's disk fails."""
        tour = self.new_tour()
        async with self._turns["downloads"]:
            with await in_thread(lambda: open(path, "wb")) as target:
                get = partial(self._get, tour, file, _Download(target))
                sign = partial(self.urls.sign, owner, "downloads", file.sha256)
                if file.sha256 == EMPTY_SHA256 or await self.persist(tour, sign, "downloads", get):
                    return
        if tour.saw_damage:
            raise JobError(Reason.INPUT_MISSING, f"{file.path!r} {DAMAGED}, and has another hash; submit it again")
        raise JobError(Reason.INPUT_MISSING, f"the warehouse no longer has {file.path!r}; submit it again")

    async def upload(self, owner: str, sha256: str, size: int, path: str) -> None:
        """To any one warehouse. Raises JobError or OSError if the file is no longer what was hashed."""
        tour = self.new_tour()
        async with self._turns["uploads"]:
            with await in_thread(lambda: open(path, "rb", buffering=0)) as source:
                sign = partial(self.urls.sign, owner, "uploads", sha256)
                if await self.persist(tour, sign, "uploads", partial(self._put, tour, source, size)):
                    return
        raise machine_fault("an output changed on its disk before it was uploaded")

    async def _get(self, tour: Tour, file: File, download: _Download, url: str) -> None:
        had = download.size
        self.meter.on_begin(time.monotonic())
        try:
            await self._receive(tour, download, url)
        finally:
            self.meter.on_end(max(0, download.size - had), time.monotonic())
        if download.hash.hexdigest() != file.sha256:
            await in_thread(download.restart)
            raise WrongHashError

    async def _receive(self, tour: Tour, download: _Download, url: str) -> None:
        headers = {"Range": f"bytes={download.size}-"} if download.size else {}
        async with asyncio.timeout(tour.patience) as stall, self.request("GET", url, headers) as response:
            if response.status == HTTPStatus.NOT_FOUND and await is_about_the_file(response):
                raise NotFoundError(await response.text(errors="replace"))
            expect(response, HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
            if response.status == HTTPStatus.OK and download.size:
                tour.on_restart()
                await in_thread(download.restart)
            while response.ok and (chunk := await response.content.readany()):
                stall.reschedule(None)
                tour.on_bytes(url)
                await in_thread(download.add, chunk)
                extend(stall, tour.patience)

    async def _put(self, tour: Tour, source: BinaryIO, size: int, url: str) -> None:
        offset = 0
        if size > _CHUNK:
            async with asyncio.timeout(tour.patience), self.request("HEAD", url, {}) as response:
                expect(response, HTTPStatus.OK)
                if UPLOAD_LENGTH in response.headers:
                    return
                offset = offset_in(response) if offset_in(response) <= size else 0
        headers = {UPLOAD_OFFSET: str(offset), UPLOAD_LENGTH: str(size), "Content-Length": str(size - offset)}
        async with asyncio.timeout(tour.patience_to_send(size)) as stall:
            chunked = size > _CHUNK
            body = _chunks(source, offset, size, tour, stall) if chunked else await in_thread(_read, source, 0, size)
            async with self.request("PUT", url, headers, body) as response:
                if response.status == HTTPStatus.BAD_REQUEST:
                    raise WrongHashError
                expect(response, HTTPStatus.CREATED)


async def _chunks(source: BinaryIO, offset: int, size: int, tour: Tour, stall: asyncio.Timeout) -> AsyncIterator[bytes]:
    for at in range(offset, size, _CHUNK):
        yield await in_thread(_read, source, at, min(_CHUNK, size - at))
        extend(stall, tour.patience_to_send(size))
    extend(stall, tour.patience_to_store(size))


def _read(source: BinaryIO, offset: int, count: int) -> bytes:
    """Always `count` bytes, so that a file that has shrunk or cannot be read is found out by its hash."""
    try:
        source.seek(offset)
        return source.read(count).ljust(count, b"\0")
    except OSError:
        return bytes(count)
