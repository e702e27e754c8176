"""The gateway's side that faces the workers: one WebSocket each."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
import structlog
from aiohttp import WSMsgType, web

from idlegrid_model.errors import ForbiddenError, GridError, InvalidError, RevokedError, UnavailableError
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.protocol import (
    CLOSE_REFUSED,
    Assignment,
    Heartbeat,
    Hello,
    Inventory,
    Refusal,
    Report,
    SignUrls,
    ToWorker,
    Welcome,
)
from idlegrid_model.timing import SILENCE
from idlegrid_model.tokens import Credential, Role
from idlegrid_runtime.auth import Authenticator, token_digest
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.service import Service
from idlegrid_security.issuing import Issuer
from idlegrid_worker_gateway.admission import Enrolment, checked_proof, vouch_for
from idlegrid_worker_gateway.frames import read_frame, read_hello
from idlegrid_worker_gateway.inner_warehouses import InnerWarehouses
from idlegrid_worker_gateway.keys import with_key
from idlegrid_worker_gateway.passes import Passes
from idlegrid_worker_gateway.roster import Peer, Roster
from idlegrid_worker_gateway.uplink import Uplink

log = structlog.get_logger()

_GATEWAYS_NAMED = 16
_CLOSE_REASON_BYTES = 120
_LAST_WORD_SECONDS = 2.0
_MOST_UNSENT = 200


class Socket:
    """Sends in order without making the sender wait, so that one slow worker holds up no other."""

    def __init__(self, request: web.Request, longest_frame: int = MAX_REQUEST_BYTES) -> None:
        self.response = web.WebSocketResponse(max_msg_size=longest_frame, compress=False, timeout=1)
        self._transport = request.transport
        self._unsent: list[ToWorker] = []
        self._sending: asyncio.Task[None] | None = None

    @property
    def is_clogged(self) -> bool:
        """The other end asks for more than it reads."""
        return len(self._unsent) > _MOST_UNSENT

    async def receive(self, patience: float = SILENCE) -> bytes | None:
        """None once the worker has hung up or fallen silent."""
        with suppress(TimeoutError):
            message = await self.response.receive(timeout=patience)
            if message.type in (WSMsgType.BINARY, WSMsgType.TEXT):
                return message.data.encode() if isinstance(message.data, str) else bytes(message.data)
        return None

    def send(self, frame: ToWorker) -> None:
        self._unsent.append(frame)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_unsent())

    async def refuse(self, refusal: Refusal) -> None:
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_LAST_WORD_SECONDS):
                await self.response.send_bytes(msgspec.json.encode(refusal))
                reason = refusal.message.encode("ascii", "replace")[:_CLOSE_REASON_BYTES]
                await self.response.close(code=CLOSE_REFUSED, message=reason)

    def hang_up(self) -> None:
        if self._transport is not None:
            self._transport.abort()

    async def end(self) -> None:
        self.hang_up()
        await self.response.close()
        if (error := self.response.exception()) is not None:
            # Its frames make a cycle of the whole connection, which would stay until the next full collection.
            error.__traceback__ = error.__context__ = None

    async def _send_unsent(self) -> None:
        with suppress(ConnectionError):
            while self._unsent:
                frames, self._unsent = self._unsent, []
                for frame in frames:
                    await self.response.send_bytes(msgspec.json.encode(frame))
        self._sending = None


class Door:
    def __init__(self, roster: Roster, uplink: Uplink, authenticator: Authenticator, service: Service) -> None:
        self._roster = roster
        self._uplink = uplink
        self._authenticator = authenticator
        self._warehouses = service.use_warehouses()
        self._inner_warehouses = InnerWarehouses(service.bus, service.directory, service.signer)
        self._directory = service.directory
        self._master_key = service.master_key
        self._enrolment = Enrolment(service.bus, Issuer(service.master_key, "machines"))

    async def connect(self, request: web.Request) -> web.StreamResponse:
        digest = token_digest(request)
        credential = await self._authenticator.credential_of(digest)
        if credential.caller.role is not Role.WORKER:
            raise ForbiddenError("this is not a worker's token; make one with `idlegrid token create --role worker`")
        if self._uplink.draining:
            raise UnavailableError("this gateway is stopping")
        socket = Socket(request)
        await socket.response.prepare(request)
        try:
            if (greeting := await socket.receive()) is not None:
                await self._admit(socket, greeting, digest, credential, request.remote or "")
        except UnavailableError as error:
            log.debug("worker must dial again", cause=str(error), address=request.remote)
        except (GridError, msgspec.DecodeError) as error:
            log.warning("worker refused", cause=str(error), address=request.remote)
            await socket.refuse(Refusal(message=str(error), revoked=isinstance(error, RevokedError)))
        await socket.end()
        return socket.response

    async def _admit(self, socket: Socket, greeting: bytes, digest: str, dialled: Credential, address: str) -> None:
        hello = read_hello(greeting)
        proof = checked_proof(greeting, hello, digest)
        if dialled.machine is None:
            await self._enrolment.enrol(hello, proof, dialled, address)
            digest = proof.digest
        async with self._authenticator.while_valid(digest) as credential:
            vouch_for(hello, proof, credential)
            if not self._uplink.draining:
                await self._converse(socket, hello)

    async def _converse(self, socket: Socket, hello: Hello) -> None:
        passes = Passes(self._master_key, hello.ad.name)

        def send(frame: ToWorker) -> None:
            if isinstance(frame, Assignment):
                passes.add_to(frame)
                frame = with_key(frame, self._master_key)
            socket.send(frame)

        peer = Peer(hello, send, socket.hang_up)
        if not self._roster.join(peer):
            return
        log.info("worker connected", worker=hello.ad.name, session=hello.session, connection=hello.connection)
        peer.gateways = gateways_in(self._directory)
        socket.send(Welcome(protocol=hello.protocol, gateways=peer.gateways, enrolled=True))
        self._uplink.wake()
        try:
            while (data := await socket.receive()) is not None:
                self._hear(peer, passes, data)
        finally:
            log.info("worker disconnected", worker=hello.ad.name, session=hello.session, connection=hello.connection)
            self._uplink.leave(peer)

    def _hear(self, peer: Peer, passes: Passes, data: bytes) -> None:
        frame = read_frame(data)
        if frame is None:
            log.debug("ignoring a frame that this version does not know", worker=peer.hello.ad.name)
        elif isinstance(frame, Hello):
            raise InvalidError("a connection has only one Hello")
        elif isinstance(frame, SignUrls):
            is_inside = peer.hello.ad.bridge == "flock"
            peer.send(passes.sign(frame, self._inner_warehouses if is_inside else self._warehouses))
        elif self._roster.hear(peer, frame, datetime.now(UTC), len(data)):
            self._uplink.wake()
        if isinstance(frame, Inventory):
            told, peer.gateways = peer.gateways, gateways_in(self._directory)
            peer.send(Heartbeat(gateways=None if peer.gateways == told else peer.gateways))
        elif isinstance(frame, Report):
            log.info("report received", worker=peer.hello.ad.name, report=frame.number, jobs=frame.job_ids())


def gateways_in(directory: Directory) -> list[str]:
    """Those that have just stopped are among them, last, since they may be back when they are needed."""
    addresses = (each.presence.public_url for each in directory.sightings("worker-gateway"))
    return list(dict.fromkeys(filter(None, addresses)))[:_GATEWAYS_NAMED]
