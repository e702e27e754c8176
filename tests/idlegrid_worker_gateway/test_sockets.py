import asyncio
import gc
import weakref

import aiohttp
import pytest
from aiohttp import web

from idlegrid_worker_gateway.sockets import Socket
from tests.support.waiting import wait_until_async


@pytest.mark.parametrize("worker_hangs_up", [True, False])
async def test_a_closed_connection_is_freed_without_the_cycle_collector(worker_hangs_up):
    ended = asyncio.Queue()

    async def connect(request):
        socket = Socket(request)
        await socket.response.prepare(request)
        await socket.receive()
        await socket.end()
        ended.put_nowait(weakref.ref(socket.response))
        return socket.response

    application = web.Application()
    application.router.add_get("/", connect)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    gc.disable()
    try:
        async with aiohttp.ClientSession() as http:
            worker = await http.ws_connect(f"http://127.0.0.1:{runner.addresses[0][1]}/")
            if not worker_hangs_up:
                await worker.send_bytes(b"nonsense")
                await worker.receive()
        response = await asyncio.wait_for(ended.get(), 30)
        await wait_until_async(lambda: response() is None, 10, "the connection to be freed")
    finally:
        gc.enable()
        await runner.cleanup()
