"""A partition's durable state: a log that takes one insert for each batch, folded now and then into documents.

The id of a log entry is its partition and sequence, so two owners cannot both write the next one. An owner's first
entry is a *fence*, which is never cut from the log. It stands exactly where the previous owner would write next, and
so stops that owner however long it was frozen.
"""

import asyncio
import time
from collections.abc import Collection, Coroutine, Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from idlegrid_coordinator.core.changes import DELETED, Changes, HistoryChunk, PastAttempt, Record
from idlegrid_coordinator.tables import Tables
from idlegrid_runtime.store import Document, DuplicateError, Query

_SEQUENCES_PER_PARTITION = 10**15
_CONFIRMED_SECONDS = 0.1
_FOLD_AFTER_ENTRIES = 500
_FOLD_AFTER_BYTES = 4 * 1024 * 1024

_decode_attempts = msgspec.json.Decoder(list[PastAttempt]).decode


class FencedError(Exception):
    """Another coordinator has taken the partition since this one loaded it."""


class _Entry(Struct, omit_defaults=True):
    records: list[Record] = []
    history: list[HistoryChunk] = []


class Journal:
    def __init__(self, tables: Tables, partition: int) -> None:
        self.epoch = 0
        self.sequence = 0
        self.folded = 0
        """Entries up to this one are in the documents."""

        self._tables = tables
        self._partition = partition
        self._unfolded_records: dict[str, tuple[int, Record]] = {}
        self._unfolded_history: dict[tuple[int, int], HistoryChunk] = {}
        self._unfolded_bytes = 0
        self._confirmed_at = 0.0
        self._folding = asyncio.Lock()

    @property
    def is_long(self) -> bool:
        return self.sequence - self.folded > _FOLD_AFTER_ENTRIES or self._unfolded_bytes > _FOLD_AFTER_BYTES

    @property
    def is_freshly_confirmed(self) -> bool:
        """Good enough to answer a query: in so short a time the partition cannot have gone elsewhere and come back."""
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
        live = await self._find_records({"partition": self._partition, "live": True})
        applications = [record.application for record in live if record.application is not None]
        return [record for record in live if record.application is None] + await self.read_applications(applications)

    async def commit(self, changes: Changes) -> None:
        """Returns once the changes are journaled. With none, it makes sure that the state was not stale."""
        began = time.monotonic()
        if changes.records or changes.history:
            await self._write(_Entry(changes.records, changes.history))
        elif await self._tables.log.find({"_id": self._id(self.sequence + 1)}, limit=1, fields=["_id"]):
            raise FencedError("another owner has written to the log")
        self._confirmed_at = began

    async def _write(self, entry: _Entry) -> None:
        id = self._id(self.sequence + 1)
        body = msgspec.json.encode(entry)
        await self._append(await self._tables.with_body({"_id": id}, body, entry=id))
        self._remember(self.sequence, entry)
        self._unfolded_bytes += len(body)

    async def fold(self) -> None:
        """Writes the log's effect into documents, then cuts the log. It may be repeated, and owners may race."""
        async with self._folding:
            through = self.sequence
            if through == self.folded:
                return
            records, history = dict(self._unfolded_records), dict(self._unfolded_history)
            self._unfolded_bytes = 0
            tables = self._tables
            await tables.history.insert_missing([await self._history_document(*item) for item in history.items()])
            await tables.records.replace_older(
                [await self._record_document(*item) for item in records.values()], "sequence"
            )
            await tables.marks.replace_older([{"_id": self._partition, "sequence": through}], "sequence")
            cut = self._entries(self.folded, through)
            await tables.log.delete({**cut, "fence": {"$exists": False}})
            await tables.parts.delete({"entry": cut["_id"]})
            self.folded = through
            self._unfolded_records = {key: item for key, item in self._unfolded_records.items() if item[0] > through}
            self._unfolded_history = {key: chunk for key, chunk in self._unfolded_history.items() if key[0] > through}

    async def read_records(self, keys: Collection[str]) -> list[Record]:
        recent = [self._unfolded_records[key][1] for key in keys if key in self._unfolded_records]
        others = [key for key in keys if key not in self._unfolded_records]
        return recent + (await self._find_records({"_id": {"$in": others}}) if others else [])

    async def read_applications(self, ids: Collection[int]) -> list[Record]:
        """Only for applications that have not changed since the last fold."""
        return await self._find_records({"application": {"$in": list(ids)}}) if ids else []

    async def read_listed(self, user: str, start: int | None, limit: int) -> list[Record]:
        await self.fold()
        query = {"listed_for": user} | ({} if start is None else {"application": {"$lte": start}})
        return await self._find_records(query, sort=("application", -1), limit=limit)

    def read_history(self, application: int, pages: Collection[int]) -> Coroutine[Any, Any, list[PastAttempt]]:
        """The attempts on those pages as of this call, however much later it is awaited, in the order of writing."""
        recent = [c.body for c in self._unfolded_history.values() if c.application == application and c.page in pages]
        query = {"application": application, "page": {"$in": list(pages)}, "sequence": {"$lte": self.folded}}
        return self._read_history(query if pages else None, recent)

    async def _read_history(self, query: Query | None, recent: Iterable[Raw]) -> list[PastAttempt]:
        documents = await self._tables.history.find(query) if query else []
        documents.sort(key=lambda document: document["sequence"])
        bodies = [await self._tables.body_of(document) for document in documents]
        return [past for body in (*bodies, *recent) for past in _decode_attempts(body)]

    async def _append(self, document: Document) -> None:
        try:
            await self._tables.log.insert({**document, "_id": self._id(self.sequence + 1)})
        except DuplicateError:
            raise FencedError("another owner has written to the log") from None
        self.sequence += 1

    def _remember(self, sequence: int, entry: _Entry) -> None:
        self._unfolded_records.update((record.key, (sequence, record)) for record in entry.records)
        self._unfolded_history.update(((sequence, number), chunk) for number, chunk in enumerate(entry.history))

    async def _read_mark(self) -> int:
        marks = await self._tables.marks.find({"_id": self._partition})
        return int(marks[0]["sequence"]) if marks else 0

    async def _find_records(self, query: Query, **options: Any) -> list[Record]:
        return [
            Record(document["_id"], Raw(await self._tables.body_of(document)), document.get("application"))
            for document in await self._tables.records.find(query, **options)
        ]

    async def _record_document(self, sequence: int, record: Record) -> Document:
        document = {"_id": record.key, "partition": self._partition, "sequence": sequence}
        if record.body == DELETED:
            return {**document, "deleted": datetime.now(UTC)}
        labels = {"application": record.application, "listed_for": record.listed_for, "live": record.live}
        document |= {name: value for name, value in labels.items() if value}
        return await self._tables.with_body(document, bytes(record.body))

    async def _history_document(self, key: tuple[int, int], chunk: HistoryChunk) -> Document:
        sequence, number = key
        fields = {"sequence": sequence, "application": chunk.application, "page": chunk.page}
        return await self._tables.with_body({"_id": f"{self._id(sequence)}/{number}", **fields}, bytes(chunk.body))

    def _id(self, sequence: int) -> int:
        return self._partition * _SEQUENCES_PER_PARTITION + sequence

    def _entries(self, first: int, last: int = _SEQUENCES_PER_PARTITION - 1) -> Document:
        return {"_id": {"$gte": self._id(first), "$lte": self._id(last)}}
