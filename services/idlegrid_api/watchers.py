"""Hands the coordinators' events to the requests that are waiting for them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from idlegrid_api.caches.recent import Recent
from idlegrid_model import routes
from idlegrid_model.messages import ApplicationsChanged, ApplicationsDeleted, Message
from idlegrid_model.views import ApplicationStatus
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus


class Watch:
    """Keeps only each application's latest status, so a slow reader costs no more than a quick one."""

    def __init__(self) -> None:
        self.closed = False
        self._latest: dict[str, ApplicationStatus] = {}
        self._changed = asyncio.Event()

    def offer(self, status: ApplicationStatus) -> None:
        known = self._latest.get(status.id)
        if known is None or known.revision < status.revision:
            self._latest[status.id] = status
            self._changed.set()

    def close(self) -> None:
        self.closed = True
        self._changed.set()

    async def take(self, timeout: float) -> list[ApplicationStatus]:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()
        self._changed.clear()
        statuses, self._latest = list(self._latest.values()), {}
        return statuses


class Watchers:
    def __init__(self, bus: Bus) -> None:
        self.recent = Recent()
        self._bus = bus
        self._closed = False
        self._watches: defaultdict[str | None, set[Watch]] = defaultdict(set)

    async def run(self) -> None:
        # Events were missed while the broker was away.
        self.recent = Recent()
        await self._bus.serve(await self._bus.open_inbox(topology.private_inbox(routes.WATCHERS)), self._handle)

    async def close(self) -> None:
        """The service is stopping: waiting requests are answered now, and ask again elsewhere."""
        self._closed = True
        for watch in (watch for watches in self._watches.values() for watch in watches):
            watch.close()

    @contextmanager
    def watch(self, application: str | None = None) -> Iterator[Watch]:
        """One application, or all."""
        watch = Watch()
        watch.closed = self._closed
        self._watches[application].add(watch)
        try:
            yield watch
        finally:
            self._watches[application].remove(watch)
            if not self._watches[application]:
                del self._watches[application]

    async def _handle(self, message: Message) -> None:
        if isinstance(message, ApplicationsDeleted):
            for application in message.applications:
                self.recent.forget(application)
            return
        assert isinstance(message, ApplicationsChanged)
        for status in message.applications:
            self.recent.note(status, message.only_jobs.get(status.id), time.monotonic())
            for watch in (*self._watches.get(status.id, ()), *self._watches.get(None, ())):
                watch.offer(status)
