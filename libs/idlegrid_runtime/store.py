"""MongoDB, behind the few operations that services need. Every write is journaled before it returns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from motor.motor_asyncio import AsyncIOMotorClient, AsyncIOMotorCollection
from pymongo import ReplaceOne
from pymongo.errors import BulkWriteError, ConfigurationError, DuplicateKeyError, InvalidName, PyMongoError

from idlegrid_model.errors import InvalidError, UnavailableError
from idlegrid_runtime.settings import Settings

Document = dict[str, Any]
Query = Mapping[str, Any]

_DUPLICATE_KEY = 11000


class DuplicateError(Exception):
    """A document with that id exists already."""


class Collection:
    def __init__(self, collection: AsyncIOMotorCollection[Document]) -> None:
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

    async def insert_missing(self, documents: Sequence[Document]) -> None:
        """Inserts those whose ids are not taken."""
        if documents:
            with _as_outage(), _ignoring_duplicates():
                await self._collection.insert_many(documents, ordered=False)

    async def replace_older(self, documents: Sequence[Document], version: str) -> None:
        """Stores each unless the one with its id has as high a `version` field, so that writers may race."""
        writes = [
            ReplaceOne({"_id": document["_id"], version: {"$lt": document[version]}}, document, upsert=True)
            for document in documents
        ]
        if writes:
            with _as_outage(), _ignoring_duplicates():
                await self._collection.bulk_write(writes, ordered=False)

    async def find(
        self, query: Query, *, sort: tuple[str, int] | None = None, limit: int = 0, fields: Sequence[str] | None = None
    ) -> list[Document]:
        with _as_outage():
            cursor = self._collection.find(query, fields, sort=[sort] if sort else None, limit=limit, batch_size=10_000)
            return await cursor.to_list(None)

    async def delete(self, query: Query) -> None:
        with _as_outage():
            await self._collection.delete_many(query)


class Store:
    """One service's own database."""

    def __init__(self, url: str, database: str) -> None:
        try:
            self._client: AsyncIOMotorClient[Document] = AsyncIOMotorClient(
                url,
                w="majority",
                journal=True,
                tz_aware=True,
                serverSelectionTimeoutMS=3000,
                socketTimeoutMS=60_000,
            )
            self._database = self._client[database]
        except (ConfigurationError, InvalidName, ValueError) as error:
            raise InvalidError(f"IDLEGRID_MONGO_URL or IDLEGRID_DATABASE is wrong: {error}") from None

    @classmethod
    def from_settings(cls, settings: Settings, suffix: str) -> "Store":
        url = settings.url("MONGO_URL", "mongodb", "mongodb+srv")
        return cls(url, f"{settings.get('DATABASE', 'idlegrid')}_{suffix}")

    def collection(self, name: str) -> Collection:
        return Collection(self._database[name])

    def close(self) -> None:
        self._client.close()


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except PyMongoError as error:
        raise UnavailableError(f"the grid's database is not answering ({type(error).__name__})") from error


@contextmanager
def _ignoring_duplicates() -> Iterator[None]:
    try:
        yield
    except BulkWriteError as error:
        only_duplicates = all(failure["code"] == _DUPLICATE_KEY for failure in error.details["writeErrors"])
        if not only_duplicates or error.details.get("writeConcernErrors"):
            raise
