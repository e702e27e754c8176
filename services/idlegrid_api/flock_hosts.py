"""Finds out whether another grid would do as a flock, from where the bridge will dial it."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp
import msgspec

from idlegrid_model.addresses import API_PREFIX
from idlegrid_model.errors import InvalidError, UnauthorizedError
from idlegrid_model.shapes import Guest, Shape
from idlegrid_model.states import Obstacle
from idlegrid_model.tokens import Role, Token, looks_like_token, pasted_token
from idlegrid_model.views import GridInfo, Problem
from idlegrid_model.visits import RoomQuery, Rooms
from idlegrid_model.words import shortened
from idlegrid_runtime.trust import Trust, UntrustedError, why_not_connected

_PATIENCE = aiohttp.ClientTimeout(total=8)
_LONGEST_ANSWER = 64 * 1024
_WHICH_URL = "Use the `url` that `idlegrid info` shows at that grid"
_ROOM_PATIENCE = 3.0
_ROOM_PAUSE = 0.1
_MOST_OWNERS = 20


def host_url(text: str) -> str:
    if looks_like_token(text):
        raise InvalidError("that is a token, or part of one, where the other grid's URL belongs")
    try:
        parts = urlsplit(text := text.strip())
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if is_url and parts.username is not None:
        raise InvalidError("a grid's URL has no user name or password; give the token by itself")
    if not is_url or parts.query or parts.fragment or " " in text or not text.isprintable():
        raise InvalidError(f"{shortened(text)!r} is not a grid's URL, which looks like https://grid.example.org")
    return parts.geturl().rstrip("/").removesuffix(API_PREFIX)


def host_token(text: str) -> Token:
    try:
        return pasted_token(text)
    except UnauthorizedError as error:
        # A 401 would be taken to be about the caller's own token.
        raise InvalidError(str(error)) from None


async def meet_host(url: str, token: Token, trust: Trust, own_id: str) -> GridInfo:
    """Raises InvalidError, whatever is wrong there."""
    status, body = await _ask(url, token, trust, "/info")
    if status == 404:
        raise InvalidError(f"{url} is not a grid's API; it may be its worker_url or console_url. {_WHICH_URL}")
    try:
        if status != 200:
            detail = shortened(msgspec.json.decode(body, type=Problem).detail)
            raise InvalidError(f"{url} {'refuses the token' if status in (401, 403) else 'cannot be used'}: {detail}")
        info = msgspec.json.decode(body, type=GridInfo)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise InvalidError(f"{url} answers with HTTP status {status}, and not as a grid would. {_WHICH_URL}") from None
    if info.id == own_id:
        raise InvalidError(f"{url} is this grid, or has its master key; a grid cannot flock to itself")
    if not info.id:
        raise InvalidError(f"{url} runs idlegrid {shortened(info.version)}, which takes no other grid's jobs")
    if info.role not in (Role.USER, Role.ADMIN):
        raise InvalidError("that is a worker's token; ask the other grid for a user's, from `idlegrid user add`")
    return info


async def why_no_room(url: str, token: Token, trust: Trust, own_id: str, owners: list[str]) -> str | None:
    """What the host says, if none of its workers would take a plain job of any of these users."""
    guests = (Guest(owner, flocked=True) for owner in owners[:_MOST_OWNERS])
    query = RoomQuery(home=own_id, shapes=[(key, Shape(each.owner, guest=each), 1) for key, each in enumerate(guests)])
    # It is only advice, so a host that does not say is given the benefit of the doubt.
    with suppress(InvalidError, ValueError, msgspec.DecodeError, RecursionError, TimeoutError):
        async with asyncio.timeout(_ROOM_PATIENCE):
            while True:
                _, body = await _ask(url, token, trust, "/visits/rooms", query)
                rooms = msgspec.json.decode(body, type=Rooms).rooms
                if not rooms or any(room.slots for room in rooms):
                    return None
                if all(room.obstacle is not Obstacle.STARTING for room in rooms):
                    return rooms[0].message
                await asyncio.sleep(_ROOM_PAUSE)
    return None


async def _ask(url: str, token: Token, trust: Trust, path: str, query: object = None) -> tuple[int, bytes]:
    headers = {"Authorization": f"Bearer {token.secret}", "Content-Type": "application/json"}
    method, data = ("GET", None) if query is None else ("POST", msgspec.json.encode(query))
    trust, address = trust.towards(url), f"{url}{API_PREFIX}{path}"
    try:
        trust.check(url)
        async with (
            aiohttp.ClientSession(timeout=_PATIENCE, trust_env=True, headers=headers) as http,
            http.request(method, address, data=data, ssl=trust.context(), allow_redirects=False) as response,
        ):
            body = b""
            while len(body) < _LONGEST_ANSWER and (piece := await response.content.read(_LONGEST_ANSWER)):
                body += piece
            return response.status, body
    except UntrustedError as error:
        raise InvalidError(str(error).partition(" or IDLEGRID_")[0]) from None
    except aiohttp.ClientConnectorCertificateError as error:
        cause = getattr(error.certificate_error, "verify_message", "it cannot be checked")
        advice = "Use the whole token, or give this grid's services that authority in IDLEGRID_TLS_CA_FILE"
        raise InvalidError(
            f"the certificate of {url} is not trusted ({cause}), so nothing was sent. {advice}"
        ) from None
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        cause = why_not_connected(error.os_error) if isinstance(error, aiohttp.ClientConnectorError) else None
        fault = f"this grid's servers cannot reach {url}: {cause or 'it does not answer'}"
        raise InvalidError(f"{fault}. {_WHICH_URL}") from None
