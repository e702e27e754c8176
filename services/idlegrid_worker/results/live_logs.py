"""Copies a running job's streams to a warehouse, so that they can be followed, and read if the worker is lost."""

import asyncio
import time

from idlegrid_model.files import StreamName, log_name
from idlegrid_model.limits import MAX_LIVE_LOG_BYTES, MIB
from idlegrid_model.mirrors import Tour
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.jobs import Job
from idlegrid_worker.runner.files.streams import read_spooled, spooled_size
from idlegrid_worker.tasks import in_thread

FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0
_FIRST_CHECK = 3.0
_LONGEST_CHECK = 60.0


class LiveLogs:
    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers

    async def follow(self, job: Job, spool: str) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow(job, spool, "stdout"))
            group.create_task(self._follow(job, spool, "stderr"))

    async def _follow(self, job: Job, spool: str, stream: StreamName) -> None:
        name = log_name(job.key.application, job.key.job, job.key.attempt, stream)
        started = time.monotonic()
        tour, url, sent, sent_at = self._transfers.new_tour(), None, 0, started
        while True:
            before, now = sent, time.monotonic()
            has_news = min(spooled_size(spool, stream), MAX_LIVE_LOG_BYTES) > sent
            # Adding nothing to a quiet log shows whether its warehouse still has it, or another must be sent it.
            doubtful = sent and (
                url is None or now - sent_at > min(_FIRST_CHECK + (now - started) / 10, _LONGEST_CHECK)
            )
            if has_news or doubtful:
                if url is None:
                    urls = await self._transfers.urls.sign(job.assignment.owner, "logs", name)
                    url = tour.begin_round(urls, time.monotonic())[0]
                (url, sent), sent_at = await self._send(tour, url, spool, stream, sent), now
            if abs(sent - before) < MIB:
                await asyncio.sleep(min(FIRST_PAUSE + (now - started) / 20, _LONGEST_PAUSE))

    async def _send(self, tour: Tour, url: str, spool: str, stream: StreamName, sent: int) -> tuple[str | None, int]:
        """The URL to go on with, and how much is there. A warehouse that takes over says so, and is sent the rest."""
        try:
            data = await in_thread(read_spooled, spool, stream, sent, min(MIB, MAX_LIVE_LOG_BYTES - sent))
            length = await self._transfers.append(tour, url, sent, data)
        except OSError:
            return url, sent
        return (None, sent) if length is None else (url, length)
