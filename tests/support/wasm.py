"""WebAssembly programs for tests, and a volunteer's tab without a browser."""

import asyncio
import hashlib
import secrets
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import msgspec
import pytest

from idlegrid_model.files import Stream
from idlegrid_model.protocol import Assignment, Capacity, Ended, Inventory, Progress, Report, ToWorker
from idlegrid_model.states import Outcome
from idlegrid_model.volunteers import VOLUNTEER_SOCKET_PATH, Volunteer

PROBE = Path(__file__).with_name("probe.c")
PI = Path(__file__).parents[2] / "examples/monte-carlo/pi.c"


def build(source, folder):
    if not (clang := shutil.which("clang")):
        pytest.skip("there is no clang")
    program = folder / f"{source.stem}.wasm"
    subprocess.run([clang, "--target=wasm32-wasi", "-O1", "-o", program, source], check=True)
    return program


def greeting(token="", cpus=1, **changes):
    capacity = Capacity(version=1, free_cpus=cpus, free_memory=2**30)
    fields = {"protocol": 1, "session": secrets.token_hex(16), "connection": 1, "cpus": cpus, "memory": 2**30}
    return Volunteer(token=token, **{"capacity": capacity, "inventory": Inventory(version=1)} | fields | changes)


class Tab:
    def __init__(self, http, socket):
        self.http, self.socket = http, socket

    async def send(self, frame):
        await self.socket.send_bytes(msgspec.json.encode(frame))

    async def next(self, kind):
        while True:
            data = await self.socket.receive_bytes()
            if isinstance(frame := msgspec.json.decode(data, type=ToWorker), kind):
                self.raw = msgspec.json.decode(data)
                return frame

    async def keep_alive(self):
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(2)
                await self.send(Inventory(version=1))

    async def answer(self, assignment, stdout):
        [task] = assignment.tasks
        stream = Stream(len(stdout), stdout)
        ended = Ended(job=task.job, attempt=task.attempt, ago=0, outcome=Outcome.SUCCEEDED, exit_code=0, stdout=stream)
        progress = Progress(assignment=assignment.id, application=assignment.application, ended=[ended])
        await self.send(Report(number=1, partition=assignment.id.partition, progress=[progress]))

    async def take_job(self):
        return await self.next(Assignment)


@asynccontextmanager
async def open_tab(grid, url, **changes):
    async with aiohttp.ClientSession() as http, http.ws_connect(grid.worker_url + VOLUNTEER_SOCKET_PATH) as socket:
        tab = Tab(http, socket)
        await tab.send(greeting(url.rpartition("#")[2], **changes))
        heart = asyncio.create_task(tab.keep_alive())
        try:
            yield tab
        finally:
            heart.cancel()


def sha256(data):
    return hashlib.sha256(data).hexdigest()
