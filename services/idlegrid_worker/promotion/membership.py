"""A worker's place at one master: whether it reaches that grid, and who it is there."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from ipaddress import ip_interface

from idlegrid_model.errors import GridError
from idlegrid_model.promotions import Enlistment, Seat
from idlegrid_model.reach import read_address
from idlegrid_model.timing import LONG_GRACE
from idlegrid_model.tokens import Token, new_secret
from idlegrid_runtime.trust import Trust
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.signing import sign_ad_apart
from idlegrid_worker.connection.web import describe, proxy_for
from idlegrid_worker.machine.interfaces import host_id

SILENT_FOR = 1.5 * LONG_GRACE
"""After so long its master has written its jobs off, if it lives at all."""

_PROBE_PATIENCE = 5.0
_PROBE_EVERY = 2.0


class Membership:
    def __init__(self, name: str, seat: Seat) -> None:
        self.seat = seat
        self.trust = Trust(seat.pin)
        self.is_admitted = self.is_over = self.is_connected = False
        self.key: tuple[bytes, str] | None = None
        self.trouble: str | None = None
        self.heard = time.monotonic()
        self._name = name
        # Its own for this grid alone, so that a master learns nothing that the root would take.
        self.seed, self._secret = os.urandom(32), new_secret()

    @property
    def url(self) -> str:
        return url_of(self.seat, self.seat.gateway)

    @property
    def token(self) -> Token:
        return Token(self._secret, self.url, self.seat.pin)

    def identity(self) -> Identity:
        return Identity.enrolled(self._name, self.token, self.seed)

    def enlistment(self, *, joined: bool) -> Enlistment:
        seat = self.seat
        return Enlistment(master=seat.master, term=seat.term, key=self.key, joined=joined, trouble=self.trouble)

    async def keep_probing(self, on_news: Callable[[], None]) -> None:
        """Whenever no open socket shows that the master is there. One miss is no trouble."""
        has_missed = False
        while not self.is_over:
            obstacle = None if self.is_connected else await asyncio.to_thread(self._try)
            self.trouble, has_missed = obstacle if has_missed else None, obstacle is not None
            on_news()
            await asyncio.sleep(_PROBE_EVERY / 4 if obstacle and not self.trouble else _PROBE_EVERY)

    def _try(self) -> str | None:
        obstacle = obstacle_to(self.seat)
        try:
            if obstacle is None and self.key is None:
                self.key = sign_ad_apart(self.seed, b"")[0], Token(self._secret).digest
        except OSError as error:
            obstacle = str(error)
        return obstacle and obstacle[:900]


def url_of(seat: Seat, port: int) -> str:
    ip = ip_interface(seat.address).ip
    return f"{'https' if seat.pin else 'http'}://{f'[{ip}]' if ip.version == 6 else ip}:{port}"


def obstacle_to(seat: Seat) -> str | None:
    """It blocks. Another site may have the same private addresses, but not the key that the seat pins."""
    if (address := read_address(seat.address)) is None:
        return f"{seat.address!r} is not an address that workers dial"
    if address.ip.is_loopback and seat.host != host_id():
        return "the master listens only on its own loopback interface; see its --mpi-address"
    if not (address.ip.is_loopback or seat.pin):
        return "the master has no TLS"
    if proxy_for(url_of(seat, seat.gateway)):
        return f"it would dial {address.ip} through its proxy; add that address to its NO_PROXY"
    for port in (seat.gateway, seat.warehouse):
        try:
            _knock(str(address.ip), port, seat.pin)
        except (OSError, GridError, ValueError) as error:
            return f"{url_of(seat, port)}: {describe(error)}"
    return None


def _knock(host: str, port: int, pin: str | None) -> None:
    with ExitStack() as stack:
        connection = stack.enter_context(socket.create_connection((host, port), _PROBE_PATIENCE))
        if pin:
            connection = stack.enter_context(Trust(pin).context().wrap_socket(connection))
        connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
        if not connection.recv(1):
            raise ConnectionError("it hung up")
