"""Two workers show each other that they know a secret, without saying it.

The dialler sends a label and a nonce. If the listener knows the label, it sends a nonce and a keyed hash of both; the
dialler answers with another. Whoever has no label is told nothing.
"""

import asyncio
import hmac
import os
import socket
from collections.abc import Callable

from idlegrid_model.reach import LABEL_BYTES, Password, keyed_hash

_MAGIC = b"idlegrid peer 1\n"
_NONCE_BYTES = 16


async def call(address: str, port: int, password: Password) -> socket.socket:
    """Raises OSError. It has no timeout of its own."""
    loop, nonce = asyncio.get_running_loop(), os.urandom(_NONCE_BYTES)
    connection = prepared(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET))
    try:
        await loop.sock_connect(connection, (address, port))
        await loop.sock_sendall(connection, _MAGIC + password.label + nonce)
        nonces = nonce + await _receive(connection, _NONCE_BYTES)
        await _check(connection, keyed_hash(password.secret, b"listener", nonces))
        await loop.sock_sendall(connection, keyed_hash(password.secret, b"dialler", nonces))
    except BaseException:
        connection.close()
        raise
    return connection


async def answer(connection: socket.socket, secret_for: Callable[[bytes], bytes | None]) -> bytes:
    """Returns the caller's label. Raises OSError for a stranger."""
    await _check(connection, _MAGIC)
    label, own = await _receive(connection, LABEL_BYTES), os.urandom(_NONCE_BYTES)
    nonces = await _receive(connection, _NONCE_BYTES) + own
    if (secret := secret_for(label)) is None:
        raise ConnectionError("it is not expected")
    await asyncio.get_running_loop().sock_sendall(connection, own + keyed_hash(secret, b"listener", nonces))
    await _check(connection, keyed_hash(secret, b"dialler", nonces))
    return label


def prepared(connection: socket.socket) -> socket.socket:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


async def _check(connection: socket.socket, expected: bytes) -> None:
    if not hmac.compare_digest(await _receive(connection, len(expected)), expected):
        raise ConnectionError("something else than that worker answered")


async def _receive(connection: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await asyncio.get_running_loop().sock_recv(connection, count - len(data))):
            raise ConnectionError("it hung up: it is another machine, or does not expect this worker yet")
        data += more
    return data
