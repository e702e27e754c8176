"""This worker's dealings with others, for jobs that span several. Its port is open only while the grid needs it."""

import asyncio
import contextlib
import hmac
import math
import os
import random
import socket
import time
from collections import deque
from collections.abc import Callable

import structlog
from msgspec.structs import replace

from idlegrid_model.gangs import Endpoint
from idlegrid_model.protocol import Listen
from idlegrid_model.reach import (
    LISTEN_FOR,
    MAX_FINDINGS,
    Address,
    Listener,
    Probe,
    Reachability,
    gang_password,
    probe_password,
    read_address,
)
from idlegrid_worker.machine import interfaces
from idlegrid_worker.peers import handshake, probing
from idlegrid_worker.peers.findings import Findings
from idlegrid_worker.peers.options import ANY, NONE, PeerOptions
from idlegrid_worker.peers.port import Port, bind
from idlegrid_worker.tasks import Alarm, spawn

log = structlog.get_logger()

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], None]

_CLOSING = 0.25
"""The last part of the time that it was told to listen for."""

_PROBES_AT_ONCE = 32
_GATHER_FINDINGS = 0.1
_LOOK_AT_ADDRESSES_EVERY = 5.0
_SLOWEST_CLOCK = 1.0
"""Findings that come of age within this time are told together."""

_PORTS_REMEMBERED = 64
_EVERYWHERE = ("0.0.0.0", "::")


