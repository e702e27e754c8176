"""Files to and from the warehouses: in constant memory, resumed, verified, and tried until cancelled."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from http import HTTPStatus
from typing import BinaryIO

import aiohttp
import structlog
from yarl import URL

from idlegrid_model.errors import ForbiddenError, GridError, NotFoundError, UnavailableError
from idlegrid_model.files import DAMAGED, UPLOAD_LENGTH, UPLOAD_OFFSET, File
from idlegrid_model.limits import MIB
from idlegrid_model.mirrors import Setbacks, Tour, warehouse_of
from idlegrid_model.protocol import Purpose
from idlegrid_model.states import Reason
from idlegrid_model.transfers import EMPTY_SHA256
from idlegrid_worker.connection.urls import Signer
from idlegrid_worker.connection.web import NETWORK_ERRORS, describe, proxy_for
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.tasks import in_thread, pauses

log = structlog.get_logger()

AT_ONCE = 8
STALL = 30.0
"""A transfer that moves no byte for this long is begun again from where it got to; sooner if it has mirrors."""

_CHUNK = MIB
_TRIES_FOR_THE_RIGHT_HASH = 3
_COMPLAIN_EVERY = 30.0

# Fewer bytes would measure the delay and not the rate.
_LEAST_METERED = MIB
_METER_FADES = 0.75

Sign = Callable[[], Awaitable[list[str]]]
_Try = Callable[[str], Awaitable[None]]


class WrongHashError(Exception):
    pass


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


class Meter:
    """The bytes fetched over the time in which any were on their way, since downloads share one line."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self._under_way = 0
        self._began = 0.0
        self._fetched = 0
        self._bytes = self._seconds = 0.0

    def on_begin(self, now: float) -> None:
        if not self._under_way:
            self._began, self._fetched = now, 0
        self._under_way += 1

    def on_end(self, fetched: int, now: float) -> None:
        self._under_way -= 1
        self._fetched += fetched
        if not self._under_way and self._fetched >= _LEAST_METERED:
            self._bytes = _METER_FADES * self._bytes + self._fetched
            self._seconds = _METER_FADES * self._seconds + max(now - self._began, 1e-4)
            self.rate = float(f"{self._bytes / self._seconds:.2g}")


class Courier:
    """Goes round one grid's warehouses."""

    def __init__(self, http: aiohttp.ClientSession, *, follows_redirections: bool = True) -> None:
        self._http = http
        self._follows_redirections = follows_redirections
        self._setbacks = Setbacks()
        self._complained_at = -_COMPLAIN_EVERY

    async def append(self, url: str, offset: int, data: bytes, patience: float) -> int:
        """One try at adding to a live log. Returns how long the log is now, at that warehouse."""
        headers = {UPLOAD_OFFSET: str(offset)}
        async with asyncio.timeout(patience), self.request("PUT", url, headers, data) as response:
            expect(response, HTTPStatus.NO_CONTENT, HTTPStatus.CONFLICT)
            return offset_in(response)

    def new_tour(self) -> Tour:
        return Tour(self._setbacks, STALL, _TRIES_FOR_THE_RIGHT_HASH)

    async def persist(self, tour: Tour, sign: Sign, purpose: Purpose, once: _Try) -> bool:
        """False if every warehouse lacks the file, or the bytes keep having the wrong hash."""
        waits = pauses(0.1, 5)
        while True:
            # Signed afresh each time: the last URLs may have expired, or the warehouses changed.
            for url in tour.begin_round(await sign(), time.monotonic()):
                if await self._visit(tour, purpose, url, once):
                    return True
            if tour.hopeless:
                return False
            if tour.interrupted:
                await asyncio.sleep(next(waits))

    async def _visit(self, tour: Tour, purpose: Purpose, url: str, once: _Try) -> bool:
        try:
            await once(url)
        except NotFoundError as error:
            tour.on_lacking(url, str(error))
        except WrongHashError:
            tour.on_wrong_hash(url)
        except (GridError, *NETWORK_ERRORS) as error:
            tour.on_failure(url, time.monotonic())
            self._complain(purpose, url, error)
        else:
            tour.on_success(url)
            return True
        return False

    def request(
        self, method: str, url: str, headers: dict[str, str], body: bytes | AsyncIterator[bytes] | None = None
    ) -> "aiohttp.client._RequestContextManager":
        self.check(url)
        address, follows = URL(url, encoded=True), self._follows_redirections
        return self._http.request(
            method, address, headers=headers, data=body, proxy=proxy_for(url), allow_redirects=follows
        )

    def check(self, url: str) -> None:
        """Raises GridError for an address that is not to be dialled."""

    def _complain(self, purpose: Purpose, url: str, error: Exception) -> None:
        if time.monotonic() - self._complained_at >= _COMPLAIN_EVERY:
            self._complained_at = time.monotonic()
            log.warning(f"{purpose} are waiting for a warehouse", warehouse=warehouse_of(url), cause=describe(error))


class Transfers(Courier):
    def __init__(self, http: aiohttp.ClientSession, signer: Signer) -> None:
        super().__init__(http)
        self.meter = Meter()
        self._signer = signer
        self._turns = {"downloads": asyncio.Semaphore(AT_ONCE), "uploads": asyncio.Semaphore(AT_ONCE)}

    async def download(self, owner: str, file: File, path: str) -> None:
        """Raises JobError if no warehouse has it, and OSError if this machine's disk fails."""
        tour = self.new_tour()
        async with self._turns["downloads"]:
            with await in_thread(lambda: open(path, "wb")) as target:
                get = partial(self._get, tour, file, _Download(target))
                sign = partial(self._signer.sign, owner, "downloads", file.sha256)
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
                sign = partial(self._signer.sign, owner, "uploads", sha256)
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


def extend(stall: asyncio.Timeout, seconds: float) -> None:
    stall.reschedule(asyncio.get_running_loop().time() + seconds)


async def is_about_the_file(refusal: aiohttp.ClientResponse) -> bool:
    """A proxy whose warehouse is away may say 404 too, and so does a service that does not know the path."""
    return "json" in refusal.content_type and b": not found" not in await refusal.read()


def expect(response: aiohttp.ClientResponse, *statuses: int) -> None:
    if response.status in statuses:
        return
    if response.status == HTTPStatus.FORBIDDEN:
        raise ForbiddenError("the warehouse refused a signed URL")
    if response.status == HTTPStatus.INSUFFICIENT_STORAGE:
        raise UnavailableError("storage full")
    raise UnavailableError(f"it answered with HTTP {response.status}")


def offset_in(response: aiohttp.ClientResponse) -> int:
    text = response.headers.get(UPLOAD_OFFSET, "")
    return int(text) if text.isdecimal() else 0
