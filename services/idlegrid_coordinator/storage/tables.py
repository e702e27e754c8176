"""The coordinator's collections. A body is JSON text, kept in parts when it is too long for one document."""

import hashlib

from idlegrid_runtime.migrations import FormatKeeper
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.store import FORMAT_COLLECTION, Document, Store

_PART_BYTES = 8 * 1024 * 1024

# A deleted record leaves a marker for this long, so that a slow writer of an older value cannot bring it back.
_TOMBSTONE_SECONDS = 7 * 24 * 3600


class Tables:
    def __init__(self, store: Store) -> None:
        self.store = store
        # In format 1, modules and hosted applications were not kept under their owners' names.
        self.keeper = FormatKeeper("the coordinator's database", store, first=2)
        self.format = store.collection(FORMAT_COLLECTION)
        self.holds = store.collection("holds")
        self.log = store.collection("log")
        self.marks = store.collection("marks")
        self.records = store.collection("records")
        self.history = store.collection("history")
        self.parts = store.collection("parts")
        self.data = (self.marks, self.records, self.history, self.log, self.parts)
        """In the order in which a backup must copy them."""

    @classmethod
    def from_settings(cls, settings: Settings) -> "Tables":
        return cls(Store.from_settings(settings, "coordinator"))

    async def create_indexes(self) -> None:
        await self.records.index("partition", partialFilterExpression={"live": True})
        await self.records.index("application", sparse=True)
        await self.records.index("listed_for", "application", partialFilterExpression={"listed_for": {"$exists": True}})
        await self.records.index("deleted", expireAfterSeconds=_TOMBSTONE_SECONDS, sparse=True)
        await self.records.index("partition", "ended", partialFilterExpression={"ended": {"$exists": True}})
        await self.history.index("application", "page", "sequence")
        # Every document passes this filter. It keeps MongoDB from trying the index for queries that do not repeat it.
        await self.history.index("application", "sequence", partialFilterExpression={"sequence": {"$gt": 0}})
        await self.history.index("labels", "sequence", partialFilterExpression={"labels": {"$exists": True}})
        await self.parts.index("entry", sparse=True)
        await self.parts.index("application", sparse=True)

    async def with_body(self, document: Document, body: bytes, **part_fields: object) -> Document:
        if len(body) <= _PART_BYTES:
            return {**document, "body": body.decode()}
        name = f"{document['_id']}/{hashlib.sha256(body).hexdigest()}"
        parts = [
            {"_id": f"{name}/{start}", "data": body[start : start + _PART_BYTES], **part_fields}
            for start in range(0, len(body), _PART_BYTES)
        ]
        await self.parts.insert_missing(parts)
        return {**document, "parts": [part["_id"] for part in parts]}

    async def body_of(self, document: Document) -> bytes:
        if "parts" not in document:
            return str(document.get("body", "")).encode()
        found = {part["_id"]: part["data"] for part in await self.parts.find({"_id": {"$in": document["parts"]}})}
        return b"".join(found[id] for id in document["parts"])
