"""The shell around one partition: take what is waiting, decide, write once, publish, acknowledge."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import structlog

from idlegrid_coordinator import telemetry
from idlegrid_coordinator.core.htcondor.readings import Read
from idlegrid_coordinator.core.jobs import pins
from idlegrid_coordinator.core.jobs.seals import Trusted
from idlegrid_coordinator.core.state.changes import Changes
from idlegrid_coordinator.errands.pinning import Pinning
from idlegrid_coordinator.errands.reading import Reader
from idlegrid_coordinator.status_feed import StatusFeed
from idlegrid_coordinator.stewards import Errand, Steward, steward_for
from idlegrid_coordinator.storage.journal import FencedError, Journal
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model import routes
from idlegrid_model.errors import GridError, UnavailableError
from idlegrid_model.messages import Message, Notice, Reports, Tick
from idlegrid_model.states import JobState
from idlegrid_model.timing import TICK
from idlegrid_runtime import topology
from idlegrid_runtime.blocking import without_blocking
from idlegrid_runtime.bus import Bus
from idlegrid_runtime.inbox import Delivery, Inbox, acknowledge
from idlegrid_runtime.retrying import despite_outages
from idlegrid_runtime.warehouses import Warehouses

_RELOAD_PAUSE = 0.25

# An owner gets at least its own ticks. After a longer silence another replica has the partition.
_DISOWNED_AFTER = 1.5 * TICK

T = TypeVar("T")


class Surroundings(NamedTuple):
    bus: Bus
    warehouses: Warehouses
    tables: Tables
    reader: Reader
    trusted: Trusted = ()


@dataclass(slots=True)
class _Event:
    message: Message
    delivery: Delivery | None = None
    pinned: bool = False

    @property
    def size(self) -> int:
        if self.delivery is not None:
            return self.delivery.size
        return self.message.size if isinstance(self.message, Read) else 0


@dataclass(slots=True)
class _Tenure:
    """The partition as it was loaded. It is thrown away whenever memory may differ from the database."""

    journal: Journal
    steward: Steward
    folding: asyncio.Task[None] | None = None


@dataclass(slots=True)
class _Batch:
    answers: list[tuple[_Event, object]] = field(default_factory=list)
    queries: list[_Event] = field(default_factory=list)
    unpinned: list[tuple[_Event, list[pins.Claim]]] = field(default_factory=list)

    def needs_commit(self, changes: Changes, journal: Journal) -> bool:
        """With nothing to write, that looks for a fence. A fresh look will do, unless it leads to a promise."""
        replies = (event.delivery and event.delivery.reply_to for event, _ in self.answers)
        if changes.records or changes.history or (self.answers and (changes.outgoing or any(replies))):
            return True
        return bool(self.answers or self.queries) and not journal.is_freshly_confirmed


class Owner:
    """Every replica consumes every partition's queue. The broker delivers to one, and that one is the owner."""

    def __init__(self, number: int, surroundings: Surroundings, inbox: Inbox, tasks: asyncio.TaskGroup) -> None:
        self._number = number
        self._bus, warehouses, self._tables, self._reader, self._trusted = surroundings
        self._pinning = Pinning(warehouses, tasks)
        self._inbox = inbox
        self._tasks = tasks
        self._feed = StatusFeed(self._bus)
        self._tenure: _Tenure | None = None
        self._returned: list[_Event] = []
        self._busy = asyncio.Lock()
        self._log = structlog.get_logger().bind(partition=number)

    @property
    def is_loaded(self) -> bool:
        return self._tenure is not None

    def job_counts(self) -> Counter[JobState]:
        return self._tenure.steward.job_counts() if self._tenure else Counter()

    async def run(self) -> None:
        self._tasks.create_task(self._feed.run())
        heard = time.monotonic()
        while True:
            deliveries = await self._inbox.take(timeout=TICK / 2)
            events, self._returned = self._returned + [_Event(each.message, each) for each in deliveries], []
            if events:
                async with self._busy:
                    await self._process(events)
                heard = time.monotonic()
            elif time.monotonic() - heard > _DISOWNED_AFTER:
                self._tenure = None

    async def finish(self) -> None:
        """Ends the batch under way and begins no other, so that the next owner is not given it again."""
        await self._busy.acquire()

    async def _process(self, events: list[_Event]) -> None:
        """An outage is waited out. Any other error is narrowed down to one message, and that one is parked."""
        reported = False
        while True:
            try:
                tenure = self._tenure = self._tenure or await self._load()
                await tenure.steward.prepare([event.message for event in events])
                size = sum(event.size for event in events)
                batch, changes = await without_blocking(size, partial(self._decide, tenure.steward, events))
                if changes.hints:
                    self._tasks.create_task(self._bus.send_all(changes.hints))
                if batch.needs_commit(changes, tenure.journal):
                    with telemetry.COMMIT_SECONDS.time():
                        await tenure.journal.commit(changes)
                break
            except (FencedError, UnavailableError) as error:
                self._tenure = None
                if not reported:
                    self._log.warning("partition must be loaded again", cause=str(error))
                reported = True
                await asyncio.sleep(_RELOAD_PAUSE * random.random())
            except Exception as error:
                self._tenure = None
                await self._isolate(events, error)
                return
        self._start_followups(tenure, batch, ticked=any(isinstance(event.message, Tick) for event in events))
        replies = [
            self._bus.answer(event.delivery.reply_to, answer) for event, answer in batch.answers if event.delivery
        ]
        await asyncio.gather(self._bus.send_all(self._feed.sift(changes.outgoing)), *replies)
        await acknowledge(event.delivery for event, _ in batch.answers if event.delivery)
        telemetry.tell_of(changes, self._log)

    async def _isolate(self, events: list[_Event], error: Exception) -> None:
        if len(events) > 1:
            for event in events:
                await self._process([event])
        elif events[0].delivery is not None:
            await self._bus.refuse(events[0].delivery, error)
        else:
            self._log.error("errand's result failed", exc_info=error)
            await asyncio.sleep(TICK)

    async def _load(self) -> _Tenure:
        journal = Journal(self._tables, self._number)
        try:
            records = await journal.take_over()
            size = sum(len(record.body) for record in records)
            steward = await without_blocking(size, partial(steward_for, self._number, journal, records, self._trusted))
        except (FencedError, UnavailableError):
            raise
        except Exception as error:
            # No message is to blame, so none may be parked.
            self._log.exception("partition cannot be loaded")
            await asyncio.sleep(TICK)
            raise UnavailableError("the partition's stored state cannot be read") from error
        telemetry.LOADS.inc()
        self._log.debug("partition loaded", epoch=journal.epoch, records=len(records))
        return _Tenure(journal, steward)

    def _decide(self, steward: Steward, events: list[_Event]) -> tuple[_Batch, Changes]:
        batch = _Batch()
        for event in events:
            try:
                self._decide_one(steward, event, batch)
            except GridError as error:
                batch.answers.append((event, error))
        return batch, steward.take_changes()

    def _decide_one(self, steward: Steward, event: _Event, batch: _Batch) -> None:
        message, delivery = event.message, event.delivery
        if delivery and delivery.is_abandoned(time.monotonic()):
            raise UnavailableError("the request waited too long for the grid's database")
        if delivery and isinstance(message, Notice):
            telemetry.DEAD_LETTERS.labels(type(message).__name__).inc()
            self._log.debug("dead letter", notice=type(message).__name__, died_in=delivery.died_in)
        if steward.is_query(message):
            batch.queries.append(event)
        elif not event.pinned and (claims := list(steward.claims_of(message))):
            batch.unpinned.append((event, claims))
        else:
            batch.answers.append((event, steward.handle(message)))

    def _start_followups(self, tenure: _Tenure, batch: _Batch, *, ticked: bool) -> None:
        """Whatever needs another service or a read goes on beside the next batches."""
        for event, claims in batch.unpinned:
            if isinstance(event.message, Reports):
                self._pinning.pin_results(event.message, claims, partial(self._return, replace(event, pinned=True)))
            else:
                self._tasks.create_task(self._pin_request(event, claims))
        for errand in tenure.steward.take_errands(self._pinning, self._reader):
            self._tasks.create_task(self._run_errand(errand))
        for event in batch.queries:
            try:
                answer = tenure.steward.query(event.message)
            except Exception as error:
                answer = _failed(error)
            self._tasks.create_task(self._finish(event, answer))
        if (ticked or tenure.journal.is_due_to_fold) and (tenure.folding is None or tenure.folding.done()):
            tenure.folding = self._tasks.create_task(self._persist(tenure.journal.fold))

    async def _pin_request(self, event: _Event, claims: list[pins.Claim]) -> None:
        try:
            await self._pinning.pin_request(claims)
            self._return(replace(event, pinned=True))
        except GridError as error:
            await self._finish(event, _failed(error))

    async def _run_errand(self, errand: Errand) -> None:
        self._return(_Event(await self._persist(errand)))

    async def _persist(self, work: Callable[[], Awaitable[T]]) -> T:
        """One unreadable document must not end the process, and all its other partitions with it."""
        while True:
            try:
                return await despite_outages(work)
            except Exception:
                self._log.exception("background work failed")
                await asyncio.sleep(TICK)

    def _return(self, event: _Event) -> None:
        self._returned.append(event)
        self._inbox.wake()

    async def _finish(self, event: _Event, answer: Awaitable[object]) -> None:
        if event.delivery is not None:
            await self._bus.respond(event.delivery, answer)
            await acknowledge([event.delivery])


async def own_partition(number: int, surroundings: Surroundings, owners: set[Owner]) -> None:
    """Priorities are drawn by chance, which spreads the partitions evenly over any number of replicas."""
    bus = surroundings.bus
    inbox = await bus.open_inbox(topology.partition_inbox(number), priority=random.randrange(1, 1_000_000))
    async with asyncio.TaskGroup() as tasks:
        owners.add(owner := Owner(number, surroundings, inbox, tasks))
        try:
            tasks.create_task(owner.run())
            await bus.keep_ticking(routes.partition(number))
        finally:
            owners.remove(owner)


async def _failed(error: Exception) -> object:
    raise error
