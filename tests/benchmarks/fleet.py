"""Many simulated workers in one process. Each has the real worker's socket and decisions; only its jobs are pretend."""

import asyncio
import contextlib
import math
import random
import secrets
import socket
import time
from collections import Counter
from functools import cache, partial

import aiohttp

from idlegrid_model import VERSION
from idlegrid_model.files import Stream
from idlegrid_model.platforms import this_platform
from idlegrid_model.protocol import (
    PROTOCOL_VERSION,
    Acknowledgement,
    Ad,
    Assignment,
    Ended,
    Hello,
    Stop,
    Terms,
    Welcome,
)
from idlegrid_model.states import Outcome
from idlegrid_model.tokens import parse_token
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.link import Link
from idlegrid_worker.connection.signing import sign_here
from idlegrid_worker.decisions.state import WorkerState

# A worker too signs its ad once, and not for each dial.
_sign_ad = cache(partial(sign_here, "ad"))


class Fleet:
    def __init__(self, url, token):
        self.starts = Counter()
        """How often each job was started."""

        self.stopped = 0
        self.disconnections = 0
        self.workers = []
        self.chance = random.Random(0)
        self._access = url, token
        self._sockets = []
        self._tasks = []
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, socket_factory=self._new_socket))

    @property
    def connected(self):
        return sum(worker.link.connected for worker in self.workers)

    async def grow_to(self, count, per_second=500):
        while len(self.workers) < count:
            worker = _Worker(self, f"simulated-{len(self.workers)}")
            self.workers.append(worker)
            self._tasks.append(asyncio.create_task(worker.link.run()))
            await asyncio.sleep(1 / per_second)

    def link_for(self, name, listener):
        url, token = self._access
        return Link(self._http, url, Identity(None, name, url, parse_token(token), _sign_ad), listener)

    def drop_all(self):
        """Breaks every connection at once, as a failing router would."""
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._http.close()

    def _new_socket(self, address):
        self._sockets.append(socket.socket(*address[:3]))
        return self._sockets[-1]


class _Worker:
    """Takes `sleep SECONDS` to mean a job of between half and one and a half times that."""

    def __init__(self, fleet, name):
        self.link = fleet.link_for(name, self)
        self._fleet = fleet
        self._ad = Ad(name=name, platform=this_platform(), version=VERSION, cpus=1, memory=1 << 30, has_bash=True)
        self._session = secrets.token_hex(16)
        self._state = WorkerState(self._ad.cpus, self._ad.memory)
        self._running = {}
        self._timer = None

    def hello(self, connection):
        capacity, inventory = self._state.greeting(time.monotonic())
        fields = {"session": self._session, "connection": connection, "capacity": capacity, "inventory": inventory}
        return Hello(protocol=PROTOCOL_VERSION, ad=self._ad, **fields)

    def on_frame(self, frame):
        state = self._state
        match frame:
            case Welcome():
                state.on_welcome()
            case Assignment():
                state.on_assignment(frame, time.monotonic())
            case Acknowledgement():
                state.outbox.acknowledge(frame.report)
            case Stop():
                for job in state.named_by(frame):
                    self._stop(job, Outcome.CANCELLED)
            case Terms():
                for job in state.on_terms(frame):
                    self._stop(job, Outcome.EVICTED)
            case _:
                return
        self._settle()

    def on_disconnect(self):
        self._fleet.disconnections += 1
        self._state.on_disconnect()

    def _stop(self, job, outcome):
        if job in self._running:
            self._fleet.stopped += 1
            self._end(job, outcome)
        else:
            self._state.give_back([job])

    def _end(self, job, outcome):
        self._running.pop(job).cancel()
        now, key = time.monotonic(), job.key
        result = {"outcome": outcome, "seconds": now - job.placed_at, "stdout": Stream(), "stderr": Stream()}
        self._state.on_exit(job, result["seconds"])
        self._state.on_result(key, Ended(job=key.job, attempt=key.attempt, ago=0, **result), now)
        self._settle()

    def _settle(self):
        loop, now, state = asyncio.get_running_loop(), time.monotonic(), self._state
        state.give_back(state.packer.waited_too_long(now))
        for job in state.place(now):
            self._fleet.starts[job.key.application, job.key.job] += 1
            seconds = float(job.assignment.template.run[1]) * self._fleet.chance.uniform(0.5, 1.5)
            self._running[job] = loop.call_later(seconds, self._end, job, Outcome.SUCCEEDED)
        state.announce(now)
        for frame in state.frames(now):
            self.link.send(frame)
        if self._timer is not None:
            self._timer.cancel()
        if (deadline := state.next_deadline(now)) < math.inf:
            self._timer = loop.call_later(max(0, deadline - now) + 0.001, self._settle)
