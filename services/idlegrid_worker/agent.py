"""The shell around the worker's state: it turns frames, replies and timers into events, and does what is decided."""

import asyncio
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import aiohttp
import structlog

from idlegrid_model.addresses import resolve_address
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.promotions import Station
from idlegrid_model.protocol import (
    PROTOCOL_VERSION,
    Acknowledgement,
    Ad,
    Assignment,
    Gauge,
    Heartbeat,
    Hello,
    Listen,
    Posting,
    Report,
    Stop,
    Terms,
    ToWorker,
    Urls,
    Vacate,
    Welcome,
)
from idlegrid_model.reach import Reachability
from idlegrid_model.timing import TICK
from idlegrid_model.views import Attestation
from idlegrid_worker import system
from idlegrid_worker.connection.identity import Identity
from idlegrid_worker.connection.link import Link
from idlegrid_worker.connection.passes import Passes
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.connection.urls import SignedUrls
from idlegrid_worker.decisions.overuse import overuser
from idlegrid_worker.decisions.state import WorkerState
from idlegrid_worker.decisions.vacating import Stage
from idlegrid_worker.execution.allowance import Allowance
from idlegrid_worker.execution.requests import inherited_environment
from idlegrid_worker.execution.runners import Runners
from idlegrid_worker.execution.runs import Execution, Exit
from idlegrid_worker.folder import Folder
from idlegrid_worker.inputs.cache import Cache
from idlegrid_worker.isolation import Isolation
from idlegrid_worker.jobs import CANCELLED, RANK_SUSPENDED, WORKER_STOPPED, Interruption, Job, outside_hours
from idlegrid_worker.machine.engines import Engine
from idlegrid_worker.machine.gpus import Gpus
from idlegrid_worker.machine.readings import MachineProbes
from idlegrid_worker.owner.stance import Jobs, Stance
from idlegrid_worker.owner.watch import Owner, OwnerWatch
from idlegrid_worker.peers.options import PeerOptions
from idlegrid_worker.results.checkpoints import Checkpoints
from idlegrid_worker.results.keeping import Results
from idlegrid_worker.results.live_logs import LiveLogs
from idlegrid_worker.results.verdicts import verdict
from idlegrid_worker.runner.messages import HAS_OWNER, Update
from idlegrid_worker.tasks import Alarm, in_thread, pauses, spawn

if TYPE_CHECKING:
    from idlegrid_worker.inputs.signatures import SignatureCheck
    from idlegrid_worker.mounts.hub import Mounts
    from idlegrid_worker.peers.listening import Peers

log = structlog.get_logger()

_DRAIN_PATIENCE = 5.0
_CHECKPOINT_PATIENCE = 50.0
_CLOSE_PATIENCE = 1.0

# Event loops keep time in milliseconds, and would wake just before a deadline over and over.


@dataclass(frozen=True, slots=True)
class Settings:
    url: str
    identity: Identity
    ad: Ad
    folder: Folder
    cache_size: int
    disk: int | None
    gpus: Gpus
    isolation: Isolation
    allowance: Allowance
    engine: Engine
    owner: Owner
    peers: PeerOptions


