import asyncio
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from msgspec import msgpack

from idlegrid import Grid
from idlegrid._mounts import serving
from idlegrid_model.mount_calls import CALL_ID_BYTES, CALLER, MARK_BYTES, MAX_READ, WORKER_NUMBER_BYTES, Read
from idlegrid_model.mounts import Offer

ID = "1" * 32
HEAD = bytes(WORKER_NUMBER_BYTES + CALL_ID_BYTES + MARK_BYTES) + CALLER.pack(1, 0, 1)


@pytest.mark.slow
async def test_a_socket_that_takes_no_more_answers_is_replaced(tmp_path, monkeypatch):
    """As when the client's machine has moved to another network in the middle of a large read."""
    monkeypatch.setattr(serving, "_STALLED_AFTER", 1.0, raising=False)
    monkeypatch.setattr(serving, "HEARTBEAT", 0.5)
    (file := tmp_path / "large").write_bytes(bytes(MAX_READ))
    read = HEAD + msgpack.encode(Read(b"large", file.stat().st_ino, 0, MAX_READ))
    dead, answer = [], asyncio.Future()

    async def relay(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.receive_bytes()
        if dead:
            await socket.send_bytes(read)
            answer.set_result(await socket.receive_bytes())
        else:
            dead.append(request.transport)
            request.transport.pause_reading()
            for _ in range(200):
                await socket.send_bytes(read)
        await asyncio.Future()

    (application := web.Application()).router.add_get("/", relay)
    async with TestServer(application) as warehouse:
        with Grid(str(warehouse.make_url("")), "token") as grid:
            server = serving.Server(grid._connection, "1", [Offer(ID, str(tmp_path), False)])
            server._serving.start()
            server._in_loop(partial(server._note_relays, ID, [str(warehouse.make_url("/"))]))
            try:
                assert len(await asyncio.wait_for(answer, 30)) > MAX_READ
            finally:
                await asyncio.to_thread(server.close)
                dead[0].abort()
