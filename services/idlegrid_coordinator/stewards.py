"""What joins each kind of partition's decisions to its journal: loading what they need, and answering queries."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, Protocol

import msgspec

from idlegrid_coordinator.core import reactor
from idlegrid_coordinator.core.grid.hosted import claims_of_hosted
from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_coordinator.core.jobs import deletion, pins, submitting
from idlegrid_coordinator.core.jobs.seals import Trusted
from idlegrid_coordinator.core.state.changes import Changes, Record
from idlegrid_coordinator.core.state.partition import Moment
from idlegrid_coordinator.core.state.submission import Receipt
from idlegrid_coordinator.core.stored import loading
from idlegrid_coordinator.core.workers import authorship
from idlegrid_coordinator.errands import lookup
from idlegrid_coordinator.errands.pinning import Pinning
from idlegrid_coordinator.errands.reading import Reader
from idlegrid_coordinator.errands.recall import recall
from idlegrid_coordinator.queries import answering, audit_log
from idlegrid_coordinator.queries.reservation_charges import read_charges
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_coordinator.storage.receipts import Receipts
from idlegrid_model.audit import ListEntries
from idlegrid_model.booking import GetCharges
from idlegrid_model.ids import GRID_PARTITION, partition_of_application
from idlegrid_model.messages import Expire, Message, Reports
from idlegrid_model.outlines import Amend
from idlegrid_model.requests import Act, AddBuild, AddHosted, Delete, FindSubmitted, Submit
from idlegrid_model.shares import ShareApplication
from idlegrid_model.states import JobState
from idlegrid_runtime.blocking import without_blocking

_ENDED_KEPT_SECONDS = 30
_AboutApplication = Act | Amend | Delete | ShareApplication | answering.AboutJobs

Errand = Callable[[], Awaitable[Message]]
"""Work for the shell, whose result is the partition's next message."""


class Steward(Protocol):
    async def prepare(self, messages: Sequence[Message]) -> None:
        """Loads what the batch refers to."""

    def claims_of(self, message: Message) -> Iterable[pins.Claim]: ...

    def is_query(self, message: Message) -> bool: ...

    def job_counts(self) -> Counter[JobState]: ...

    def handle(self, message: Message) -> object: ...

    def take_changes(self) -> Changes: ...

    def take_errands(self, pinning: Pinning, reader: Reader) -> list[Errand]: ...

    def query(self, message: Message) -> Coroutine[Any, Any, object]:
        """Once its batch is committed: reads memory now, and the database when awaited."""


