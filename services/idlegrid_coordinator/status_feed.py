"""Tells the api services of changed applications: at once of an end or a stall, and of progress in merged batches."""

import asyncio

from idlegrid_model import routes
from idlegrid_model.messages import ApplicationsChanged, Outgoing
from idlegrid_model.states import ApplicationState
from idlegrid_model.views import ApplicationStatus
from idlegrid_runtime.bus import Bus

# Progress is for people to look at. Sent at every change, it would cost a chain of short jobs a fifth of its speed.
_PROGRESS_EVERY = 0.1


class StatusFeed:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._held: dict[str, ApplicationStatus] = {}
        self._holding = asyncio.Event()

    def sift(self, outgoing: list[Outgoing]) -> list[Outgoing]:
        """What is to be sent now, with any end ahead of the rest, since a user is waiting for it."""
        now = []
        for each in outgoing:
            if not isinstance(each.message, ApplicationsChanged):
                now.append(each)
                continue
            self._held.update((status.id, status) for status in each.message.applications)
            self._holding.set()
            if any(
                status.stalled or status.state is not ApplicationState.ACTIVE for status in each.message.applications
            ):
                now.insert(0, Outgoing(routes.WATCHERS, ApplicationsChanged(self._take(), each.message.only_jobs)))
        return now

    async def run(self) -> None:
        while True:
            await self._holding.wait()
            await asyncio.sleep(_PROGRESS_EVERY)
            if statuses := self._take():
                await self._bus.send_all([Outgoing(routes.WATCHERS, ApplicationsChanged(statuses))])

    def _take(self) -> list[ApplicationStatus]:
        statuses, self._held = list(self._held.values()), {}
        self._holding.clear()
        return statuses
