"""MongoDB, behind the few operations that services need. Every write is journaled before it returns."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from motor.motor_asyncio import AsyncIOMotorClient, AsyncIOMotorCollection
from pymongo import ReplaceOne
from pymongo.errors import BulkWriteError, ConfigurationError, DuplicateKeyError, InvalidName, PyMongoError

from idlegrid_model.errors import FormatError, InvalidError, UnavailableError
from idlegrid_runtime.migrations import Stamp
from idlegrid_runtime.settings import Settings

Document = dict[str, Any]
Query = Mapping[str, Any]

FORMAT_COLLECTION = "format"

_DUPLICATE_KEY = 11000
_REFUSALS = {13: "does not allow this service's user that", 18: "does not accept this service's user and password"}


class DuplicateError(Exception):
    """A document with that id exists already."""


class Collection:
    def __init__(self, collection: AsyncIOMotorCollection[Document]) -> None:
        self.name = collection.name
        self._collection = collection

    async def index(self, *fields: str, **options: Any) -> None:
        with _as_outage():
            await self._collection.create_index([(field, 1) for field in fields], **options)

    async def insert(self, document: Document) -> None:
        """After UnavailableError the document may or may not be there."""
        with _as_outage():
            try:
                await self._collection.insert_one(document)
            except DuplicateKeyError:
                raise DuplicateError(document["_id"]) from None

    async def insert_missing(self, documents: Sequence[Document]) -> list[Document]:
        """Inserts those whose ids are not taken, and returns the others."""
        taken: list[int] = []
        if documents:
            with _as_outage(), _ignoring_duplicates() as taken:
                await self._collection.insert_many(documents, ordered=False)
        return [documents[index] for index in taken]

    async def put(self, documents: Sequence[Document]) -> None:
        """Stores each, in place of any with its id."""
        if writes := [ReplaceOne({"_id": document["_id"]}, document, upsert=True) for document in documents]:
            with _as_outage():
                await self._collection.bulk_write(writes, ordered=False)

    async def update(self, query: Query, change: Query) -> int:
        """Returns how many documents it has changed."""
        with _as_outage():
            return (await self._collection.update_many(query, change)).modified_count

    async def aggregate(self, *stages: Query) -> list[Document]:
        with _as_outage():
            return await self._collection.aggregate(list(stages)).to_list(None)

    async def distinct(self, field: str, query: Query) -> list[Any]:
        with _as_outage():
            return await self._collection.distinct(field, query)

    async def count(self, query: Query) -> int:
        with _as_outage():
            return await self._collection.count_documents(query)

    async def replace_older(self, documents: Sequence[Document], version: str) -> None:
        """Stores each unless the one with its id has as high a `version` field, so that writers may race."""
        writes = [
            ReplaceOne({"_id": document["_id"], version: {"$lt": document[version]}}, document, upsert=True)
            for document in documents
        ]
        # A refusal may only mean that another writer was first to insert, perhaps with an older document.
        await self._write_unless_taken(await self._write_unless_taken(writes))

    async def _write_unless_taken(self, writes: list[ReplaceOne[Document]]) -> list[ReplaceOne[Document]]:
        """Returns those that were refused, having matched nothing and found their ids in use."""
        refused: list[int] = []
        if writes:
            with _as_outage(), _ignoring_duplicates() as refused:
                await self._collection.bulk_write(writes, ordered=False)
        return [writes[index] for index in refused]

    async def find(
        self, query: Query, *, sort: tuple[str, int] | None = None, limit: int = 0, fields: Sequence[str] | None = None
    ) -> list[Document]:
        with _as_outage():
            cursor = self._collection.find(query, fields, sort=[sort] if sort else None, limit=limit, batch_size=10_000)
            return await cursor.to_list(None)

    async def scan(self, query: Query) -> AsyncIterator[Document]:
        """By id, a batch at a time. A document that is there throughout comes once, however it is changed."""
        with _as_outage():
            async for document in self._collection.find(query, sort=[("_id", 1)], hint="_id_"):
                yield document

    async def batches(self, query: Query, size: int) -> AsyncIterator[list[Document]]:
        """In no order."""
        with _as_outage():
            cursor = self._collection.find(query, batch_size=size)
            while batch := await cursor.to_list(size):
                yield batch

    async def replace(self, document: Document) -> None:
        """Only if there is one with its id."""
        with _as_outage():
            await self._collection.replace_one({"_id": document["_id"]}, document)

    async def delete(self, query: Query) -> None:
        with _as_outage():
            await self._collection.delete_many(query)


class Store:
    """One service's own database."""

    def __init__(self, url: str, database: str) -> None:
        self._has_had_a_stamp = False
        try:
            self._client: AsyncIOMotorClient[Document] = AsyncIOMotorClient(
                url,
                w="majority",
                journal=True,
                tz_aware=True,
                serverSelectionTimeoutMS=3000,
                connectTimeoutMS=5000,
                heartbeatFrequencyMS=2000,
                socketTimeoutMS=60_000,
            )
            self._database = self._client[database]
        except (ConfigurationError, InvalidName, ValueError, OSError) as error:
            raise InvalidError(f"IDLEGRID_MONGO_URL or IDLEGRID_DATABASE is wrong: {error}") from None

    @classmethod
    def from_settings(cls, settings: Settings, suffix: str) -> "Store":
        url = settings.url("MONGO_URL", "mongodb", "mongodb+srv")
        return cls(url, f"{settings.get('DATABASE', 'idlegrid')}_{suffix}")

    @property
    def is_reachable(self) -> bool:
        """As the driver's own monitor last saw it."""
        return bool(self._client.delegate.topology_description.has_writable_server())

    async def read_stamp(self) -> Stamp | None:
        """Refuses data that has none. So write nothing before the stamp, and load a backup's stamp last."""
        stamp = await self._find_stamp()
        # A database that is wiped beneath a process has only what that has written since, and is stamped again.
        if stamp is None and not self._has_had_a_stamp and await self._has_data():
            # Another replica may just have begun.
            stamp = await self._find_stamp()
            if stamp is None:
                raise FormatError(
                    f"the database {self._database.name} has data but no format: a restore was interrupted, or it "
                    "predates formats. Drop it, and then restore a backup or begin afresh"
                )
        self._has_had_a_stamp |= stamp is not None
        return stamp

    async def write_stamp(self, stamp: Stamp) -> None:
        await self.collection(FORMAT_COLLECTION).replace_older([{"_id": 0, **msgspec.structs.asdict(stamp)}], "format")
        self._has_had_a_stamp = True

    def collection(self, name: str) -> Collection:
        return Collection(self._database[name])

    def close(self) -> None:
        self._client.close()

    async def _find_stamp(self) -> Stamp | None:
        found = await self.collection(FORMAT_COLLECTION).find({})
        return msgspec.convert(found[0], Stamp) if found else None

    async def _has_data(self) -> bool:
        with _as_outage():
            names = await self._database.list_collection_names(filter={"name": {"$regex": r"^(?!system\.)"}})
        return any([await self.collection(name).find({}, limit=1, fields=["_id"]) for name in names])


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except PyMongoError as error:
        raise UnavailableError(f"the grid's database {_symptom(error)} ({type(error).__name__})") from error


def _symptom(error: PyMongoError) -> str:
    # The driver keeps only the text of a failed handshake.
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "has a certificate that is not for its name, or not from the authority in tlsCAFile"
    return _REFUSALS.get(getattr(error, "code", 0), "is not answering")


@contextmanager
def _ignoring_duplicates() -> Iterator[list[int]]:
    """The list is filled with their positions among the writes."""
    positions: list[int] = []
    try:
        yield positions
    except BulkWriteError as error:
        only_duplicates = all(failure["code"] == _DUPLICATE_KEY for failure in error.details["writeErrors"])
        if not only_duplicates or error.details.get("writeConcernErrors"):
            raise
        positions += (failure["index"] for failure in error.details["writeErrors"])
