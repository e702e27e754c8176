"""What a warehouse knows of each file. A file is stored once, however many users have it.

Times are in seconds since 1970.
"""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from idlegrid_runtime.store import Query, Store
from idlegrid_warehouse.storage.base import Seen

PAGE = 200

Need = Literal["look", "short", "lost"]


class Entry(Struct, omit_defaults=True, kw_only=True):
    sha256: str = field(name="_id")
    size: int
    owners: list[str] = []
    added: float = 0.0
    stamp: str = ""
    """The file's, when it was last hashed."""

    rotten: bool = False
    due: float | None = None
    """When the collector is to look at it."""

    promised: float = 0.0
    """Someone who was told that it is there has until then to pin it."""

    released: bool = False
    """It is due because a pin of it was dropped."""

    doomed: float | None = None
    """When its removal began. It counts as absent."""

    stray: bool = False
    """It was found in the storage, and its pins may have been lost. It is never collected."""

    need: Need | None = None
    """Why repair is to look at it."""


class Catalogue:
    def __init__(self, store: Store) -> None:
        self.files = store.collection("files")
        self._notes = store.collection("notes")

    async def create_indexes(self) -> None:
        await self.files.index("due", sparse=True)
        await self.files.index("need", "_id", partialFilterExpression={"need": {"$exists": True}})

    async def entries(self, hashes: Iterable[str]) -> dict[str, Entry]:
        return {entry.sha256: entry for entry in await self.find(_among(hashes))}

    async def find(self, query: Query, *, by: str | None = None, limit: int = 0) -> list[Entry]:
        return msgspec.convert(await self.files.find(query, sort=(by, 1) if by else None, limit=limit), list[Entry])

    async def page(self, query: Query, after: str) -> list[Entry]:
        return await self.find({**query, "_id": {"$gt": after}}, by="_id", limit=PAGE)

    async def pages(self, query: Query) -> AsyncIterator[list[Entry]]:
        after = ""
        while page := await self.page(query, after):
            yield page
            after = page[-1].sha256

    async def add(self, sha256: str, seen: Seen, owners: list[str], until: float) -> None:
        entry = Entry(sha256=sha256, size=seen.size, owners=owners, added=time.time(), stamp=seen.stamp, due=until)
        if await self.files.insert_missing([msgspec.to_builtins(entry)]):
            change = {
                "$set": {"size": seen.size, "stamp": seen.stamp},
                "$unset": {"rotten": "", "doomed": ""},
                "$addToSet": {"owners": {"$each": owners}},
                # A copy from another warehouse has no uploader who would be waiting to pin it.
                "$max": {"promised": until if owners else 0.0},
            }
            await self.files.update({"_id": sha256}, change)

    async def add_strays(self, found: Mapping[str, Seen]) -> None:
        entries = [Entry(sha256=sha256, size=seen.size, stray=True) for sha256, seen in found.items()]
        await self.files.insert_missing(msgspec.to_builtins(entries))

    async def add_owners(self, owners: Mapping[str, list[str]]) -> None:
        alike = defaultdict(list)
        for sha256, names in owners.items():
            alike[tuple(names)].append(sha256)
        for group, hashes in alike.items():
            await self.files.update(_among(hashes), {"$addToSet": {"owners": {"$each": group}}})

    async def note_check(self, sha256: str, seen: Seen, *, rotten: bool) -> None:
        """A file that has been replaced meanwhile has another stamp, and so the verdict does not apply to it."""
        verdict = {"need": "look"} if rotten else {"size": seen.size}
        await self.change([sha256], stamp=seen.stamp, rotten=rotten or None, **verdict)

    async def change(self, hashes: Iterable[str], **fields: object) -> None:
        """A field that is None is removed."""
        change: defaultdict[str, dict[str, object]] = defaultdict(dict)
        for name, value in fields.items():
            change["$unset" if value is None else "$set"][name] = value
        if hashes := list(hashes):
            await self.files.update(_among(hashes), change)

    async def mark_for_a_look(self, hashes: list[str]) -> bool:
        """Returns whether that is news to repair."""
        return bool(hashes and await self.files.update({**_among(hashes), "need": None}, {"$set": {"need": "look"}}))

    async def remove_doomed(self, hashes: list[str]) -> None:
        await self.files.delete({**_among(hashes), "doomed": {"$exists": True}})

    async def count(self, need: Need) -> int:
        return await self.files.count({"need": need})

    async def totals(self) -> dict[str, int]:
        """Reads the whole catalogue."""
        sums = {"files": {"$sum": 1}, "bytes": {"$sum": "$size"}, "stray": {"$sum": {"$toInt": "$stray"}}}
        found = await self.files.aggregate({"$group": {"_id": None, **sums}})
        return {name: found[0][name] if found else 0 for name in sums}

    async def note(self, name: str, default: Any = None) -> Any:
        """Something about the warehouse as a whole."""
        found = await self._notes.find({"_id": name})
        return found[0]["value"] if found else default

    async def write_note(self, name: str, value: object) -> None:
        await self._notes.put([{"_id": name, "value": value}])


def _among(hashes: Iterable[str]) -> Query:
    return {"_id": {"$in": list(hashes)}}
