"""What a partition's log is folded into: the latest value of each record, and chunks of history."""

from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from msgspec import Raw

from idlegrid_coordinator.core.state.changes import DELETED, Erasure, HistoryChunk, Record
from idlegrid_coordinator.core.state.history import history_page
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_runtime.store import Document, Query

_PAGES_ERASED_AT_ONCE = 32
_MOST_CHUNKS_AT_ONCE = 32
_MOST_SMALL_CHUNKS_AT_ONCE = 512


class Documents:
    """Every write may be repeated, and an earlier owner may still be making its own."""

    def __init__(self, tables: Tables, partition: int) -> None:
        self._tables = tables
        self._partition = partition

    async def write_records(self, records: Iterable[tuple[int, Record]]) -> None:
        await self._tables.records.replace_older([await self._record_document(*each) for each in records], "sequence")

    async def write_history(self, chunks: Mapping[tuple[int, int], HistoryChunk]) -> None:
        """By the log entry that each was in, and its place there."""
        documents = [await self._history_document(*key, chunk) for key, chunk in chunks.items()]
        await self._tables.history.insert_missing(documents)

    async def erase(self, erasures: Collection[Erasure]) -> None:
        tables = self._tables
        if whole := [erasure.application for erasure in erasures if erasure.jobs is None]:
            for table in (tables.records, tables.history):
                await table.delete({"application": {"$in": whole}})
        for erasure in erasures:
            if erasure.jobs is not None:
                await self._erase_jobs(erasure, *erasure.jobs)

    async def find_records(self, query: Query, **options: Any) -> list[Record]:
        return [
            Record(document["_id"], Raw(await self._tables.body_of(document)), document.get("application"))
            for document in await self._tables.records.find({**query, "gone": {"$exists": False}}, **options)
        ]

    async def find_ended(self, by: datetime, limit: int) -> list[int]:
        query = {"partition": self._partition, "ended": {"$lte": by}}
        return [
            each["application"] for each in await self._tables.records.find(query, limit=limit, fields=["application"])
        ]

    async def find_history(self, application: int, pages: Collection[int], through: int) -> list[bytes]:
        """In the order of writing."""
        query = {"application": application, "page": {"$in": list(pages)}, "sequence": {"$lte": through}}
        documents = await self._tables.history.find(query) if pages else []
        documents.sort(key=lambda document: document["sequence"])
        return [await self._tables.body_of(document) for document in documents]

    async def find_latest(
        self, application: int, through: int, setbacks_on: Collection[int] | None
    ) -> AsyncGenerator[HistoryChunk, None]:
        """Newest first. A chunk may be a few bytes or some megabytes, so how many are read at once goes by the last."""
        wanted: Document = {"application": application}
        # Without this, MongoDB cannot take the index that has no pages, and pass over all the others one by one.
        floor = {"$gt": 0} if setbacks_on is None else {}
        if setbacks_on is not None:
            wanted |= {"page": {"$in": list(setbacks_on)}, "went_well": {"$exists": False}}
        most = 4
        given: set[str] = set()
        while True:
            query, limit = wanted | {"sequence": floor | {"$lte": through}}, most + len(given)
            documents, size = await self._tables.history.find(query, sort=("sequence", -1), limit=limit), 0
            for document in (each for each in documents if each["_id"] not in given):
                size += len(body := await self._tables.body_of(document))
                yield HistoryChunk(application, document["page"], Raw(body))
            if len(documents) < limit:
                return
            if documents[-1]["sequence"] < through:
                through, given = documents[-1]["sequence"], set()
            given |= {each["_id"] for each in documents if each["sequence"] == through}
            most = min(2 * most, _MOST_SMALL_CHUNKS_AT_ONCE) if size < BATCH_BYTES else max(1, most // 2)

    async def find_labelled(self, wanted: set[str], through: int) -> AsyncIterator[HistoryChunk]:
        """A few at first, since one chunk may have all the labels, and every earlier run has a chunk like it."""
        most = 1
        given: dict[str, Document] = {}
        while wanted:
            # Any further condition would tempt MongoDB to another index, so those that come again are passed over here.
            given = {
                id: each
                for id, each in given.items()
                if each["sequence"] == through and not wanted.isdisjoint(each["labels"])
            }
            query, limit = {"labels": {"$in": list(wanted)}, "sequence": {"$lte": through}}, most + len(given)
            documents = await self._tables.history.find(query, sort=("sequence", -1), limit=limit)
            for document in documents:
                through = document["sequence"]
                if document["_id"] not in given and not wanted.isdisjoint(document["labels"]):
                    given[document["_id"]] = document
                    body = Raw(await self._tables.body_of(document))
                    yield HistoryChunk(document["application"], document["page"], body, document["labels"])
            if len(documents) < limit:
                return
            most = min(2 * most, _MOST_CHUNKS_AT_ONCE)

    async def _erase_jobs(self, erasure: Erasure, first: int, stop: int) -> None:
        pages = range(history_page(first), history_page(stop - 1) + 1)
        for start in range(0, len(pages), _PAGES_ERASED_AT_ONCE):
            query = {"application": erasure.application, "page": {"$in": list(pages[start:][:_PAGES_ERASED_AT_ONCE])}}
            for document in await self._tables.history.find(query):
                body = erasure.applied_to(await self._tables.body_of(document))
                fields = {name: value for name, value in document.items() if name not in ("body", "parts")}
                await self._tables.history.replace(await self._with_body(fields, body))

    async def _record_document(self, sequence: int, record: Record) -> Document:
        gone = record.body == DELETED
        labels = {
            "application": record.application,
            "listed_for": record.listed_for,
            "live": record.live,
            "ended": record.ended,
            "gone": gone,
            "deleted": (gone or record.lapses) and datetime.now(UTC),
        }
        document = {"_id": record.key, "partition": self._partition, "sequence": sequence}
        document |= {name: value for name, value in labels.items() if value}
        return document if gone else await self._with_body(document, bytes(record.body))

    async def _history_document(self, sequence: int, number: int, chunk: HistoryChunk) -> Document:
        fields = {"sequence": sequence, "application": chunk.application, "page": chunk.page}
        labels = {name: value for name, value in (("labels", chunk.labels), ("went_well", chunk.went_well)) if value}
        id = f"{self._partition}/{sequence}/{number}"
        return await self._with_body({"_id": id, **fields, **labels}, bytes(chunk.body))

    async def _with_body(self, document: Document, body: bytes) -> Document:
        return await self._tables.with_body(document, body, application=document.get("application"))
