"""Collections as files of BSON documents, for backups."""

import os
from collections.abc import Iterator
from pathlib import Path

import bson
from bson.errors import BSONError

from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MIB
from idlegrid_runtime.store import Collection, Document, Query

_INSERT_BYTES = 8 * MIB


async def dump(collection: Collection, folder: Path, query: Query | None = None) -> None:
    with _file(collection, folder).open("xb") as file:
        async for document in collection.scan(query or {}):
            file.write(bson.encode(document))
        file.flush()
        os.fsync(file.fileno())


async def load(collection: Collection, folder: Path) -> None:
    for batch in _batches(_file(collection, folder)):
        await collection.insert_missing(batch)


def read(collection: Collection, folder: Path) -> list[Document]:
    return [document for batch in _batches(_file(collection, folder)) for document in batch]


def _batches(path: Path) -> Iterator[list[Document]]:
    batch: list[Document] = []
    try:
        with path.open("rb") as file:
            given_to = 0
            for document in bson.decode_file_iter(file):
                batch.append(document)
                if file.tell() - given_to > _INSERT_BYTES:
                    yield batch
                    batch, given_to = [], file.tell()
    except (OSError, BSONError) as error:
        raise InvalidError(f"the backup's file {path} cannot be read: {error}") from None
    yield batch


def _file(collection: Collection, folder: Path) -> Path:
    return folder / f"{collection.name}.bson"
