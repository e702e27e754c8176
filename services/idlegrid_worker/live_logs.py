"""Copies a running job's streams to a warehouse, so that they can be followed, and read if the worker is lost."""

import asyncio
import time

from idlegrid_model.errors import GridError
from idlegrid_model.files import StreamName, log_name
from idlegrid_model.limits import MAX_LIVE_LOG_BYTES, MIB
from idlegrid_worker.jobs import Job
from idlegrid_worker.runner.streams import spooled_size
from idlegrid_worker.tasks import in_thread
from idlegrid_worker.transfers import Transfers
from idlegrid_worker.urls import Signer
from idlegrid_worker.web import NETWORK_ERRORS

FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0


class LiveLogs:
    def __init__(self, transfers: Transfers, signer: Signer) -> None:
        self._transfers = transfers
        self._signer = signer

    async def follow(self, job: Job, spool: str) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow(job, spool, "stdout"))
            group.create_task(self._follow(job, spool, "stderr"))

    async def _follow(self, job: Job, spool: str, stream: StreamName) -> None:
        name = log_name(job.key.application, job.key.job, job.key.attempt, stream)
        path, started = f"{spool}/{stream}", time.monotonic()
        url, sent = None, 0
        while sent < MAX_LIVE_LOG_BYTES:
            before = sent
            if spooled_size(spool, stream) > sent:
                try:
                    url = url or await self._signer.sign(job.assignment.owner, "logs", name)
                    sent = await self._transfers.append(url, sent, await in_thread(_read, path, sent))
                except (GridError, OSError, *NETWORK_ERRORS):
                    url = None
            if sent - before < MIB:
                await asyncio.sleep(min(FIRST_PAUSE + (time.monotonic() - started) / 20, _LONGEST_PAUSE))


def _read(path: str, offset: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(min(MIB, MAX_LIVE_LOG_BYTES - offset))