class Peers:
    def __init__(self, options: PeerOptions, on_change: Callable[[Reachability | None], None]) -> None:
        self._options = options
        self._on_change = on_change
        self._port: Port | None = None
        self._hosts: tuple[str, ...] = ()
        self._listener: Listener | None = None
        self._failure = ""
        self._own: dict[Address, str] = {}
        self._looked_at = self._closing_at = self._closes_at = -math.inf
        self._gangs: dict[bytes, tuple[bytes, Handler]] = {}
        """By label, each one's secret."""

        self._findings = Findings()
        self._probes: dict[int, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(_PROBES_AT_ONCE)
        self._told: Reachability | None = None
        self._version = 0
        self._alarm = Alarm(self._review)
        self._given: deque[int] = deque(maxlen=_PORTS_REMEMBERED)

    @property
    def ports(self) -> range | None:
        """What is left for ranks."""
        ports = self._options.ports
        return ports[1:] if ports and self._port and self._port.number == ports[0] else ports

    def on_listen(self, order: Listen) -> None:
        now, seconds = time.monotonic(), min(order.seconds, LISTEN_FOR)
        self._closing_at, self._closes_at = now + (1 - _CLOSING) * seconds, now + seconds
        if now >= self._looked_at + _LOOK_AT_ADDRESSES_EVERY:
            self._looked_at = now
            self._open()
        for probe in order.probes if self._port else ():
            is_new = probe.listener not in self._probes and not self._findings.is_fresh(probe.listener, now)
            if is_new and len(self._probes) < MAX_FINDINGS:
                self._probes[probe.listener] = spawn(self._probe(probe))
        self._review()

    def rest(self) -> None:
        """The port closes as soon as no gang needs it."""
        self._closing_at = self._closes_at = -math.inf
        self._review()

    def doubt(self) -> None:
        """A gang has failed to meet, so whatever was proved of this worker or by it is void."""
        if self._listener is not None:
            self._listener = replace(self._listener, key=os.urandom(16))
            self._forget()
            self._looked_at = -math.inf
            self._review()

    def expect(self, secret: bytes, handler: Handler) -> Callable[[], None]:
        """Gives the handler each connection that proves the secret, until what this returns is called."""
        label = gang_password(secret).label
        self._gangs[label] = secret, handler

        def stop_expecting() -> None:
            self._gangs.pop(label, None)
            self._review()

        return stop_expecting

    async def dial(self, endpoint: Endpoint, secret: bytes) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Raises OSError, also while the other worker does not expect it yet."""
        if (address := read_address(endpoint.address)) is None:
            raise OSError(f"{endpoint.address!r} is not a worker's address")
        async with asyncio.timeout(probing.PATIENCE):
            connection = await handshake.call(str(address.ip), endpoint.port, gang_password(secret))
        return await asyncio.open_connection(sock=connection)

    def free_port(self) -> int:
        """One that no job was given of late, if there is any. Raises OSError."""
        ports = None
        if self.ports is not None:
            # Ranks take theirs from the bottom, and other workers on this host may have the same range.
            upper, lower = self.ports[len(self.ports) // 2 :], self.ports[: len(self.ports) // 2]
            ports = sorted([*random.sample(upper, len(upper)), *reversed(lower)], key=self._given.__contains__)
        sockets = bind(_EVERYWHERE, ports)
        self._given.append(sockets[0].getsockname()[1])
        for each in sockets:
            each.close()
        return self._given[-1]

    def _open(self) -> None:
        """If the machine's addresses have changed it keeps its number, since a gang may be on its way there."""
        choice = self._options.address
        try:
            self._own = interfaces.own_addresses()
            addresses = interfaces.offered(self._own, choice)
            if self._listener and (self._gangs or self._listener.addresses == tuple(map(str, addresses))):
                return
            hosts = _EVERYWHERE if choice == ANY else tuple(str(address.ip) for address in addresses)
            if hosts != self._hosts or not addresses:
                self._close()
            if not addresses:
                raise OSError(
                    0, "it runs with --mpi-address none" if choice == NONE else f"it has no address on {choice}"
                )
            self._port = self._port or Port(bind(hosts, self._options.ports), self._secret_for, self._on_caller)
        except OSError as error:
            before, self._failure = self._failure, (error.strerror or str(error))[:300]
            if before != self._failure and choice != NONE:
                log.warning("cannot listen for other workers", cause=self._failure)
            return
        self._failure, self._hosts = "", hosts
        self._forget()
        self._listener = Listener(os.urandom(16), self._port.number, tuple(map(str, addresses)), interfaces.host_id())
        log.info("listening for other workers, for an MPI job", port=self._port.number)

    def _close(self) -> None:
        if self._port is not None:
            log.info("no longer listening for other workers")
            self._port.close()
        self._port = self._listener = None
        self._forget()

    def _forget(self) -> None:
        self._findings = Findings()
        while self._probes:
            self._probes.popitem()[1].cancel()

    def _secret_for(self, label: bytes) -> bytes | None:
        if label in self._gangs:
            return self._gangs[label][0]
        password = self._listener and probe_password(self._listener.key, label)
        return password.secret if password and hmac.compare_digest(password.label, label) else None

    def _on_caller(self, label: bytes, connection: socket.socket) -> None:
        if label in self._gangs:
            spawn(self._hand_over(label, connection))
        else:
            connection.close()

    async def _hand_over(self, label: bytes, connection: socket.socket) -> None:
        streams = None
        with contextlib.suppress(OSError):
            streams = await asyncio.open_connection(sock=connection)
        if streams is None:
            connection.close()
        elif label in self._gangs:
            self._gangs[label][1](*streams)
        else:
            streams[1].close()

    async def _probe(self, probe: Probe) -> None:
        async with self._turns:
            reached = await probing.reached_by(probe, self._own)
        del self._probes[probe.listener]
        self._findings.note(probe.listener, reached, time.monotonic())
        self._alarm.ring_by(time.monotonic() + (_GATHER_FINDINGS if self._probes else 0.0))

    def _review(self) -> None:
        """Closes the port if its time is up, and tells what has changed."""
        now = time.monotonic()
        if now >= self._closes_at and not self._gangs:
            self._close()
            self._looked_at = -math.inf
            self._tell(None)
            return
        findings = self._findings.told(now)
        self._tell(Reachability(self._version, self._listener, self._failure, now >= self._closing_at, findings))
        ends = [moment for moment in (self._closing_at, self._closes_at) if moment > now]
        self._alarm.ring_by(min([max(self._findings.next_change(now), now + _SLOWEST_CLOCK), *ends]))

    def _tell(self, reach: Reachability | None) -> None:
        if reach != self._told:
            self._version += 1
            self._told = reach and replace(reach, version=self._version)
            self._on_change(self._told)
