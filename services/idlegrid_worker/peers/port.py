"""The one port at which other workers reach this one, for probes and for gangs alike."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import Callable, Iterable, Sequence

from idlegrid_worker.peers import handshake
from idlegrid_worker.tasks import spawn

_PATIENCE = 5.0
_MOST_CALLERS = 128
"""Of those that have not shown who they are. The oldest gives way, so that silent strangers keep nobody out."""

_BACKLOG = 512
_PAUSE_AFTER_ERROR = 0.1
_TRIES_FOR_ANY_PORT = 5


class Port:
    def __init__(
        self,
        sockets: Sequence[socket.socket],
        secret_for: Callable[[bytes], bytes | None],
        on_caller: Callable[[bytes, socket.socket], None],
    ) -> None:
        """`on_caller` is given the label and the connection of each that has shown a secret."""
        self.number: int = sockets[0].getsockname()[1]
        self._secret_for = secret_for
        self._on_caller = on_caller
        self._callers: dict[asyncio.Task[bytes], socket.socket] = {}
        self._accepting = [spawn(self._accept(each)) for each in sockets]
        for task, each in zip(self._accepting, sockets, strict=True):
            task.add_done_callback(lambda _, each=each: each.close())  # type: ignore[misc]

    def close(self) -> None:
        for task in (*self._accepting, *self._callers):
            task.cancel()

    async def _accept(self, listening: socket.socket) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError:
                await asyncio.sleep(_PAUSE_AFTER_ERROR)
                continue
            if len(self._callers) >= _MOST_CALLERS:
                next(iter(self._callers)).cancel()
            task = asyncio.create_task(self._greet(connection))
            self._callers[task] = connection
            task.add_done_callback(self._on_greeted)
            # Accepting need not wait, so a flood would keep the loop from all else.
            await asyncio.sleep(0)

    async def _greet(self, connection: socket.socket) -> bytes:
        async with asyncio.timeout(_PATIENCE):
            return await handshake.answer(handshake.prepared(connection), self._secret_for)

    def _on_greeted(self, task: asyncio.Task[bytes]) -> None:
        connection = self._callers.pop(task)
        if task.cancelled() or isinstance(task.exception(), OSError):
            connection.close()
        else:
            self._on_caller(task.result(), connection)


def bind(hosts: Sequence[str], ports: Iterable[int] | None) -> list[socket.socket]:
    """Listens on the first port that is free at all of the hosts that can be had. Raises OSError."""
    for port in [0] * _TRIES_FOR_ANY_PORT if ports is None else ports:
        with contextlib.suppress(_TakenError):
            return _bind_all(hosts, port)
    raise OSError(errno.EADDRINUSE, "every port that it may use is taken")


class _TakenError(Exception):
    pass


def _bind_all(hosts: Sequence[str], port: int) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    failure = OSError(errno.EADDRNOTAVAIL, "it has no address")
    for host in hosts:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            sockets.append(socket.create_server((host, port), family=family, backlog=_BACKLOG))
        except OSError as error:
            # Windows refuses the ports that it has set aside.
            if error.errno == errno.EADDRINUSE or (os.name == "nt" and error.errno == errno.EACCES):
                for each in sockets:
                    each.close()
                raise _TakenError from None
            failure = error
        else:
            sockets[-1].setblocking(False)
            port = sockets[-1].getsockname()[1]
    if not sockets:
        raise failure
    return sockets
