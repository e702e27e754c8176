"""The gateway's side that faces volunteers' tabs. They come with a link's token, and nothing else vouches for them."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

import structlog
from aiohttp import web

from idlegrid_model.errors import GridError, UnauthorizedError, UnavailableError
from idlegrid_model.grants import Grant
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.protocol import Assignment, Heartbeat, Hello, Inventory, Refusal, SignUrls, ToWorker, Urls
from idlegrid_model.tokens import TokenKind, parse_token
from idlegrid_model.volunteers import JOB_DISK, VOLUNTEER_SOCKET_PATH, Admitted, SizedSignUrls, Volunteer
from idlegrid_runtime.auth import Authenticator
from idlegrid_runtime.service import Service
from idlegrid_worker_gateway.frames import UNREADABLE
from idlegrid_worker_gateway.passes import Passes
from idlegrid_worker_gateway.roster import Peer, Roster
from idlegrid_worker_gateway.sockets import Socket, gateways_in
from idlegrid_worker_gateway.uplink import Uplink
from idlegrid_worker_gateway.volunteers import screening
from idlegrid_worker_gateway.volunteers.lobby import Bucket, Lobby, Place, client_address, parse_proxies

log = structlog.get_logger()

_GREETING_SECONDS = 5.0
_LONGEST_FRAME = MIB
_BYTES_A_SECOND = 400 * KIB
_BURST_SECONDS = 10.0

# So 100 frames a second at most.
_LEAST_FRAME_COST = 4 * KIB

_NO_LINK = "this link has expired or been revoked, or was not copied whole; ask for a new one"


class VolunteersDoor:
    def __init__(self, roster: Roster, uplink: Uplink, authenticator: Authenticator, service: Service) -> None:
        self._roster = roster
        self._uplink = uplink
        self._authenticator = authenticator
        self._warehouses = service.use_warehouses()
        self._directory = service.directory
        self._master_key = service.master_key
        self._lobby = Lobby(service.master_key.derive("volunteers"))
        self._proxies = parse_proxies(service.settings.get("PROXIES", "0"))

    def routes(self) -> list[web.RouteDef]:
        return [web.get(VOLUNTEER_SOCKET_PATH, self._connect)]

    async def _connect(self, request: web.Request) -> web.StreamResponse:
        """A browser is not told a status, so a refusal is a frame."""
        if self._uplink.draining:
            raise UnavailableError("this gateway is stopping")
        address = client_address(request.remote or "", request.headers.getall("X-Forwarded-For", []), self._proxies)
        with self._lobby.entering(address, time.monotonic()) as place:
            socket = Socket(request, _LONGEST_FRAME)
            await socket.response.prepare(request)
            try:
                if (greeting := await _greeting_on(socket)) is not None:
                    await self._admit(socket, screening.read_greeting(greeting), place, address)
            except UnavailableError as error:
                log.debug("volunteer must dial again", cause=str(error), address=address)
            except (GridError, *UNREADABLE) as error:
                log.info("volunteer refused", cause=str(error)[:200], address=address)
                revoked = isinstance(error, UnauthorizedError)
                await socket.refuse(Refusal(message=_NO_LINK if revoked else str(error), revoked=revoked))
            await socket.end()
        return socket.response

    async def _admit(self, socket: Socket, greeting: Volunteer, place: Place, address: str) -> None:
        digest = parse_token(greeting.token).digest
        await self._authenticator.check(digest)
        async with self._authenticator.while_valid(digest) as link:
            if link.kind is not TokenKind.VOLUNTEERS:
                raise UnauthorizedError("that is not the token of a volunteer link")
            name = place.name_for(greeting.session, greeting.name, separate=link.separate_tabs)
            peer, passes = self._peer_for(socket, screening.hello_for(greeting, name))
            if self._uplink.draining or not self._roster.join(peer):
                return
            place.seats[greeting.session] = name
            log.info("volunteer connected", worker=name, session=peer.hello.session, link=link.id, address=address)
            try:
                await self._converse(socket, peer, passes, place)
            finally:
                log.info("volunteer disconnected", worker=name, session=peer.hello.session)
                self._uplink.leave(peer)
                if peer.hello.session not in self._roster.peers:
                    place.seats.pop(greeting.session, None)

    def _peer_for(self, socket: Socket, hello: Hello) -> tuple[Peer, Passes]:
        passes = Passes(self._master_key, hello.ad.name)

        def send(frame: ToWorker) -> None:
            if screening.may_be_told(frame):
                if isinstance(frame, Assignment):
                    passes.add_to(frame)
                socket.send(frame)
            elif isinstance(frame, Assignment):
                log.warning("assignment kept from a volunteer", worker=hello.ad.name, jobs=frame.job_ids())
                self._roster.hear(peer, screening.handed_back(frame), datetime.now(UTC))
                self._uplink.wake()

        peer = Peer(hello, send, socket.hang_up)
        return peer, passes

    async def _converse(self, socket: Socket, peer: Peer, passes: Passes, place: Place) -> None:
        hello, pace = peer.hello, Bucket(_BYTES_A_SECOND, _BURST_SECONDS)
        socket.send(Admitted(protocol=hello.protocol, gateways=gateways_in(self._directory), name=hello.ad.name))
        self._uplink.wake()
        while (data := await socket.receive()) is not None and not socket.is_clogged:
            frame = screening.read_screened(data, hello.ad)
            if isinstance(frame, SizedSignUrls):
                peer.send(self._sign(frame, passes, place))
            elif self._roster.hear(peer, frame, datetime.now(UTC), len(data)):
                self._uplink.wake()
            if isinstance(frame, Inventory):
                peer.send(Heartbeat())
            await asyncio.sleep(pace.take(max(len(data), _LEAST_FRAME_COST), time.monotonic()))

    def _sign(self, asked: SizedSignUrls, passes: Passes, place: Place) -> Urls:
        """No live logs, which have no size to hold a tab to."""
        plain = SignUrls(
            request=asked.request,
            owner=asked.owner,
            downloads=asked.downloads,
            uploads=asked.uploads,
            passes=asked.passes,
        )
        urls = passes.sign(plain, self._warehouses)
        granted, urls.uploads = urls.uploads, {}
        urls.mirrors.pop("uploads", None)
        if asked.logs:
            urls.refused["logs"] = asked.logs
        with suppress(UnavailableError):
            for name in granted:
                size = asked.sizes.get(name)
                if size is None or size > JOB_DISK or not place.may_upload(size, time.monotonic()):
                    urls.refused.setdefault("uploads", []).append(name)
                else:
                    grant = str(Grant(asked.owner, size=size))
                    urls.add("uploads", name, self._warehouses.addresses("write", "files", name, grant))
        return urls


async def _greeting_on(socket: Socket) -> bytes | None:
    """The socket's own patience begins anew with each ping."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_GREETING_SECONDS):
            return await socket.receive()
    return None
