"""The shell around the bridge's state: it turns frames and timers into events, and does what is decided."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable

import aiohttp
import structlog

from idlegrid_model import VERSION
from idlegrid_model.bridges import BridgeStatus
from idlegrid_model.errors import RevokedError
from idlegrid_model.protocol import Ad, Assignment, Capacity, Inventory, ToWorker
from idlegrid_worker.bridge.errands import Errands
from idlegrid_worker.bridge.guard import host_session
from idlegrid_worker.bridge.host import Host
from idlegrid_worker.bridge.settings import Settings
from idlegrid_worker.bridge.state import State
from idlegrid_worker.connection.courier import Courier
from idlegrid_worker.connection.passes import Passes
from idlegrid_worker.connection.session import Session
from idlegrid_worker.connection.web import new_session
from idlegrid_worker.tasks import Alarm, spawn

log = structlog.get_logger()

_STATUS_EVERY = 0.5


class Bridge:
    def __init__(self, settings: Settings, on_status: Callable[[BridgeStatus], None] = lambda _: None) -> None:
        self._settings = settings
        self._on_status = on_status
        # It tells less than one standing in a microsecond, so a successor's versions are higher.
        self._state = State(settings.kind, time.time_ns() // 1000, settings.group)
        self._done = asyncio.Event()
        self._shell: _Shell | None = None

    async def run(self) -> None:
        """Until `leave` or `withdraw`. Raises UnauthorizedError if the home refuses the bridge."""
        settings = self._settings
        async with (
            new_session(settings.home_trust) as home,
            host_session(settings.host_url, settings.host_trust) as host,
        ):
            self._shell = _Shell(settings, self._state, home, Host(host, settings), self._done)
            await self._shell.run(self._on_status)

    def leave(self) -> None:
        """The jobs go on at the host, for the next bridge of this name."""
        self._done.set()

    def withdraw(self) -> None:
        """The jobs go back to the home, at no cost to them, and the host is left with nothing."""
        self._state.withdraw(time.monotonic())
        self._settle_soon()

    def advertise(self, *, draining: bool) -> None:
        """While it is draining it takes no more jobs, and sees those that it has to their ends."""
        self._state.draining = draining or self._state.is_withdrawing
        self._settle_soon()

    def _settle_soon(self) -> None:
        if self._shell is not None:
            self._shell.alarm.ring_soon()


class _Shell:
    def __init__(
        self, settings: Settings, state: State, http: aiohttp.ClientSession, host: Host, done: asyncio.Event
    ) -> None:
        self._settings = settings
        self._state = state
        self._done = done
        passes = Passes(None, self._assignments)
        session = Session(http, settings.home_url, settings.identity, _ad(settings), passes, self)
        self.alarm = Alarm(self._settle)
        self._link = session.link
        self._errands = Errands(settings, state, Courier(http), session.urls, host, self.alarm.ring_soon)

    async def run(self, on_status: Callable[[BridgeStatus], None]) -> None:
        link = asyncio.create_task(self._link.run())
        link.add_done_callback(self._on_link_ended)
        telling = spawn(self._keep_telling(on_status))
        self.alarm.ring_soon()
        try:
            await self._done.wait()
        finally:
            self._done.set()
            link.cancel()
            telling.cancel()
            await self._errands.close()
        on_status(self._status())
        with contextlib.suppress(asyncio.CancelledError):
            await link

    def greeting(self) -> tuple[Capacity, Inventory]:
        return self._state.greeting(time.monotonic())

    def on_frame(self, frame: ToWorker) -> None:
        self._state.on_frame(frame, time.monotonic())
        self.alarm.ring_soon()

    def on_disconnect(self) -> None:
        self._state.on_disconnect()

    def _settle(self) -> None:
        if self._done.is_set():
            return
        now, state = time.monotonic(), self._state
        for errand in state.errands(now):
            self._errands.begin(errand)
        for frame in state.frames(now):
            self._link.send(frame)
        if state.has_withdrawn(now):
            self._link.after_sending(self._done.set)
        self.alarm.ring_by(state.next_deadline(now))

    def _on_link_ended(self, link: asyncio.Task[None]) -> None:
        """No other bridge will come for the visits of one that is revoked."""
        if not link.cancelled() and isinstance(link.exception(), RevokedError):
            self._state.on_dismissed(time.monotonic())
            self.alarm.ring_soon()
        else:
            self._done.set()

    async def _keep_telling(self, on_status: Callable[[BridgeStatus], None]) -> None:
        told: BridgeStatus | None = None
        while True:
            if (status := self._status()) != told:
                if status.message and (told is None or told.message != status.message):
                    log.warning("waiting for the host; will keep trying", cause=status.message)
                elif status.state == "working" and (told is None or told.state != "working"):
                    log.info("in touch with the host", url=self._settings.host_url)
                on_status(told := status)
            await asyncio.sleep(_STATUS_EVERY)

    def _status(self) -> BridgeStatus:
        state, traffic = self._state, self._state.traffic
        return BridgeStatus(
            state=state.contact, message=state.trouble, running=len(traffic.running), queued=traffic.waiting
        )

    def _assignments(self) -> Iterable[Assignment]:
        return (visit.assignment for visit in self._state.traffic.visits.values())


def _ad(settings: Settings) -> Ad:
    ad = Ad(name=settings.name, platform="", version=VERSION, cpus=0, memory=0, has_bash=False)
    ad.bridge, ad.group, ad.only_user = settings.kind, settings.group, settings.only_user
    return ad
