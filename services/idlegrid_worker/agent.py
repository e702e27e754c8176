"""The shell around the worker's state: it turns frames, replies and timers into events, and does what is decided."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import aiohttp
import structlog

from idlegrid_model.promotions import Station
from idlegrid_model.protocol import (
    Acknowledgement,
    Assignment,
    Capacity,
    Gauge,
    Heartbeat,
    Inventory,
    Listen,
    Posting,
    Report,
    Stop,
    Terms,
    ToWorker,
    Vacate,
    Welcome,
)
from idlegrid_model.reach import Reachability
from idlegrid_model.timing import TICK
from idlegrid_worker import system
from idlegrid_worker.connection.passes import Passes
from idlegrid_worker.connection.session import Session
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.decisions.overuse import overuser
from idlegrid_worker.decisions.state import ANNOUNCE_AFTER, WorkerState
from idlegrid_worker.decisions.vacating import Stage
from idlegrid_worker.execution.requests import Requests, inherited_environment
from idlegrid_worker.execution.runners import Runners
from idlegrid_worker.execution.runs import Runs
from idlegrid_worker.inputs.cache import Cache
from idlegrid_worker.jobs import CANCELLED, RANK_SUSPENDED, WORKER_STOPPED, Exit, Interruption, Job, outside_hours
from idlegrid_worker.machine.readings import MachineProbes
from idlegrid_worker.owner.stance import Jobs, Stance
from idlegrid_worker.owner.watch import OwnerWatch
from idlegrid_worker.results.keeping import Results
from idlegrid_worker.runner.messages import HAS_OWNER, Update
from idlegrid_worker.settings import Settings
from idlegrid_worker.tasks import Alarm, in_thread, pauses, spawn

if TYPE_CHECKING:
    from idlegrid_worker.mounts.hub import Mounts
    from idlegrid_worker.peers.listening import Peers

log = structlog.get_logger()

_DRAIN_PATIENCE = 5.0
_CHECKPOINT_PATIENCE = 50.0
_CLOSE_PATIENCE = 1.0


class Agent:
    def __init__(
        self, settings: Settings, http: aiohttp.ClientSession, on_posting: Callable[[Posting], None] = lambda _: None
    ) -> None:
        ad, folder, devices = settings.ad, settings.folder, [device.id for device in settings.gpus.devices]
        self.state = state = WorkerState(ad.cpus, ad.memory, devices, settings.disk, settings.allowance.grace)
        self.why_stopped = WORKER_STOPPED
        self._settings, self._on_posting, self._http = settings, on_posting, http
        self._loop = asyncio.get_running_loop()
        self._alarm = Alarm(self._settle)
        self._drained = asyncio.Event()
        # A busy worker would scroll its owner's terminal without end.
        self._log_jobs = log.debug if sys.stderr.isatty() else log.info

        session = Session(http, settings.url, settings.identity, ad, Passes(folder.passes, self._assignments), self)
        self._link = session.link
        self._transfers = transfers = Transfers(http, session.urls)
        self._cache = Cache(folder.cache, settings.cache_size, transfers.download, state.stock, self._alarm.ring_soon)
        inherited = inherited_environment(os.environ, guard_gpus=settings.gpus.guarded)
        manners = {} if settings.owner.policy.is_unconditional else {HAS_OWNER: "1"}
        self._runners = Runners(folder, inherited | manners, settings.isolation)
        requests = Requests(settings, inherited, lambda: state.packer.total.disk)
        self._runs = Runs(settings, self._cache, transfers, requests, self._runners, self)
        self._results = Results(settings, state, transfers, self._alarm.ring_soon, self._on_fault)
        self._owner = OwnerWatch(settings.owner, state, self._on_stance)
        self._probes = MachineProbes(folder, lambda: self._cache.stored_bytes, lambda: self._owner.idle)

    async def run(self, stop: asyncio.Event) -> None:
        """Works until `stop` is set. Raises UnauthorizedError if the grid refuses the worker."""
        self._cache.load()
        if restored := self._results.restore():
            log.info("results of an earlier run will be reported", count=restored)
        await self._owner.begin()
        await self._take_readings()
        spawn(self._owner.keep_watch())
        spawn(self._keep_reading())
        link = asyncio.create_task(self._link.run())
        link.add_done_callback(lambda _: stop.set())
        await stop.wait()
        await self._drain()
        link.cancel()
        await self._runners.close(_CLOSE_PATIENCE)
        self._owner.end()
        self._results.journal.close()
        self._stop_listening()
        with contextlib.suppress(asyncio.CancelledError):
            await link

    # The way of a job.

    def on_frame(self, frame: ToWorker) -> None:
        state, now = self.state, time.monotonic()
        match frame:
            case Assignment():
                self._runs.add(frame, state.on_assignment(frame, now))
                self._loop.call_soon(self._log_assignment, frame)
            case Acknowledgement():
                self._results.acknowledge(frame.report)
            case Stop():
                self._stop(state.named_by(frame), CANCELLED)
            case Gauge():
                state.on_gauge(frame, now)
            case Terms():
                log.info("the group's terms have changed", closed=frame.closed, disk=frame.disk)
                self._stop(state.on_terms(frame), outside_hours(self._settings.ad.group))
            case Vacate():
                self._give_back(state.on_vacate(frame, now))
            case Listen() if self._settings.ad.attributes.get("AllowsNetwork") and not state.refusing:
                self.peers.on_listen(frame)
            case Posting():
                self._on_posting(frame)
            case Welcome():
                state.on_welcome()
            case Heartbeat() if not len(state.outbox):
                system.release_memory()
        self._alarm.ring_soon()

    def _settle(self) -> None:
        """Does all that is due."""
        state, now = self.state, time.monotonic()
        self._give_back(state.packer.waited_too_long(now))
        if state.vacating.jobs:
            self._vacate(now)
        self._start_jobs(now)
        state.announce(now)
        for job in state.packer.placed:
            if job.announced:
                self._runs.follow(job)
        self._send_frames(now)
        if state.stance.withheld is not None:
            self._runners.dismiss_idle()
        self._alarm.ring_by(state.next_deadline(now))
        if state.draining and not state.jobs() and not (len(state.outbox) and self._link.connected):
            self._link.after_sending(self._drained.set)

    def _start_jobs(self, now: float) -> None:
        state = self.state
        placed = state.place(now)
        state.input_bytes = self._cache.pinned_bytes
        state.overfull = not self._cache.confine(state.packer.unused.disk)
        for job in placed:
            if job.announced:
                self._send_frames(now)
                self._link.after_sending(partial(self._start_announced, job))
            else:
                self._runs.start(job)

    def _start_announced(self, job: Job) -> None:
        self._runs.start(job)
        self._alarm.ring_soon()

    def on_update(self, job: Job, spool: str, update: Update) -> None:
        job.update, job.updated_at = update, time.monotonic()
        if "saved" in update:
            self._results.checkpoints.add(job, update["saved"], spool)
        if found := overuser(self.state.packer.placed, self.state.packer.total):
            self._stop([found[0]], found[1])

    def on_exit(self, job: Job, exit: Exit) -> None:
        state, now = self.state, time.monotonic()
        # The next of them could take this CPU for as long again, ahead of whatever is more urgent by now.
        if misjudged := state.packer.misjudged_by(job, now):
            self._give_back(misjudged)
        state.on_exit(job, exit.seconds)
        if exit.machine_fault is not None:
            self._on_fault(exit.machine_fault)
        self._results.add(job, exit)
        self._start_jobs(time.monotonic())
        if job.short and state.packer.waiting and not misjudged:
            # In a backlog of short jobs little is to be said, and looking for it after each is much of its cost.
            self._alarm.ring_by(now + ANNOUNCE_AFTER)
        else:
            self._alarm.ring_soon()

    def _send_frames(self, now: float) -> None:
        for frame in self.state.frames(now):
            if isinstance(frame, Report):
                frame.fetch_rate = self._transfers.meter.rate
                self._loop.call_soon(self._log_report, frame)
            self._link.send(frame)

    def _log_assignment(self, assignment: Assignment) -> None:
        self._log_jobs("assignment received", jobs=assignment.job_ids())

    def _log_report(self, report: Report) -> None:
        self._log_jobs("report sent", report=report.number, jobs=report.job_ids())

    # The connection.

    def greeting(self) -> tuple[Capacity, Inventory]:
        return self.state.greeting(time.monotonic())

    def on_disconnect(self) -> None:
        self.state.on_disconnect()
        self._alarm.ring_soon()

    def _assignments(self) -> Iterable[Assignment]:
        return {id(job.assignment): job.assignment for job in self.state.jobs()}.values()

    # Jobs that leave early.

    def _stop(self, jobs: list[Job], why: Interruption) -> None:
        unstarted = []
        for job in jobs:
            job.stopping = job.stopping or why
            if not self._runs.interrupt(job, why):
                unstarted.append(job)
        self._give_back([job for job in unstarted if not job.announced])
        for job in unstarted:
            if job.announced:
                self._runs.drop(job)
                self.on_exit(job, Exit({}))

    def _give_back(self, jobs: list[Job]) -> None:
        self.state.give_back(jobs)
        for job in jobs:
            self._runs.drop(job)

    def _vacate(self, now: float) -> None:
        for job, stage in self.state.vacating.take_due(now):
            if (why := self.state.vacating.jobs.get(job)) is None:
                continue
            if stage is Stage.RELEASE:
                self.state.packer.release_cpus(job)
            elif stage is Stage.KILL:
                self._runs.kill(job)
            elif not job.stopping:
                self._stop([job], why)

    async def _drain(self) -> None:
        state = self.state
        log.info("stopping", running=len(state.packer.placed))
        state.draining = True
        saves = any(job.assignment.template.saving for job in state.packer.placed)
        patience = self._settings.allowance.grace + _CHECKPOINT_PATIENCE if saves else _DRAIN_PATIENCE
        self._stop(state.jobs(), self.why_stopped)
        self._alarm.ring_soon()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._drained.wait(), patience)

    # The machine and its owner.

    def _on_stance(self, stance: Stance) -> None:
        state = self.state
        if stance.eviction is not None:
            self._stop(state.jobs(), stance.eviction)
        elif stance.withheld is not None:
            self._give_back(list(state.packer.waiting))
        if stance.jobs is Jobs.SUSPEND:
            self._stop([job for job in state.jobs() if job.assignment.gang and not job.stopping], RANK_SUSPENDED)
        state.on_stance(stance)
        if stance.withheld is not None:
            self._stop_listening()
        self._runs.suspend(stance.jobs is Jobs.SUSPEND)
        self._alarm.ring_soon()

    async def _keep_reading(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            await self._take_readings()

    async def _take_readings(self) -> None:
        readings = await self._probes.read()
        self.state.on_readings(readings.attributes | self._owner.published, readings.disk)
        self._alarm.ring_soon()

    def _on_fault(self, cause: str) -> None:
        if not self.state.faulty:
            log.error("taking no jobs until this machine works again", cause=cause)
            self.state.faulty = True
            self._give_back(list(self.state.packer.waiting))
            self._alarm.ring_soon()
            spawn(self._recover())

    async def _recover(self) -> None:
        waits = pauses(1, 10)
        while self.state.faulty:
            await asyncio.sleep(next(waits))
            with contextlib.suppress(OSError):
                await in_thread(self._settings.folder.check)
                self._results.journal.rewrite()
                self.state.faulty = not await self._runners.work()
        log.info("this machine works again; waiting for jobs")
        self._alarm.ring_soon()

    # MPI, mounts and promotion. Most workers never need them, and so they are imported late.

    @cached_property
    def peers(self) -> "Peers":
        from idlegrid_worker.peers.listening import Peers

        return Peers(self._settings.peers, self._on_reach)

    def _on_reach(self, reach: Reachability | None) -> None:
        self.state.reach = reach
        self._alarm.ring_soon()

    def _stop_listening(self) -> None:
        if self.state.reach is not None:
            self.peers.rest()

    @cached_property
    def mounts(self) -> "Mounts":
        from idlegrid_worker.mounts.hub import Mounts

        return Mounts(self._http, self._transfers.urls, self._on_awaiting_mount)

    def _on_awaiting_mount(self, job: Job) -> None:
        self._runs.pace(job)
        self.state.on_awaiting_mount(job)
        self._alarm.ring_soon()

    def on_station(self, station: Station | None, *, leaving: bool) -> None:
        self.state.station, self.state.leaving = station, leaving
        if leaving:
            self._give_back(list(self.state.packer.waiting))
        self._alarm.ring_soon()
