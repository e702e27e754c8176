"""Tries a request at each of a grid's warehouses in turn, until one of them serves it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from http import HTTPStatus

import aiohttp
import structlog
from yarl import URL

from idlegrid_model.errors import ForbiddenError, GridError, NotFoundError, UnavailableError
from idlegrid_model.files import UPLOAD_OFFSET
from idlegrid_model.mirrors import Setbacks, Tour, warehouse_of
from idlegrid_model.protocol import Purpose
from idlegrid_worker.connection.web import NETWORK_ERRORS, describe, proxy_for
from idlegrid_worker.tasks import pauses

log = structlog.get_logger()

STALL = 30.0
"""A transfer that moves no byte for this long is begun again from where it got to; sooner if it has mirrors."""


_TRIES_FOR_THE_RIGHT_HASH = 3
_COMPLAIN_EVERY = 30.0


Sign = Callable[[], Awaitable[list[str]]]
_Try = Callable[[str], Awaitable[None]]


class WrongHashError(Exception):
    pass


class Courier:
    def __init__(self, http: aiohttp.ClientSession, *, follows_redirections: bool = True) -> None:
        self._http = http
        self._follows_redirections = follows_redirections
        self._setbacks = Setbacks()
        self._complained_at = -_COMPLAIN_EVERY

    async def append(self, tour: Tour, url: str, offset: int, data: bytes) -> int | None:
        """One try at adding to a live log. Returns its length at that warehouse, or None if it needs a new URL."""
        headers = {UPLOAD_OFFSET: str(offset)}
        try:
            async with (
                asyncio.timeout(tour.patience_to_send(len(data))),
                self.request("PUT", url, headers, data) as answer,
            ):
                expect(answer, HTTPStatus.NO_CONTENT, HTTPStatus.CONFLICT)
                return offset_in(answer)
        except ForbiddenError:
            # The URL has expired, which is no reason to leave that warehouse.
            return None
        except (GridError, *NETWORK_ERRORS):
            tour.on_failure(url, time.monotonic())
            return None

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
