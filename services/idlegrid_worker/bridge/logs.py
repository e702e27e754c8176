"""Copies running jobs' live logs from the host to the home, at a rate that does not grow with their number."""

import asyncio
import random
import time
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import get_args

from idlegrid_model.errors import GridError
from idlegrid_model.files import StreamName, log_name
from idlegrid_model.limits import MAX_LIVE_LOG_BYTES, MIB
from idlegrid_model.visits import Lodging
from idlegrid_worker.bridge.host import PATIENCE, Host
from idlegrid_worker.bridge.visit import Job
from idlegrid_worker.connection.courier import Courier, expect
from idlegrid_worker.connection.urls import SignedUrls
from idlegrid_worker.connection.web import NETWORK_ERRORS

FIRST_PAUSE = 0.4
LOOKS_PER_SECOND = 100
LOOKS_PER_SECOND_IF_SILENT = 20
SILENT_AFTER = 60.0
"""Most long jobs print nothing for most of the time, and the host is not to pay for that all day."""

_BUSY_PAUSE = 1.0
_QUIET_PAUSE = 5.0
# The host names the warehouse that has the log, and one that it names before the first byte may never get it.
_FIND_AGAIN_AFTER = 10


def pause_for(age: float, silence: float, followed: int) -> float:
    """Between looks at the two logs of one of `followed` jobs."""
    rate = LOOKS_PER_SECOND if silence < SILENT_AFTER else LOOKS_PER_SECOND_IF_SILENT
    pause = min(FIRST_PAUSE + age / 20, _QUIET_PAUSE if silence else _BUSY_PAUSE)
    return max(pause, 2 * followed / rate * random.uniform(0.5, 1.5))


class LogRelay:
    def __init__(self, home: Courier, urls: SignedUrls, host: Host) -> None:
        self._home = home
        self._urls = urls
        self._host = host
        self._followed = 0

    async def follow(self, job: Job) -> None:
        """Until cancelled."""
        self._followed += 1
        try:
            await asyncio.sleep(pause_for(0.0, 0.0, self._followed))
            logs = self._logs(job)
            began = printed_at = time.monotonic()
            while logs:
                most = max([await log.catch_up() for log in logs])
                now = time.monotonic()
                printed_at = now if most else printed_at
                await asyncio.sleep(0 if most == MIB else pause_for(now - began, now - printed_at, self._followed))
        finally:
            self._followed -= 1

    async def finish(self, job: Job) -> None:
        """For an attempt whose worker was lost, which leaves nothing else."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                for log in self._logs(job):
                    while await log.catch_up() >= MIB:
                        pass

    def _logs(self, job: Job) -> list["_Log"]:
        streams = get_args(StreamName)
        return [_Log(self._home, self._urls, self._host, job, job.lodging, each) for each in streams if job.lodging]


class _Log:
    def __init__(self, home: Courier, urls: SignedUrls, host: Host, job: Job, at: Lodging, stream: StreamName) -> None:
        name = log_name(job.key.application, job.key.job, job.key.attempt, stream)
        self._sign = partial(urls.sign, job.visit.assignment.owner, "logs", name)
        self._find = partial(host.find_log, at, stream)
        self._home, self._host, self._tour = home, host.courier, home.new_tour()
        self._source: str | None = None
        self._target: str | None = None
        self._sent = self._quiet_looks = 0

    async def catch_up(self) -> int:
        """One try. Returns how many bytes it found."""
        try:
            data = await self._read() if self._sent < MAX_LIVE_LOG_BYTES else b""
        except (GridError, *NETWORK_ERRORS):
            self._source = None
            return 0
        self._quiet_looks = 0 if data else self._quiet_looks + 1
        return len(data) if data and await self._append(data) else 0

    async def _read(self) -> bytes:
        if self._source is None or self._quiet_looks % _FIND_AGAIN_AFTER == (
            _FIND_AGAIN_AFTER - 1 if self._sent else 2
        ):
            if isinstance(found := await self._find(), bytes):
                return found[self._sent : self._sent + MIB]
            self._source = found
        headers = {"Range": f"bytes={self._sent}-{self._sent + MIB - 1}"}
        async with asyncio.timeout(4 * PATIENCE), self._host.request("GET", self._source, headers) as response:
            if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            expect(response, HTTPStatus.PARTIAL_CONTENT)
            try:
                return await response.content.readexactly(MIB)
            except asyncio.IncompleteReadError as short:
                return short.partial

    async def _append(self, data: bytes) -> bool:
        if self._target is None:
            self._target = self._tour.begin_round(await self._sign(), time.monotonic())[0]
        if (length := await self._home.append(self._tour, self._target, self._sent, data)) is None:
            self._target = None
            return False
        self._sent = length
        return True
