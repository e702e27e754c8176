"""The host's REST API, as a bridge uses it. An answer is read only up to a limit, and only as its type."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Literal, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from idlegrid_model.addresses import API_PREFIX, resolve_address
from idlegrid_model.bridges import Room
from idlegrid_model.errors import GridError, UnauthorizedError, UnavailableError, error_for
from idlegrid_model.files import Hashes, SignedUrls, StreamName
from idlegrid_model.ids import AssignmentId
from idlegrid_model.limits import KIB, MAX_REQUEST_BYTES, MAX_WAIT_SECONDS
from idlegrid_model.protocol import Assignment
from idlegrid_model.shapes import Shape
from idlegrid_model.signatures import Authorities, Certificate
from idlegrid_model.tokens import Role
from idlegrid_model.views import GridInfo, Problem
from idlegrid_model.visits import Arrival, Lodging, News, NewVisit, RoomQuery, Rooms, Visit, VisitOrders, VisitPage
from idlegrid_runtime.logs import keep_secret
from idlegrid_runtime.trust import UntrustedError
from idlegrid_worker.bridge.guard import GuardedCourier
from idlegrid_worker.bridge.settings import Settings
from idlegrid_worker.connection.web import NETWORK_ERRORS, describe, proxy_for
from idlegrid_worker.tasks import pauses

T = TypeVar("T")
Jobs = list[tuple[AssignmentId, list[int]]]

PATIENCE = 15.0

_SLOWEST_LINE = 20 * KIB
_LONGEST_CAUSE = 500
_MOST_PAGES = 10_000


class Host:
    """UnavailableError means that the host may not have heard; any other GridError is its refusal."""

    def __init__(self, http: aiohttp.ClientSession, settings: Settings) -> None:
        self.courier = GuardedCourier(http, settings.host_url)
        self._http = http
        self._settings = settings
        self._url = settings.host_url.rstrip("/")
        self._names = {"home": settings.home_id, "bridge": settings.name}
        self._headers = {"Authorization": f"Bearer {settings.host_token}", "Content-Type": "application/json"}
        self._quiet_until = 0.0
        keep_secret(settings.host_token.secret)

    async def greet(self) -> None:
        info = await self._ask("GET", "/info", GridInfo)
        if self._settings.host_id not in (None, info.id):
            raise UnauthorizedError("another grid answers at that address now")
        if info.role == Role.WORKER:
            raise UnauthorizedError("the token is a worker's, and a user's is needed")

    async def rooms(self, shapes: list[tuple[int, Shape, int]]) -> list[Room]:
        query = RoomQuery(home=self._settings.home_id, shapes=shapes)
        return (await self._ask("POST", "/visits/rooms", Rooms, query)).rooms

    async def post(self, assignment: Assignment, memo: bytes) -> Arrival:
        bare = msgspec.structs.replace(assignment, passes=b"", key=None)
        visit = NewVisit(home=self._settings.home_id, bridge=self._settings.name, assignment=bare, memo=memo)
        return await self._ask("POST", "/visits", Arrival, visit)

    async def visits(self) -> list[Visit]:
        found, query = list[Visit](), self._names
        for _ in range(_MOST_PAGES):
            page = await self._ask("GET", "/visits", VisitPage, query=query)
            found += page.visits
            if page.next_cursor is None:
                return found
            query = self._names | {"cursor": page.next_cursor}
        raise UnavailableError("its list of visits has no end")

    async def news(self, cursor: str | None, wait: float) -> News:
        query = self._names | {"wait": str(wait)} | ({"cursor": cursor} if cursor else {})
        return await self._ask("GET", "/visits/news", News, query=query, wait=wait)

    async def order(self, withdraw: Jobs, stop: Jobs, delete: list[AssignmentId]) -> None:
        home, bridge = self._settings.home_id, self._settings.name
        orders = VisitOrders(home=home, bridge=bridge, withdraw=withdraw, stop=stop, delete=delete)
        await self._request("POST", "/visits/orders", orders)

    async def sign(self, purpose: Literal["uploads", "downloads"], hashes: Iterable[str]) -> dict[str, list[str]]:
        """For uploads, those that it has are left out."""
        signed = await self._ask("POST", f"/files/{purpose}", SignedUrls, Hashes(list(hashes)))
        return {
            name: [resolve_address(self._url, each) for each in (url, *signed.mirrors.get(name, ()))]
            for name, url in signed.urls.items()
        }

    async def find_log(self, lodging: Lodging, stream: StreamName) -> str | bytes:
        """Where it can be read, or all of it."""
        query = {"stream": stream, "attempt": str(lodging.attempt)}
        return await self._request("GET", f"/jobs/{quote(lodging.job, safe='')}/logs", query=query)

    async def machine_authority(self) -> str:
        return (await self._ask("GET", "/signing/authorities", Authorities)).machines

    async def certificate(self, machine: str) -> str:
        return (await self._ask("GET", f"/signing/machines/{quote(machine, safe='') or '-'}", Certificate)).pem

    async def _ask(
        self,
        method: str,
        path: str,
        kind: type[T],
        body: object = None,
        query: dict[str, str] | None = None,
        wait: float = 0.0,
    ) -> T:
        if isinstance(answer := await self._request(method, path, body, query, wait), str):
            raise UnavailableError("it answers with a redirection; check the address")
        try:
            return msgspec.json.decode(answer, type=kind)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise UnavailableError(f"it does not answer as a grid does: {str(error)[:_LONGEST_CAUSE]}") from None

    async def _request(
        self, method: str, path: str, body: object = None, query: dict[str, str] | None = None, wait: float = 0.0
    ) -> str | bytes:
        """A redirection's address, or else the body."""
        loop, data = asyncio.get_running_loop(), None if body is None else msgspec.json.encode(body)
        await asyncio.sleep(self._quiet_until - loop.time())
        url = f"{self._url}{API_PREFIX}{path}"
        request = self._http.request(
            method, url, params=query, data=data, headers=self._headers, proxy=proxy_for(url), allow_redirects=False
        )
        try:
            async with asyncio.timeout(wait + PATIENCE + len(data or b"") / _SLOWEST_LINE) as stall, request as answer:
                content = await _read(answer, stall)
        except (OSError, *NETWORK_ERRORS) as error:
            raise UnavailableError(describe(error)) from None
        if answer.status == HTTPStatus.TEMPORARY_REDIRECT:
            return resolve_address(self._url, answer.headers.get("Location", ""))
        if answer.status < HTTPStatus.MULTIPLE_CHOICES:
            return content
        if (
            answer.status == HTTPStatus.TOO_MANY_REQUESTS
            and (pause := answer.headers.get("Retry-After", "")).isdecimal()
        ):
            self._quiet_until = loop.time() + min(int(pause[:9]), MAX_WAIT_SECONDS)
        raise _error_in(answer, content)


async def insist(request: Callable[[], Awaitable[T]]) -> T:
    """Until it is answered. A token that is not accepted is no answer about this request."""
    waits = pauses(0.2, 5)
    while True:
        with suppress(UnavailableError, UnauthorizedError, UntrustedError):
            return await request()
        await asyncio.sleep(next(waits))


async def _read(answer: aiohttp.ClientResponse, stall: asyncio.Timeout) -> bytes:
    content = bytearray()
    while block := await answer.content.readany():
        content += block
        if len(content) > MAX_REQUEST_BYTES:
            raise UnavailableError("its answer is longer than any can be")
        stall.reschedule((stall.when() or 0) + len(block) / _SLOWEST_LINE)
    return bytes(content)


def _error_in(answer: aiohttp.ClientResponse, content: bytes) -> GridError:
    try:
        detail = msgspec.json.decode(content, type=Problem).detail[:_LONGEST_CAUSE]
    except (ValueError, msgspec.DecodeError, RecursionError):
        # A proxy's, which says nothing of what the grid would do.
        return UnavailableError(f"it answered with HTTP {answer.status}")
    is_its_fault = answer.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return UnavailableError(detail) if is_its_fault else error_for(answer.status, detail)