class UserSteward:
    def __init__(self, number: int, journal: Journal, live_records: list[Record], trusted: Trusted) -> None:
        self._journal = journal
        self._receipts = Receipts(journal)
        self._partition = reactor.load(number, journal.epoch, _now(), live_records, trusted)
        self._ended: OrderedDict[int, tuple[float, int]] = OrderedDict()
        """When each ended application was last wanted, and the log entry by which it had last changed."""

    async def prepare(self, messages: Sequence[Message]) -> None:
        partition = self._partition
        self._forget_ended()
        keyed = (each for each in messages if isinstance(each, Submit | FindSubmitted))
        for record in await self._receipts.find((each.caller.user, each.key) for each in keyed):
            partition.receipts[record.key] = msgspec.json.decode(record.body, type=Receipt)
        named = {id for message in messages for id in _applications_in(message)}
        if expire := next((each for each in messages if isinstance(each, Expire)), None):
            partition.now = _now()
            named.update(await self._journal.read_ended(deletion.expiry(partition, expire), deletion.EXPIRED_AT_ONCE))
        await self._load(named | {receipt.application for receipt in partition.receipts.values()})
        retried = [partition.applications.get(each.target.application) for each in messages if isinstance(each, Act)]
        await self._load({id for application in retried if application for id in application.awaited})
        partition.now = _now()

    def claims_of(self, message: Message) -> Iterable[pins.Claim]:
        if isinstance(message, Reports):
            message = authorship.own_reports(self._partition, message)
        return pins.claims_of(self._partition, message)

    def is_query(self, message: Message) -> bool:
        return isinstance(message, answering.Query)

    def job_counts(self) -> Counter[JobState]:
        total: Counter[JobState] = Counter()
        for application in self._partition.applications.values():
            if application.ended is None:
                total.update(application.counts.by_state())
        return total

    def handle(self, message: Message) -> object:
        return reactor.handle(self._partition, message)

    def take_changes(self) -> Changes:
        pending = self._partition.pending
        changes = reactor.take_changes(self._partition)
        for id in pending.erased:
            self._ended.pop(id, None)
        for application in pending.applications:
            if application.id not in pending.erased:
                self._note_use(application.id)
        return changes

    def take_errands(self, pinning: Pinning, reader: Reader) -> list[Errand]:
        wanted, self._partition.lookups = self._partition.lookups, []
        searches, self._partition.searches.new = self._partition.searches.new, []
        readings, self._partition.readings.new = self._partition.readings.new, []
        alarms, self._partition.alarms = self._partition.alarms, []
        return [
            *(partial(_ring, seconds, message) for seconds, message in alarms),
            *(partial(reader.read, request) for request in readings),
            *(partial(lookup.look_up, self._journal, steps) for steps in wanted),
            *(partial(recall, self._journal, pinning, search) for search in searches),
        ]

    def query(self, message: Message) -> Coroutine[Any, Any, object]:
        return answering.begin(self._partition, self._journal, message)

    async def _load(self, ids: set[int]) -> None:
        partition = self._partition
        absent = [
            id for id in ids if id not in partition.applications and partition_of_application(id) == partition.number
        ]
        stored = await self._journal.read_applications(absent)
        await without_blocking(sum(len(record.body) for record in stored), partial(loading.restore, partition, stored))
        for id in ids & partition.applications.keys():
            self._note_use(id, changed=False)

    def _note_use(self, id: int, *, changed: bool = True) -> None:
        _, last_change = self._ended.pop(id, (0.0, 0))
        if not self._partition.applications[id].is_live:
            self._ended[id] = (time.monotonic(), self._journal.sequence + 1 if changed else last_change)

    def _forget_ended(self) -> None:
        while self._ended:
            id, (used, last_change) = next(iter(self._ended.items()))
            if time.monotonic() - used < _ENDED_KEPT_SECONDS or last_change > self._journal.folded:
                return
            del self._ended[id], self._partition.applications[id]


class GridSteward(Registry):
    """Everything grid-wide but the audit log is small enough to stay in memory."""

    def __init__(self, journal: Journal, live_records: list[Record]) -> None:
        super().__init__(journal.epoch, _now().wall, live_records)
        self._journal = journal

    async def prepare(self, messages: Sequence[Message]) -> None:
        self.desk.now = _now().wall

    def is_query(self, message: Message) -> bool:
        return isinstance(message, ListEntries | GetCharges)

    def job_counts(self) -> Counter[JobState]:
        return Counter()

    def claims_of(self, message: Message) -> Iterable[pins.Claim]:
        if isinstance(message, AddHosted):
            return claims_of_hosted(message)
        return pins.claims_of_build(message) if isinstance(message, AddBuild) else ()

    def take_errands(self, pinning: Pinning, reader: Reader) -> list[Errand]:
        return []

    def query(self, message: Message) -> Coroutine[Any, Any, object]:
        if isinstance(message, GetCharges):
            return read_charges(self._journal, self.book.shelf, message, self.desk.now)
        assert isinstance(message, ListEntries)
        return audit_log.list_entries(self._journal, message.query)


def steward_for(number: int, journal: Journal, live_records: list[Record], trusted: Trusted = ()) -> Steward:
    if number == GRID_PARTITION:
        return GridSteward(journal, live_records)
    return UserSteward(number, journal, live_records, trusted)


def _now() -> Moment:
    return Moment(time.monotonic(), datetime.now(UTC))


def _applications_in(message: Message) -> Iterator[int]:
    if isinstance(message, Submit):
        yield from submitting.awaited_by(message.workflow)
    elif isinstance(message, Reports):
        yield from (progress.application for each in message.reports for progress in each.report.progress)
    elif isinstance(message, _AboutApplication):
        yield message.target.application


async def _ring(seconds: float, message: Message) -> Message:
    await asyncio.sleep(seconds)
    return message
