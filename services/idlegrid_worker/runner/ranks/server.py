"""Serves PMI on a loopback port. An inherited socket would not reach a program that a script starts, as from Python."""

import contextlib
import os
import select
import socket
import sys
from collections.abc import Callable, Iterable

from idlegrid_worker.runner.ranks.pmi import Pmi, ProtocolError, parse

assert sys.platform == "linux"

_LONGEST_LINE = 8192
_MOST_STRANGERS = 64


class _Client:
    def __init__(self, connection: socket.socket, address: object) -> None:
        self.connection = connection
        self.address = address
        self.rank: int | None = None
        self.unread = ""


class Server:
    """Others on the machine can reach the port too, so a rank says who it is by a random number."""

    def __init__(self, pmi: Pmi, ranks: Iterable[int], on_left: Callable[[int], None]) -> None:
        """`on_left` is given a rank whose program has hung up without finalizing."""
        self._pmi = pmi
        self._on_left = on_left
        self._ids = {rank: str(int.from_bytes(os.urandom(4)) >> 1) for rank in ranks}
        self._ranks = {id: rank for rank, id in self._ids.items()}
        self._clients: dict[int, _Client] = {}
        self._by_rank: dict[int, _Client] = {}
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=len(self._ids) + _MOST_STRANGERS)
        self._listener.setblocking(False)
        self._poller = select.epoll()
        self._poller.register(self._listener, select.EPOLLIN)

    def fileno(self) -> int:
        """Readable when there is something to serve."""
        return self._poller.fileno()

    def environment(self, rank: int) -> dict[str, str]:
        return {"PMI_PORT": f"127.0.0.1:{self._listener.getsockname()[1]}", "PMI_ID": self._ids[rank]}

    def waiting(self) -> set[object]:
        """The addresses of the clients that are at a barrier."""
        return {client.address for rank, client in self._by_rank.items() if rank in self._pmi.waiting}

    def serve(self) -> None:
        for descriptor, _ in self._poller.poll(0):
            if descriptor == self._listener.fileno():
                self._accept()
            elif client := self._clients.get(descriptor):
                try:
                    self._read(client)
                except BlockingIOError:
                    pass
                except (ConnectionError, ProtocolError):
                    self._drop(client)

    def release(self, values: dict[str, str]) -> None:
        for rank, line in self._pmi.release(values).items():
            if rank in self._by_rank:
                _say(self._by_rank[rank], line)

    def close(self) -> None:
        for client in self._clients.values():
            client.connection.close()
        self._listener.close()
        self._poller.close()

    def _accept(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            connection, address = self._listener.accept()
            connection.setblocking(False)
            self._clients[connection.fileno()] = _Client(connection, address)
            self._poller.register(connection, select.EPOLLIN)
        if len(self._clients) > len(self._ids) + _MOST_STRANGERS:
            self._drop(next(client for client in self._clients.values() if client.rank is None))

    def _read(self, client: _Client) -> None:
        data = client.connection.recv(_LONGEST_LINE)
        *lines, client.unread = (client.unread + data.decode("latin-1")).split("\n")
        if not data or len(client.unread) > _LONGEST_LINE:
            raise ProtocolError
        for line in lines:
            if client.rank is None:
                self._admit(client, line)
            elif (answer := self._pmi.answer(client.rank, line)) is not None:
                _say(client, answer)
                # A script may run another program, even before this one has gone.
                if client.rank not in self._pmi.within:
                    del self._by_rank[client.rank]
                    client.rank = None

    def _admit(self, client: _Client, line: str) -> None:
        rank = self._ranks.get(parse(line).get("pmiid", ""))
        if rank is None or rank in self._pmi.within:
            raise ProtocolError
        client.rank, self._by_rank[rank] = rank, client
        _say(client, self._pmi.greet(rank))

    def _drop(self, client: _Client) -> None:
        del self._clients[client.connection.fileno()]
        self._poller.unregister(client.connection)
        client.connection.close()
        if client.rank is not None:
            del self._by_rank[client.rank]
            self._on_left(client.rank)


def _say(client: _Client, line: str) -> None:
    """A client reads each answer before it asks again, so there is always room."""
    with contextlib.suppress(OSError):
        client.connection.sendall(f"{line}\n".encode("latin-1"))
