"""Relays between the client that serves a mounted folder and the workers that use it. Nothing is kept or read."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from idlegrid_model.addresses import WAREHOUSE_PREFIX
from idlegrid_model.mount_calls import HEARTBEAT, MARK_BYTES, MAX_FRAME, NOBODY_SERVES, WINDOW, WORKER_NUMBER_BYTES
from idlegrid_model.mounts import MOUNT_ID
from idlegrid_runtime.problems import problem
from idlegrid_runtime.signing import URL_LIFETIME, Signer
from idlegrid_warehouse import metrics


class _Socket:
    def __init__(self, request: web.Request) -> None:
        self.response = web.WebSocketResponse(max_msg_size=MAX_FRAME, compress=False, heartbeat=HEARTBEAT, timeout=1)
        self._transport = request.transport

    async def receive(self) -> bytes | None:
        """None once the other end has gone."""
        message = await self.response.receive()
        if message.type is not WSMsgType.BINARY:
            return None
        metrics.MOUNT_BYTES.inc(len(message.data))
        return bytes(message.data)

    def hang_up(self) -> None:
        if self._transport is not None:
            self._transport.abort()


@dataclass
class _Worker:
    """Its window bounds what is held for it here, so one that reads slowly holds up no other."""

    socket: _Socket
    answers: asyncio.Queue[bytes] = field(default_factory=lambda: asyncio.Queue(WINDOW))
    window: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(WINDOW))


@dataclass(eq=False)
class _Client:
    socket: _Socket
    mark: bytes
    workers: dict[bytes, _Worker] = field(default_factory=dict)


class MountRelay:
    def __init__(self, signer: Signer, warehouse: str) -> None:
        self._signer = signer
        self._warehouse = warehouse
        self._clients: dict[tuple[str, str], list[_Client]] = {}
        """By owner and mount. Workers are given the latest, since an earlier one may have died unnoticed."""

        self._sockets: set[_Socket] = set()
        self._numbers = itertools.count()

    def routes(self) -> list[web.RouteDef]:
        return [web.get(f"{WAREHOUSE_PREFIX}/{self._warehouse}/mounts/{{id:{MOUNT_ID}}}", self._connect)]

    async def close(self) -> None:
        for socket in self._sockets:
            socket.hang_up()

    async def _connect(self, request: web.Request) -> web.StreamResponse:
        serves = "serves" in request.query
        owner = self._signer.verify("write" if serves else "read", request.path, request.query)
        key = (owner, request.match_info["id"])
        if not serves and key not in self._clients:
            return problem(NOBODY_SERVES, "no client serves this mount here")
        async with self._accepted(request) as socket:
            if serves:
                await self._hear_client(key, socket)
            elif clients := self._clients.get(key):
                await self._hear_worker(clients[-1], _Worker(socket))
        return socket.response

    @asynccontextmanager
    async def _accepted(self, request: web.Request) -> AsyncIterator[_Socket]:
        socket = _Socket(request)
        await socket.response.prepare(request)
        self._sockets.add(socket)
        try:
            with suppress(ConnectionError, TimeoutError):
                yield socket
        finally:
            self._sockets.remove(socket)
            socket.hang_up()
            await socket.response.close()

    async def _hear_client(self, key: tuple[str, str], socket: _Socket) -> None:
        if len(mark := await socket.receive() or b"") != MARK_BYTES:
            return
        self._clients.setdefault(key, []).append(client := _Client(socket, mark))
        try:
            while (frame := await socket.receive()) is not None:
                if (worker := client.workers.get(frame[:WORKER_NUMBER_BYTES])) and not worker.answers.full():
                    worker.answers.put_nowait(frame[WORKER_NUMBER_BYTES:])
        finally:
            self._clients[key].remove(client)
            if not self._clients[key]:
                del self._clients[key]
            for worker in client.workers.values():
                worker.socket.hang_up()
                # It may be waiting for room, rather than for its socket.
                worker.window.release()

    async def _hear_worker(self, client: _Client, worker: _Worker) -> None:
        number = next(self._numbers).to_bytes(WORKER_NUMBER_BYTES)
        client.workers[number] = worker
        answering = asyncio.create_task(_pass_answers(client, worker))
        try:
            # It then needs a new URL, which a machine that has been revoked cannot get.
            async with asyncio.timeout(URL_LIFETIME):
                while (frame := await worker.socket.receive()) is not None:
                    await worker.window.acquire()
                    await client.socket.response.send_bytes(number + frame)
        finally:
            answering.cancel()
            del client.workers[number]


async def _pass_answers(client: _Client, worker: _Worker) -> None:
    with suppress(ConnectionError):
        await worker.socket.response.send_bytes(client.mark)
        while True:
            await worker.socket.response.send_bytes(await worker.answers.get())
            worker.window.release()
    worker.socket.hang_up()
