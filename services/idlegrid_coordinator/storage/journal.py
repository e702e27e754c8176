"""A partition's durable state: a log that takes one insert for each batch, folded now and then into documents.

The id of a log entry is its partition and sequence, so two owners cannot both write the next one. An owner's first
entry is a *fence*, which is never cut from the log. It stands exactly where the previous owner would write next, and
so stops that owner however long it was frozen.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Coroutine
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.state.changes import DELETED, Changes, Erasure, HistoryChunk, Record
from idlegrid_coordinator.storage.documents import Documents
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_runtime.store import Document, DuplicateError

_SEQUENCES_PER_PARTITION = 10**15
_CONFIRMED_SECONDS = 0.1
_FOLD_AFTER_ENTRIES = 500
_FOLD_AFTER_BYTES = 4 * 1024 * 1024


class FencedError(Exception):
    """Another coordinator has taken the partition since this one loaded it."""


class _Entry(Struct, omit_defaults=True):
    records: list[Record] = []
    history: list[HistoryChunk] = []
    erasures: list[Erasure] = []


class Journal:
    def __init__(self, tables: Tables, partition: int) -> None:
        self.epoch = 0
        self.sequence = 0
        self.folded = 0
        """Entries up to this one are in the documents."""

        self._tables = tables
        self._documents = Documents(tables, partition)
        self._partition = partition
        self._unfolded_records: dict[str, tuple[int, Record]] = {}
        self._unfolded_history: dict[tuple[int, int], HistoryChunk] = {}
        self._unfolded_erasures: list[tuple[int, Erasure]] = []
        self._erased: set[int] = set()
        """The applications that those delete whole."""

        self._only_in_log: set[str] = set()
        """The keys of new records that this owner has written since its last fold began."""

        self._hurried_through = 0
        self._unfolded_bytes = 0
        self._cut_through = 0
        self._with_dead_parts: list[int] = []
        self._confirmed_at = 0.0
        self._folding = asyncio.Lock()

    @property
    def is_due_to_fold(self) -> bool:
        """The log is long, or has a deletion in it that cannot wait."""
        is_long = self.sequence - self.folded > _FOLD_AFTER_ENTRIES or self._unfolded_bytes > _FOLD_AFTER_BYTES
        return is_long or self._hurried_through > self.folded

    @property
    def is_freshly_confirmed(self) -> bool:
        """Good enough for a batch that promises nothing: in so short a time no other owner can come and go."""
        return time.monotonic() - self._confirmed_at < _CONFIRMED_SECONDS

    async def take_over(self) -> list[Record]:
        """Fences the previous owner, folds what it left, and returns the records that are live."""
        newest = await self._tables.log.find(self._entries(0), sort=("_id", -1), limit=1, fields=["_id"])
        last = newest[0]["_id"] % _SEQUENCES_PER_PARTITION if newest else 0
        self.sequence = max(last, await self._read_mark())
        await self._append({"fence": True})
        self.epoch = self.sequence
        self.folded = await self._read_mark()
        entries = await self._tables.log.find(self._entries(self.folded + 1, self.epoch), sort=("_id", 1))
        if self.folded >= self.epoch or len(entries) != self.epoch - self.folded:
            raise FencedError("the log was cut while it was being read")
        for sequence, document in enumerate(entries, start=self.folded + 1):
            if body := await self._tables.body_of(document):
                self._remember(sequence, msgspec.json.decode(body, type=_Entry))
        await self.fold()
        live = await self._documents.find_records({"partition": self._partition, "live": True})
        applications = [record.application for record in live if record.application is not None]
        return [record for record in live if record.application is None] + await self.read_applications(applications)

    async def commit(self, changes: Changes) -> None:
        """Returns once the changes are journaled. With none, it makes sure that the state was not stale."""
        began = time.monotonic()
        if changes.records or changes.history:
            await self._write(_Entry(changes.records, changes.history, changes.erasures))
        elif await self._tables.log.find({"_id": self._id(self.sequence + 1)}, limit=1, fields=["_id"]):
            raise FencedError("another owner has written to the log")
        self._confirmed_at = began

    async def _write(self, entry: _Entry) -> None:
        id = self._id(self.sequence + 1)
        body = msgspec.json.encode(entry)
        await self._append(await self._tables.with_body({"_id": id}, body, entry=id))
        self._remember(self.sequence, entry)
        self._drop_short_lived(entry.records)
        self._unfolded_bytes += len(body)

    def _drop_short_lived(self, records: list[Record]) -> None:
        """Such as a short job's assignment. Not for an earlier owner's entries, which it may still be folding."""
        for record in records:
            if record.is_new:
                self._only_in_log.add(record.key)
            # By its last value: an assignment that is written off may be adopted in the same batch.
            if record.key in self._only_in_log and self._unfolded_records[record.key][1].body == DELETED:
                self._only_in_log.remove(record.key)
                del self._unfolded_records[record.key]

    async def fold(self) -> None:
        """Writes the log's effect into documents, then cuts the log. It may be repeated, and owners may race."""
        async with self._folding:
            through = self.sequence
            if through == self.folded:
                return
            erased = set(self._erased)
            records = [item for item in self._unfolded_records.values() if item[1].application not in erased]
            history = {key: chunk for key, chunk in self._unfolded_history.items() if chunk.application not in erased}
            erasures = [erasure for _, erasure in self._unfolded_erasures]
            self._unfolded_bytes = 0
            self._only_in_log.clear()
            await self._documents.write_history(history)
            await self._documents.write_records(records)
            await self._documents.erase(erasures)
            self._with_dead_parts += erased
            await self._tables.marks.replace_older([{"_id": self._partition, "sequence": through}], "sequence")
            await self._cut(through)
            self.folded = through
            self._unfolded_records = {key: item for key, item in self._unfolded_records.items() if item[0] > through}
            self._unfolded_history = {key: chunk for key, chunk in self._unfolded_history.items() if key[0] > through}
            self._unfolded_erasures = [item for item in self._unfolded_erasures if item[0] > through]
            self._erased -= erased

    async def _cut(self, through: int) -> None:
        """Only after the mark is written: a backup takes its hold first, and then reads the mark."""
        if not await self._tables.holds.find({"until": {"$gt": datetime.now(UTC)}}, limit=1):
            entries = self._entries(self._cut_through, through)
            await self._tables.log.delete({**entries, "fence": {"$exists": False}})
            dead = [{"entry": entries["_id"]}, {"application": {"$in": self._with_dead_parts}}]
            await self._tables.parts.delete({"$or": dead})
            self._cut_through, self._with_dead_parts = through, []

    async def read_records(self, keys: Collection[str]) -> list[Record]:
        recent = [self._unfolded_records[key][1] for key in keys if key in self._unfolded_records]
        recent = [record for record in recent if record.body != DELETED]
        others = [key for key in keys if key not in self._unfolded_records]
        return recent + (await self._documents.find_records({"_id": {"$in": others}}) if others else [])

    async def greatest_folded_key(self, prefix: str) -> str:
        """Of the records whose keys begin so; or the prefix, if there are none."""
        keys = {"$gte": prefix, "$lt": prefix[:-1] + chr(ord(prefix[-1]) + 1)}
        found = await self._documents.find_records({"_id": keys}, sort=("_id", -1), limit=1)
        return found[0].key if found else prefix

    async def read_applications(self, ids: Collection[int]) -> list[Record]:
        """Only for applications that have not changed since the last fold."""
        ids = list(set(ids) - self._erased)
        return await self._documents.find_records({"application": {"$in": ids}}) if ids else []

    async def read_ended(self, by: datetime, limit: int) -> list[int]:
        await self.fold()
        return await self._documents.find_ended(by, limit)

    async def read_listed(self, user: str, start: int | None, limit: int) -> list[Record]:
        await self.fold()
        query = {"listed_for": user} | ({} if start is None else {"application": {"$lte": start}})
        return await self._documents.find_records(query, sort=("application", -1), limit=limit)

    async def read_between(self, first: str, before: str, limit: int) -> list[Record]:
        """By key, from the highest down."""
        await self.fold()
        query = {"_id": {"$gte": first, "$lt": before}}
        return await self._documents.find_records(query, sort=("_id", -1), limit=limit)

    async def read_folded(self, after: str, before: str, pattern: str | None, limit: int) -> list[Record]:
        """By key, from the lowest up."""
        keys = {"$gt": after, "$lt": before} | ({} if pattern is None else {"$regex": pattern})
        return await self._documents.find_records({"_id": keys}, sort=("_id", 1), limit=limit)

    def read_history(self, application: int, pages: Collection[int]) -> Coroutine[Any, Any, list[bytes]]:
        """The chunks on those pages as of this call, however much later it is awaited, in the order of writing."""
        chunks = self._unfolded_history.values()
        recent = [bytes(chunk.body) for chunk in chunks if chunk.application == application and chunk.page in pages]
        return _followed_by(partial(self._documents.find_history, application, pages, self.folded), recent)

    async def read_latest(
        self, application: int, setbacks_on: Collection[int] | None = None
    ) -> AsyncGenerator[HistoryChunk, None]:
        """Its chunks, or those on some pages that did not go well; newest first, while the caller takes them."""
        folded = self.folded
        for chunk in [chunk for chunk in reversed(self._unfolded_history.values()) if chunk.application == application]:
            if setbacks_on is None or (chunk.page in setbacks_on and not chunk.went_well):
                yield chunk
        async for chunk in self._documents.find_latest(application, folded, setbacks_on):
            yield chunk

    async def read_labelled(self, wanted: set[str]) -> AsyncIterator[HistoryChunk]:
        """The chunks with any of the labels, newest first. The caller takes out those that it wants no more."""
        folded = self.folded
        for chunk in [chunk for chunk in reversed(self._unfolded_history.values()) if chunk.labels]:
            if not wanted.isdisjoint(chunk.labels):
                yield chunk
        async for chunk in self._documents.find_labelled(wanted, folded):
            yield chunk

    async def _append(self, document: Document) -> None:
        try:
            await self._tables.log.insert({**document, "_id": self._id(self.sequence + 1)})
        except DuplicateError:
            raise FencedError("another owner has written to the log") from None
        self.sequence += 1

    def _remember(self, sequence: int, entry: _Entry) -> None:
        self._unfolded_records.update((record.key, (sequence, record)) for record in entry.records)
        self._unfolded_history.update(((sequence, number), chunk) for number, chunk in enumerate(entry.history))
        self._unfolded_erasures += ((sequence, erasure) for erasure in entry.erasures)
        self._erased.update(erasure.application for erasure in entry.erasures if erasure.jobs is None)
        if not all(erasure.can_wait for erasure in entry.erasures):
            self._hurried_through = sequence

    async def _read_mark(self) -> int:
        marks = await self._tables.marks.find({"_id": self._partition})
        return int(marks[0]["sequence"]) if marks else 0

    def _id(self, sequence: int) -> int:
        return self._partition * _SEQUENCES_PER_PARTITION + sequence

    def _entries(self, first: int, last: int = _SEQUENCES_PER_PARTITION - 1) -> Document:
        return {"_id": {"$gte": self._id(first), "$lte": self._id(last)}}


async def _followed_by(find: Callable[[], Awaitable[list[bytes]]], recent: list[bytes]) -> list[bytes]:
    return await find() + recent
