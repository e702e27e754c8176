"""A gateway and a warehouse that do just what a test says, for real worker processes to dial."""

import asyncio
import hashlib
import itertools
import os
import subprocess
import sys
from collections import defaultdict

import msgspec
from aiohttp import WSMsgType, web

from idlegrid_model.addresses import WORKER_SOCKET_PATH
from idlegrid_model.files import UPLOAD_LENGTH, UPLOAD_OFFSET, File
from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import (
    CLOSE_REFUSED,
    Acknowledgement,
    Assignment,
    Capacity,
    FromWorker,
    Heartbeat,
    Hello,
    Inventory,
    Report,
    SignUrls,
    Stop,
    Task,
    Urls,
    Welcome,
)
from idlegrid_model.template import Template
from idlegrid_model.tokens import Token
from tests.support.waiting import wait_until_async

APPLICATION = 17
WORKER = (sys.executable, "-m", "idlegrid_worker")
CONSENT = ("--policy", "dedicated", "--sandbox", "none")


class Warehouse:
    def __init__(self):
        self.files = {}
        self.partial = defaultdict(bytes)
        self.logs = defaultdict(bytes)
        self.requests = []
        self.refusal = None
        """A status with which to answer every request."""
        self.refuses_logs = False
        self.cuts = 0
        """How many of the next transfers break off half way."""

    def routes(self):
        return [web.route("*", "/files/{name}", self._file), web.put("/logs/{name}", self._log)]

    def add(self, path, content, executable=False):
        sha256 = hashlib.sha256(content).hexdigest()
        self.files[sha256] = content
        return File(path, sha256, len(content), executable)

    def downloads(self, file):
        return [offset for method, name, offset in self.requests if (method, name) == ("GET", file.sha256)]

    async def _file(self, request):
        name = request.match_info["name"]
        offset = int(request.headers.get(UPLOAD_OFFSET, request.http_range.start or 0))
        self.requests.append((request.method, name, offset))
        if self.refusal:
            return web.json_response({}, status=self.refusal)
        if request.method == "HEAD":
            whole = {UPLOAD_LENGTH: str(len(self.files[name]))} if name in self.files else {}
            return web.Response(headers={UPLOAD_OFFSET: str(len(self.partial[name])), **whole})
        return await (self._get if request.method == "GET" else self._put)(request, name, offset)

    async def _get(self, request, name, offset):
        if name not in self.files:
            return web.json_response({}, status=404)
        body = self.files[name][offset:]
        if not self._cut():
            return web.Response(body=body, status=206 if offset else 200)
        response = web.StreamResponse(status=206 if offset else 200, headers={"Content-Length": str(len(body))})
        await response.prepare(request)
        await response.write(body[: len(body) // 2])
        request.transport.close()
        return response

    async def _put(self, request, name, offset):
        if offset not in (0, len(self.partial[name])):
            return web.Response(status=409)
        if self._cut():
            half = await request.content.readexactly(request.content_length // 2)
            self.partial[name] = self.partial[name][:offset] + half
            request.transport.abort()
            return web.Response(status=503)
        content = self.partial.pop(name)[:offset] + await request.content.read()
        if hashlib.sha256(content).hexdigest() != name:
            return web.Response(status=400)
        self.files[name] = content
        return web.Response(status=201)

    async def _log(self, request):
        name, offset, body = request.match_info["name"], int(request.headers[UPLOAD_OFFSET]), await request.read()
        if self.refuses_logs:
            return web.Response(status=503)
        gap = offset > len(self.logs[name])
        if not gap:
            self.logs[name] += body[len(self.logs[name]) - offset :]
        return web.Response(status=409 if gap else 204, headers={UPLOAD_OFFSET: str(len(self.logs[name]))})

    def _cut(self):
        self.cuts -= 1
        return self.cuts >= 0


class ScriptedGrid:
    def __init__(self, folder):
        self.folder = folder
        self.worker_folder = folder / "worker"
        self.warehouse = Warehouse()
        self.warehouse_urls = [""]
        self.welcome = Welcome()
        self.frames = []
        self.started, self.ended, self.returned = set(), {}, set()
        self.standings = {}
        self.fetch_rate = None
        self.acknowledging = True
        self.refusal = None
        """An HTTP status, or CLOSE_REFUSED, with which to turn workers away."""
        self.dials = 0
        self.socket = None
        self._sequences = itertools.count(1)
        self._jobs = itertools.count()
        self._assignments = {}
        self._workers = []
        self._servers = []

    async def __aenter__(self):
        self.url = await self.serve([web.get(WORKER_SOCKET_PATH, self.connect), *self.warehouse.routes()])
        self.token = str(Token("the-secret", self.url))
        return self

    async def __aexit__(self, *_):
        for worker in self._workers:
            worker.kill()
            worker.wait()
        for server in self._servers:
            await server.cleanup()

    async def serve(self, routes, site=lambda server: web.TCPSite(server, "127.0.0.1", 0)):
        app = web.Application(client_max_size=1 << 30)
        app.add_routes(routes)
        server = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        self._servers.append(server)
        await server.setup()
        await site(server).start()
        return f"http://127.0.0.1:{server.addresses[0][1]}"

    async def stop_first_server(self):
        await self._servers.pop(0).cleanup()

    @property
    def log(self):
        return (self.folder / "worker.log").read_text()

    def launch(self, *options, env=None):
        command = [*WORKER, "start", "--name", "pc", "--cpus", "2", "--dir", self.worker_folder, *CONSENT, *options]
        env = {**os.environ, "IDLEGRID_JOIN_TOKEN": self.token, **(env or {})}
        with (self.folder / "worker.log").open("ab") as log:
            self.worker = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        self._workers.append(self.worker)
        return self.worker

    async def start_worker(self, *options, env=None):
        hellos = len(self.sent(Hello))
        self.launch(*options, env=env)
        await self.until(lambda: len(self.sent(Hello)) > hellos)
        return self.worker

    async def kill_worker(self):
        self.worker.kill()
        await self.exit_status()

    async def exit_status(self):
        await wait_until_async(lambda: self.worker.poll() is not None)
        return self.worker.returncode

    async def until(self, condition):
        """Gives up at once, with the worker's log, if the worker has died."""
        await wait_until_async(lambda: condition() or self.worker.poll() is not None)
        assert condition(), self.log
        return condition()

    def sent(self, kind):
        return [frame for frame in self.frames if isinstance(frame, kind)]

    @property
    def capacity(self):
        return [getattr(frame, "capacity", frame) for frame in self.sent(Capacity | Hello)][-1]

    async def send(self, frame):
        await self.socket.send_bytes(msgspec.json.encode(frame))

    async def assign(
        self,
        shell=None,
        *,
        count=1,
        task=None,
        inputs=(),
        unpack=(),
        module=None,
        expected=None,
        key=None,
        seal=None,
        gang=None,
        **step,
    ):
        """Returns the jobs' numbers, which are unique in this grid. `task` holds fields for each Task."""
        jobs = [next(self._jobs) for _ in range(count)]
        assignment = Assignment(
            id=AssignmentId(1, next(self._sequences)),
            application=APPLICATION,
            owner="ada",
            template=Template(**{"step": "main", "shell": shell, **step}),
            tasks=[Task(**{"job": job, "attempt": 1, "index": at, **(task or {})}) for at, job in enumerate(jobs)],
            inputs=list(inputs),
            unpack=list(unpack),
            module=module,
            expected_seconds=expected,
            key=key,
            seal=seal,
            gang=gang,
        )
        self._assignments |= dict.fromkeys(jobs, assignment.id)
        await self.send(assignment)
        return jobs

    async def stop(self, job):
        await self.send(Stop(assignment=self._assignments[job], jobs=[job]))

    async def result(self, job):
        return await self.until(lambda: self.ended.get(job))

    async def run(self, shell=None, **options):
        [job] = await self.assign(shell, **options)
        return await self.result(job)

    def outputs(self, ended):
        return {file.path: self.warehouse.files[file.sha256] for file in ended.outputs}

    def contents(self, checkpoint):
        return {file.path: self.warehouse.files[file.sha256] for file in checkpoint.files}

    async def connect(self, request):
        self.dials += 1
        if request.headers["Authorization"] != f"Bearer {self.token}" or self.refusal not in (None, CLOSE_REFUSED):
            return web.Response(status=self.refusal or 401)
        socket = web.WebSocketResponse(max_msg_size=0)
        await socket.prepare(request)
        async for message in socket:
            if self.refusal == CLOSE_REFUSED:
                await socket.close(code=CLOSE_REFUSED, message=b"its protocol is too old")
            elif message.type is WSMsgType.BINARY:
                self.socket = socket
                frame = msgspec.json.decode(message.data, type=FromWorker)
                if answer := self._answer(frame):
                    await asyncio.gather(self.send(answer), return_exceptions=True)
                self.frames.append(frame)
        return socket

    def _answer(self, frame):
        match frame:
            case Hello():
                return self.welcome
            case Inventory():
                return Heartbeat()
            case SignUrls():
                urls = Urls(request=frame.request)
                for purpose, shelf in (("downloads", "files"), ("uploads", "files"), ("logs", "logs")):
                    for name in getattr(frame, purpose):
                        urls.add(purpose, name, [f"{url}/{shelf}/{name}" for url in self.warehouse_urls])
                return urls
            case Report():
                self.fetch_rate = frame.fetch_rate
                for progress in frame.progress:
                    self.started |= {started.job for started in progress.started}
                    self.standings |= {each.job: each.standing for each in progress.started if each.standing}
                    self.ended |= {ended.job: ended for ended in progress.ended}
                    self.returned |= set(progress.returned)
                return Acknowledgement(report=frame.number) if self.acknowledging else None
        return None
