"""The gateway's side that faces the workers: admits each, and relays its frames."""

from datetime import UTC, datetime

import structlog
from aiohttp import web
from msgspec.structs import replace

from idlegrid_model.errors import ForbiddenError, GridError, InvalidError, RevokedError, UnavailableError
from idlegrid_model.protocol import (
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
from idlegrid_model.tokens import Credential, Role
from idlegrid_runtime.auth import Authenticator, token_digest
from idlegrid_runtime.service import Service
from idlegrid_security.application_keys import application_key
from idlegrid_security.issuing import Issuer
from idlegrid_security.master_key import MasterKey
from idlegrid_worker_gateway.admission import Enrolment, checked_proof, vouch_for
from idlegrid_worker_gateway.flocks.inner_warehouses import InnerWarehouses
from idlegrid_worker_gateway.frames import UNREADABLE, read_frame, read_hello
from idlegrid_worker_gateway.passes import Passes
from idlegrid_worker_gateway.roster import Peer, Roster
from idlegrid_worker_gateway.sockets import Socket, gateways_in
from idlegrid_worker_gateway.uplink import Uplink

log = structlog.get_logger()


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
        except (GridError, *UNREADABLE) as error:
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
                frame = _with_key(frame, self._master_key)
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


def _with_key(assignment: Assignment, master_key: MasterKey) -> Assignment:
    """The key is added here so that the broker never carries one, and to a copy in case the message is parked."""
    if (key_id := assignment.template.key_id) is None:
        return assignment
    return replace(assignment, key=application_key(master_key, assignment.owner, key_id))
