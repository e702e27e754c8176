"""Runs the errands that the bridge's state decides on, and tells it what came of each."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import structlog

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.errors import GridError, UnavailableError
from idlegrid_model.protocol import Ended
from idlegrid_model.signatures import SignatureError
from idlegrid_model.states import Obstacle
from idlegrid_worker.bridge.cargo import Cargo, InputLostError, Manifest
from idlegrid_worker.bridge.copying import CopyError
from idlegrid_worker.bridge.host import Host, insist
from idlegrid_worker.bridge.lanes import Ask
from idlegrid_worker.bridge.logs import LogRelay
from idlegrid_worker.bridge.settings import Settings
from idlegrid_worker.bridge.state import State
from idlegrid_worker.bridge.traffic import Errand, stored_files
from idlegrid_worker.bridge.visit import Abandon, Collect, Follow, Job, Order, Poll, Recount, Save, Send, Visit
from idlegrid_worker.connection.courier import Courier
from idlegrid_worker.connection.urls import SignedUrls
from idlegrid_worker.tasks import for_each, pauses, spawn

if TYPE_CHECKING:
    from idlegrid_worker.bridge.countersigning import Countersigner

log = structlog.get_logger()

POLL_WAIT = 15.0

_LEAST_BETWEEN_POLLS = 0.02
_LEAST_BETWEEN_RECOUNTS = 1.0
_RESULTS_AT_ONCE = 64


class Errands:
    def __init__(
        self,
        settings: Settings,
        state: State,
        home: Courier,
        urls: SignedUrls,
        host: Host,
        settle: Callable[[], None],
    ) -> None:
        self._cargo = Cargo(home, urls, host)
        self._settings = settings
        self._state, self._traffic = state, state.traffic
        self._host = host
        self._logs = LogRelay(home, urls, host)
        self._settle = settle
        self._tasks: defaultdict[Visit | Job | None, set[asyncio.Task[None]]] = defaultdict(set)
        self._waits = pauses(0.2, 5)
        self._watch_due = self._recount_due = 0.0

    def begin(self, errand: Errand | Ask | Order | Poll | Recount) -> None:
        match errand:
            case Send(visit):
                self._spawn(visit, self._send(visit))
            case Follow(job):
                self._spawn(job, self._logs.follow(job))
            case Save(job):
                self._spawn(job, self._save(errand))
            case Collect(visit):
                self._spawn(visit, self._collect(errand))
            case Abandon(subject):
                for task in self._tasks.get(subject, ()):
                    task.cancel()
            case Ask():
                self._spawn(None, self._ask(errand))
            case Order():
                self._spawn(None, self._order(errand))
            case Poll() | Recount():
                self._spawn(None, self._watch(errand))

    async def close(self) -> None:
        tasks = [task for tasks in self._tasks.values() for task in tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _spawn(self, subject: Visit | Job | None, work: Coroutine[Any, Any, None]) -> None:
        task = spawn(work)
        self._tasks[subject].add(task)
        task.add_done_callback(partial(self._on_done, subject))

    def _on_done(self, subject: Visit | Job | None, task: asyncio.Task[None]) -> None:
        self._tasks[subject].discard(task)
        if not self._tasks[subject]:
            del self._tasks[subject]
        self._settle()

    async def _watch(self, errand: Poll | Recount) -> None:
        await asyncio.sleep(
            max(self._watch_due, 0 if isinstance(errand, Poll) else self._recount_due) - time.monotonic()
        )
        state, is_in_touch = self._state, self._state.contact == "working"
        self._watch_due = time.monotonic() + _LEAST_BETWEEN_POLLS
        try:
            if not is_in_touch:
                await self._host.greet()
            if isinstance(errand, Poll):
                wait = POLL_WAIT if is_in_touch and errand.cursor else 0.0
                state.on_news(await self._host.news(errand.cursor, wait), time.monotonic())
                self._waits = pauses(0.2, 5)
            else:
                self._recount_due = time.monotonic() + _LEAST_BETWEEN_RECOUNTS
                state.on_counted(await self._host.visits(), time.monotonic())
        except GridError as error:
            self._watch_due, url = time.monotonic() + next(self._waits), self._settings.host_url
            if isinstance(error, UnavailableError):
                state.on_trouble("unreachable", f"the grid at {url} is out of reach: {error}", time.monotonic())
            else:
                state.on_trouble("refused", f"the grid at {url} cannot be used: {error}", time.monotonic())

    async def _ask(self, ask: Ask) -> None:
        answer = self._state.lanes.on_rooms
        try:
            answer(await self._host.rooms(ask.shapes), time.monotonic())
        except UnavailableError as error:
            answer([], time.monotonic(), Obstacle.UNAVAILABLE, f"it does not say whether it has room: {error}")
        except GridError as error:
            answer([], time.monotonic(), Obstacle.REFUSED, str(error))

    async def _order(self, order: Order) -> None:
        try:
            await insist(lambda: self._host.order(*order))
        except GridError as error:
            log.warning("the host refused an order", cause=str(error))
        self._state.on_ordered()

    async def _send(self, visit: Visit) -> None:
        try:
            await self._cargo.send(visit.assignment)
        except InputLostError as error:
            self._traffic.on_input_lost(visit, error.file, str(error), time.monotonic())
        except GridError as error:
            log.warning("the host did not take some jobs", jobs=visit.assignment.job_ids()[:10], cause=str(error))
            self._traffic.on_refused(visit, f"it did not take such jobs: {error}", time.monotonic())
        else:
            self._traffic.on_arrived(visit, time.monotonic())

    async def _save(self, save: Save) -> None:
        is_home = await self._bring_checkpoint(save.job, save.checkpoint)
        self._traffic.on_saved(save.job, save.checkpoint, is_home, time.monotonic())

    async def _bring_checkpoint(self, job: Job, checkpoint: Checkpoint) -> bool:
        """The host drops one as soon as it has the next."""
        known = set(job.checkpoint.files) if job.checkpoint else set()
        files = [file for file in checkpoint.files if file not in known]
        try:
            await self._cargo.bring_home(job.visit.assignment.owner, files, self._cargo.manifest(files))
        except CopyError:
            return False
        return True

    async def _collect(self, collect: Collect) -> None:
        manifest = self._cargo.manifest(file for _, ended in collect.ends for file in stored_files(ended))
        heard_at = time.monotonic()
        await for_each(collect.ends, lambda end: self._collect_one(*end, manifest, heard_at), _RESULTS_AT_ONCE)

    async def _collect_one(self, job: Job, ended: Ended, manifest: Manifest, heard_at: float) -> None:
        try:
            if ended.attestation is not None:
                ended.attestation = await self._countersigner.countersign(ended.attestation, ended)
            await self._cargo.bring_home(job.visit.assignment.owner, stored_files(ended), manifest)
        except (CopyError, SignatureError) as error:
            log.warning("a result could not be brought home", application=job.key.application, cause=str(error))
            self._traffic.on_uncollected(job, str(error), time.monotonic())
        else:
            if ended.checkpoint is not None and not await self._bring_checkpoint(job, ended.checkpoint):
                ended.checkpoint = None
            if ended.stdout is None or ended.stderr is None:
                await self._logs.finish(job)
            self._traffic.on_collected(job, ended, heard_at - ended.ago)
        self._settle()

    @cached_property
    def _countersigner(self) -> "Countersigner":
        # Imported late: most bridges never see a signed job.
        from idlegrid_worker.bridge.countersigning import Countersigner

        return Countersigner(self._host, self._settings.identity)