class Agent:
    def __init__(
        self, settings: Settings, http: aiohttp.ClientSession, on_posting: Callable[[Posting], None] = lambda _: None
    ) -> None:
        self._settings, self._on_posting, self._http = settings, on_posting, http
        self._session = os.urandom(16).hex()
        self._loop = asyncio.get_running_loop()
        devices = [device.id for device in settings.gpus.devices]
        self._state = WorkerState(
            settings.ad.cpus, settings.ad.memory, devices, settings.disk, settings.allowance.grace
        )
        self._link = Link(http, settings.url, settings.identity, self)
        self._passes = Passes(settings.folder.passes, self._assignments)
        self._urls = SignedUrls(self._link.send, self._resolve, self._passes)
        transfers = self._transfers = Transfers(http, self._urls)
        self._meter = transfers.meter
        folder, inherited = settings.folder, inherited_environment(os.environ, guard_gpus=settings.gpus.guarded)
        self._cache = Cache(folder.cache, settings.cache_size, transfers.download, self._state.stock, self._settle_soon)
        self._owner = OwnerWatch(settings.owner, self._state, self.on_stance)
        self._gauges = MachineProbes(folder, lambda: self._cache.stored_bytes, lambda: self._owner.idle)
        manners = {} if settings.owner.policy.is_unconditional else {HAS_OWNER: "1"}
        self._runners = Runners(folder, inherited | manners, settings.isolation)
        self._checkpoints = Checkpoints(transfers, self._on_saved)
        self._results = Results(folder, self._state, transfers, self._settle_soon, self._on_fault)
        self._execution = Execution(
            self._cache,
            self._runners,
            LiveLogs(transfers, self._urls),
            folder.spools,
            {**inherited, "IDLEGRID_WORKER": settings.ad.name},
            settings.allowance,
            settings.engine,
            self._on_update,
            self._on_exit,
            transfers,
            lambda: self.peers,
            lambda: self._mounts,
        )
        # A busy worker would scroll its owner's terminal without end.
        self._log_jobs = log.debug if sys.stderr.isatty() else log.info
        self._settling = False
        self._alarm = Alarm(self._settle_soon)
        self._drained = asyncio.Event()
        self.why_stopped = WORKER_STOPPED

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
        if self._state.reach is not None:
            self.peers.rest()
        with contextlib.suppress(asyncio.CancelledError):
            await link

    def hello(self, connection: int) -> Hello:
        capacity, inventory = self._state.greeting(time.monotonic())
        return Hello(
            protocol=PROTOCOL_VERSION,
            session=self._session,
            connection=connection,
            ad=self._settings.ad,
            capacity=capacity,
            inventory=inventory,
        )

    def on_frame(self, frame: ToWorker) -> None:
        match frame:
            case Assignment():
                self._passes.note(frame)
                check = self._notary.check if frame.seal or self._settings.owner.policy.signed_by else None
                self._execution.fetch(frame, self._state.on_assignment(frame, time.monotonic()), check)
                self._loop.call_soon(self._log_assignment, frame)
            case Acknowledgement():
                self._results.acknowledge(frame.report)
            case Stop():
                self._stop(self._state.named_by(frame), CANCELLED)
            case Gauge():
                self._state.on_gauge(frame, time.monotonic())
            case Terms():
                log.info("the group's terms have changed", closed=frame.closed, disk=frame.disk)
                self._stop(self._state.on_terms(frame), outside_hours(self._settings.ad.group))
            case Vacate():
                self._give_back(self._state.on_vacate(frame, time.monotonic()))
            case Listen() if self._settings.ad.attributes.get("AllowsNetwork") and not self._state.refusing:
                self.peers.on_listen(frame)
            case Posting():
                self._on_posting(frame)
            case Urls():
                self._urls.on_urls(frame)
            case Welcome():
                self._state.on_welcome()
                self._urls.on_welcome()
            case Heartbeat() if not len(self._state.outbox):
                system.release_memory()
        self._settle_soon()

    def on_disconnect(self) -> None:
        self._state.on_disconnect()
        self._urls.on_disconnect()
        self._settle_soon()

    def on_stance(self, stance: Stance) -> None:
        state = self._state
        if stance.eviction is not None:
            self._stop(state.jobs(), stance.eviction)
        elif stance.withheld is not None:
            self._give_back(list(state.packer.waiting))
        if stance.jobs is Jobs.SUSPEND:
            self._stop([job for job in state.jobs() if job.assignment.gang and not job.stopping], RANK_SUSPENDED)
        state.on_stance(stance)
        if stance.withheld is not None and state.reach is not None:
            self.peers.rest()
        self._execution.suspend(stance.jobs is Jobs.SUSPEND)
        self._settle_soon()

    def on_station(self, station: Station | None, *, leaving: bool) -> None:
        self._state.station, self._state.leaving = station, leaving
        if leaving:
            self._give_back(list(self._state.packer.waiting))
        self._settle_soon()

    @property
    def state(self) -> WorkerState:
        return self._state

    @cached_property
    def peers(self) -> "Peers":
        # Imported late: most workers never take part in an MPI job.
        from idlegrid_worker.peers.listening import Peers

        return Peers(self._settings.peers, self._on_reach)

    @cached_property
    def _mounts(self) -> "Mounts":
        from idlegrid_worker.mounts.hub import Mounts

        return Mounts(self._http, self._urls, self._on_awaiting_mount)

    @cached_property
    def _notary(self) -> "SignatureCheck":
        # Imported late: most workers never see a signed job, and X.509 takes several megabytes.
        from idlegrid_worker.inputs.signatures import SignatureCheck

        demanded = self._settings.owner.policy.signed_by
        return SignatureCheck(self._transfers, self._settings.folder.spools, demanded and demanded.certificates)

    def _attest(self, report: Report) -> None:
        """Only now are all of a result's hashes known."""
        for ended in (ended for progress in report.progress for ended in progress.ended):
            if ended.attestation is not None and not ended.attestation.signature:
                ended.attestation = self._settings.identity.attest(ended.attestation.given, ended)

    def _assignments(self) -> Iterable[Assignment]:
        return {id(job.assignment): job.assignment for job in self._state.jobs()}.values()

    def _resolve(self, address: str) -> str:
        return resolve_address(self._link.gateway_url, address)

    def _on_update(self, job: Job, update: Update, spool: str) -> None:
        job.update, job.updated_at = update, time.monotonic()
        if "saved" in update:
            self._checkpoints.add(job, update["saved"], spool)
        if found := overuser(self._state.packer.placed, self._state.packer.total):
            self._stop([found[0]], found[1])

    def _on_reach(self, reach: Reachability | None) -> None:
        self._state.reach = reach
        self._settle_soon()

    def _on_awaiting_mount(self, job: Job) -> None:
        self._execution.pace(job)
        self._state.on_awaiting_mount(job)
        self._settle_soon()

    def _on_saved(self, job: Job, checkpoint: Checkpoint) -> None:
        self._state.on_saved(job, checkpoint)
        self._settle_soon()

    def _on_exit(self, job: Job, exit: Exit) -> None:
        self._checkpoints.drop(job)
        ended = exit.ended or verdict(job, exit.reply)
        if job.given is not None:
            ended.attestation = Attestation(job.given)
        # The next of them could take this CPU for as long again, ahead of whatever is more urgent by now.
        self._give_back(self._state.packer.misjudged_by(job, time.monotonic()))
        self._state.on_exit(job, exit.seconds)
        if exit.machine_at_fault:
            self._on_fault(exit.reply["failure"][1])
        self._results.add(job, ended, exit.spool, exit.reply)
        self._start_jobs(time.monotonic())
        self._settle_soon()

    def _stop(self, jobs: list[Job], why: Interruption) -> None:
        unstarted = []
        for job in jobs:
            job.stopping = job.stopping or why
            if not self._execution.interrupt(job, why):
                unstarted.append(job)
        self._give_back([job for job in unstarted if not job.announced])
        for job in unstarted:
            if job.announced:
                self._execution.drop(job)
                self._on_exit(job, Exit({}))

    def _vacate(self, now: float) -> None:
        state = self._state
        for job, stage in state.vacating.take_due(now):
            if (why := state.vacating.jobs.get(job)) is None:
                continue
            if stage is Stage.RELEASE:
                state.packer.release_cpus(job)
            elif stage is Stage.KILL:
                self._execution.kill(job)
            elif not job.stopping:
                self._stop([job], why)

    def _give_back(self, jobs: list[Job]) -> None:
        self._state.give_back(jobs)
        for job in jobs:
            self._execution.drop(job)

    def _start_jobs(self, now: float) -> None:
        placed = self._state.place(now)
        self._execution.disk = self._state.packer.total.disk
        self._state.input_bytes = self._cache.pinned_bytes
        self._state.overfull = not self._cache.confine(self._state.packer.unused.disk)
        for job in placed:
            if job.announced:
                self._send_frames(now)
                self._link.after_sending(partial(self._start_announced, job))
            else:
                self._execution.start(job)

    def _start_announced(self, job: Job) -> None:
        self._execution.start(job)
        self._settle_soon()

    def _settle_soon(self) -> None:
        """Once the events that are already waiting have been handled, so that they share their frames."""
        if not self._settling:
            self._settling = True
            self._loop.call_soon(self._settle)

    def _settle(self) -> None:
        self._settling = False
        now, state = time.monotonic(), self._state
        self._give_back(state.packer.waited_too_long(now))
        if state.vacating.jobs:
            self._vacate(now)
        self._start_jobs(now)
        state.announce(now)
        for job in state.packer.placed:
            if job.announced:
                self._execution.follow(job)
        self._send_frames(now)
        if state.stance.withheld is not None:
            self._runners.dismiss_idle()
        self._alarm.ring_by(state.next_deadline(now))
        if state.draining and not state.jobs() and not (len(state.outbox) and self._link.connected):
            self._link.after_sending(self._drained.set)

    def _send_frames(self, now: float) -> None:
        for frame in self._state.frames(now):
            if isinstance(frame, Report):
                frame.fetch_rate = self._meter.rate
                self._attest(frame)
                self._loop.call_soon(self._log_report, frame)
            self._link.send(frame)

    def _log_assignment(self, assignment: Assignment) -> None:
        self._log_jobs("assignment received", jobs=assignment.job_ids())

    def _log_report(self, report: Report) -> None:
        self._log_jobs("report sent", report=report.number, jobs=report.job_ids())

    async def _keep_reading(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            await self._take_readings()

    async def _take_readings(self) -> None:
        readings = await self._gauges.read()
        self._state.on_readings(readings.attributes | self._owner.published, readings.disk)
        self._settle_soon()

    def _on_fault(self, cause: str) -> None:
        if not self._state.faulty:
            log.error("taking no jobs until this machine works again", cause=cause)
            self._state.faulty = True
            self._give_back(list(self._state.packer.waiting))
            self._settle_soon()
            spawn(self._recover())

    async def _recover(self) -> None:
        waits = pauses(1, 10)
        while self._state.faulty:
            await asyncio.sleep(next(waits))
            with contextlib.suppress(OSError):
                await in_thread(self._settings.folder.check)
                self._results.journal.rewrite()
                self._state.faulty = not await self._runners.work()
        log.info("this machine works again; waiting for jobs")
        self._settle_soon()

    async def _drain(self) -> None:
        log.info("stopping", running=len(self._state.packer.placed))
        self._state.draining = True
        saves = any(job.assignment.template.saving for job in self._state.packer.placed)
        patience = self._settings.allowance.grace + _CHECKPOINT_PATIENCE if saves else _DRAIN_PATIENCE
        self._stop(self._state.jobs(), self.why_stopped)
        self._settle_soon()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._drained.wait(), patience)
