"""Real warehouse processes with nothing else of a grid: the test stands where the other services would."""

import asyncio
import hashlib
import io
import os
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import aiohttp
from msgspec.structs import replace
from yarl import URL

from idlegrid_local.ports import LOOPBACK, pick_ports
from idlegrid_local.processes import inheritable_env
from idlegrid_model import routes
from idlegrid_model.errors import UnavailableError
from idlegrid_model.presence import Presence
from idlegrid_model.storage import Pin, Release
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.directory import Directory
from idlegrid_runtime.signing import Signer
from idlegrid_runtime.warehouses import Warehouses
from tests.support.waiting import wait_until_async

KEY = "a signing key for these tests"
OWNER = "ada"
HOLDER = f"receipt/{OWNER}/key"
COMMAND = [sys.executable, "-m", "idlegrid_warehouse"]
MIB = 1 << 20


def hash_of(data):
    return hashlib.sha256(data).hexdigest()


class Process:
    """One process of a warehouse."""

    def __init__(self, depot, name, settings, prefix=()):
        self.name = name
        self.folder = depot.folder / name
        self.url = f"http://{LOOPBACK}:{pick_ports(['port'])['port']}"
        self.database = depot.servers.mongo[f"{depot.backends.database}_warehouse_{name}"]
        self.log = depot.folder / f"{name}.log"
        self.popen = None
        self._depot = depot
        self._prefix = prefix
        settings = {
            "AMQP_URL": depot.backends.amqp_url,
            "MONGO_URL": depot.backends.mongo_url,
            "DATABASE": depot.backends.database,
            "SIGNING_KEY": KEY,
            "LISTEN": self.url.removeprefix("http://"),
            "PUBLIC_URL": self.url,
            "WAREHOUSE_NAME": name,
            "WAREHOUSE_DIR": str(self.folder),
            **settings,
        }
        self.env = inheritable_env() | {f"IDLEGRID_{key}": value for key, value in settings.items()}

    async def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen([*self._prefix, *COMMAND], env=self.env, stdout=log, stderr=log)
        await wait_until_async(self._is_ready, 90)
        return self

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    async def run(self, *arguments):
        """A tool, or a service that is expected to end by itself."""
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": 120}
        return await asyncio.to_thread(subprocess.run, [*COMMAND, *map(str, arguments)], **options)

    def path(self, data):
        return self.folder / "files" / hash_of(data)[:2] / hash_of(data)

    def has(self, data):
        try:
            return self.path(data).read_bytes() == data
        except FileNotFoundError:
            return False

    def rot(self, data):
        """Keeps the size and the time of modification."""
        before = self.path(data).stat()
        with self.path(data).open("r+b") as file:
            file.write(bytes([data[0] ^ 1]))
        os.utime(self.path(data), ns=(before.st_atime_ns, before.st_mtime_ns))

    def pins(self, data):
        found = self.database.pins.find({"sha256": hash_of(data), "released": None})
        return {(pin["holder"], pin["job"]) for pin in found}

    def wipe_folder(self):
        self.folder.rename(aside := self.folder.with_name("wiped"))
        shutil.rmtree(aside)

    def wipe_catalogue(self):
        self.database.client.drop_database(self.database)

    async def request(self, method, name, *, shelf="files", owner=OWNER, data=None, headers=None):
        path = Signer(KEY).sign("read" if method == "GET" else "write", self.name, shelf, name, owner)
        body = io.BytesIO(data) if isinstance(data, bytes) else data
        async with aiohttp.request(method, URL(self.url + path, encoded=True), data=body, headers=headers) as response:
            return response.status, await response.read()

    async def upload(self, data=None, owner=OWNER):
        data = os.urandom(1000) if data is None else data
        status, body = await self.request("PUT", hash_of(data), owner=owner, data=data)
        assert status == 201, body
        return data

    async def download(self, data, **options):
        return await self.request("GET", hash_of(data), **options)

    async def metric(self, name):
        async with aiohttp.request("GET", f"{self.url}/metrics") as response:
            figures = dict(line.rsplit(" ", 1) for line in (await response.text()).splitlines())
        return float(figures[f"idlegrid_warehouse_{name}"])

    async def _is_ready(self):
        assert self.popen.poll() is None, self.log.read_text()
        try:
            async with aiohttp.request("GET", f"{self.url}/readyz") as response:
                ready = response.ok and self.name in self._depot.warehouses.contacts.sound()
        except aiohttp.ClientError:
            return False
        return ready and self.database.notes.find_one("generation")


class Depot:
    def __init__(self, servers, backends, folder):
        self.servers, self.backends, self.folder = servers, backends, folder
        self.bus = Bus(backends.amqp_url, "test")
        self.coordinator = Presence(service="coordinator", instance="test", version="")
        self.directory = Directory(self.bus, lambda: replace(self.coordinator))
        self.warehouses = Warehouses(self.bus, self.directory, Signer(KEY))
        self.processes = []

    def plan(self, name, prefix=(), **settings):
        self.processes.append(Process(self, name, settings, prefix))
        return self.processes[-1]

    async def start(self, *names, **settings):
        started = await asyncio.gather(*(self.plan(name, **settings).start() for name in names))
        for each in started:
            await wait_until_async(lambda each=each: self._peers_of(each) >= set(names) - {each.name})
        return started

    async def pin(self, *contents, owner=OWNER, holder=HOLDER, **options):
        return await self.warehouses.pin(Pin(owner, holder, list(map(hash_of, contents)), **options))

    async def pin_patiently(self, *contents, **options):
        """As a worker or a client would, by asking again."""

        async def answered():
            try:
                return [await self.pin(*contents, **options)]
            except UnavailableError:
                return None

        return (await wait_until_async(answered, 60))[0]

    async def release(self, holder=HOLDER, application=0, jobs=None):
        await self.bus.send(routes.WAREHOUSES, Release(holder, application, jobs))

    async def status(self, name):
        return next((each for each in await self.warehouses.describe() if each.name == name), None)

    async def until(self, name, condition):
        async def holds():
            return condition(await self.status(name))

        await wait_until_async(holds, 60)

    async def repair(self, without=""):
        async def done():
            return not any(each.repairing for each in await self.warehouses.describe())

        await self.warehouses.begin_repair(without)
        await wait_until_async(done, 60)

    @asynccontextmanager
    async def newcomer(self):
        """The warehouses, as a service that has just started sees them."""
        bus = Bus(self.backends.amqp_url, "newcomer")
        directory = Directory(bus, lambda: Presence(service="api", instance="newcomer", version=""))
        running = asyncio.create_task(bus.run([directory.run]))
        try:
            yield Warehouses(bus, directory, Signer(KEY))
        finally:
            running.cancel()
            await asyncio.wait([running])

    def _peers_of(self, process):
        return {peer["name"] for peer in (process.database.notes.find_one("peers") or {"value": []})["value"]}


@asynccontextmanager
async def running_depot(servers, folder):
    with servers.backends() as backends:
        depot = Depot(servers, backends, folder)
        running = asyncio.create_task(depot.bus.run([depot.directory.run]))
        try:
            await wait_until_async(lambda: depot.bus.connected, 60)
            yield depot
        finally:
            for process in depot.processes:
                process.kill()
                # Shown if the test has failed.
                print(process.log.read_text() if process.log.exists() else "")
            running.cancel()
            await asyncio.wait([running])
