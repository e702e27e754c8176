"""What each file is kept for: one document for each file, holder and job.

A released pin is only marked, and still keeps its file until the collector drops it after the grace period.
One that is new or newly released is `unbilled` until the accounts have taken that in.
"""

import hashlib
import time
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

import msgspec

from idlegrid_model.ids import user_of_holder
from idlegrid_model.storage import FilePin, Prune, Release
from idlegrid_runtime.store import Document, Query, Store

_LIVE: Query = {"released": {"$exists": False}}
_PER_MESSAGE = 2000


class Tally(NamedTuple):
    """Of one file's live pins."""

    replicas: int
    """The most that any asks for by number; 0 if none does."""

    by_default: bool
    checksum: int


class Pins:
    def __init__(self, store: Store) -> None:
        self.pins = store.collection("pins")
        self.releases = store.collection("releases")
        """Of some of an application's jobs, about which the coordinator cannot be asked again."""

    async def create_indexes(self) -> None:
        await self.pins.index("sha256", "payer", "released")
        await self.pins.index("unbilled", sparse=True)
        await self.pins.index("holder", "job")
        await self.pins.index("holder", "at")
        await self.pins.index("released", sparse=True)
        await self.releases.index("holder")

    async def add(self, pins: Iterable[FilePin]) -> None:
        """One that is there already is renewed, released or not."""
        await self.pins.put(await self.pins.insert_missing(list(map(_document, pins))))

    async def sift(self, pins: list[FilePin]) -> tuple[list[FilePin], list[Release]]:
        """Of another warehouse's pins, those that were not released here; and the releases that it has missed."""
        found = await self.releases.find({"holder": {"$in": list({pin.holder for pin in pins})}})
        missed = [release for release in found if any(_covers(release, pin) for pin in pins)]
        live = [pin for pin in pins if not any(_covers(release, pin) for release in missed)]
        return live, msgspec.convert(missed, list[Release])

    async def merge(self, pins: Iterable[FilePin]) -> None:
        """Another warehouse's. One that was released here later than it was made stays released."""
        await self.pins.replace_older(list(map(_document, pins)), "at")

    async def release(self, release: Release) -> None:
        if release.jobs is None:
            await self.release_holder(release.holder)
            return
        first, stop = release.jobs
        id = f"{release.holder}/{first}/{stop}"
        await self.releases.put([{"_id": id, "at": time.time(), **msgspec.structs.asdict(release)}])
        await self._mark({"holder": release.holder, "job": {"$gte": first, "$lt": stop}})

    async def release_holder(self, holder: str, up_to: float = float("inf")) -> None:
        await self._mark({"holder": holder, "at": {"$lte": up_to}})
        await self.releases.delete({"holder": holder})

    async def unpin(self, holders: list[str]) -> None:
        await self._mark({"holder": {"$in": holders}})

    async def prune(self, prune: Prune) -> None:
        for job, hashes in prune.keep.items():
            await self._mark({"holder": prune.holder, "job": job, "sha256": {"$nin": hashes}})

    async def revive(self) -> None:
        await self.pins.update({"released": {"$exists": True}}, {"$unset": {"released": ""}})
        await self.pins.update({"payer": {"$gt": ""}}, {"$set": {"unbilled": True}})

    async def unbilled(self, limit: int) -> list[Document]:
        return await self.pins.find({"unbilled": True}, limit=limit, fields=["sha256", "payer", "released"])

    async def mark_billed(self, pins: list[Document]) -> None:
        """But for those that have been released or renewed since they were read."""
        for is_released in (False, True):
            if ids := [pin["_id"] for pin in pins if ("released" in pin) == is_released]:
                query = {"_id": {"$in": ids}, "released": {"$exists": is_released}}
                await self.pins.update(query, {"$unset": {"unbilled": ""}})

    async def paid_by(self, user: str, hashes: list[str]) -> list[str]:
        return await self.pins.distinct("sha256", {"sha256": {"$in": hashes}, "payer": user, "released": None})

    async def released_before(self, moment: float, limit: int) -> list[Document]:
        return await self.pins.find({"released": {"$lt": moment}, "unbilled": None}, limit=limit, fields=["sha256"])

    async def drop(self, released: list[Document]) -> None:
        await self.pins.delete({"_id": {"$in": [each["_id"] for each in released]}, "released": {"$exists": True}})

    async def kept(self, hashes: list[str]) -> set[str]:
        return set(await self.pins.distinct("sha256", {"sha256": {"$in": hashes}}))

    async def is_result(self, sha256: str, holder: str) -> bool:
        query = {
            "sha256": sha256,
            "payer": user_of_holder(holder),
            "released": None,
            "holder": holder,
            "job": {"$ne": None},
        }
        return bool(await self.pins.find(query, limit=1, fields=["_id"]))

    async def tallies(self, hashes: list[str]) -> dict[str, Tally]:
        """Of those that have live pins."""
        figures = {"most": {"$max": "$replicas"}, "least": {"$min": "$replicas"}, "checksum": {"$sum": "$mark"}}
        found = await self.pins.aggregate(
            {"$match": {"sha256": {"$in": hashes}, **_LIVE}}, {"$group": {"_id": "$sha256", **figures}}
        )
        return {each["_id"]: Tally(each["most"], each["least"] == 0, each["checksum"]) for each in found}

    async def live(self, hashes: list[str]) -> AsyncIterator[list[FilePin]]:
        """As many at a time as fit in a message."""
        async for batch in self.pins.batches({"sha256": {"$in": hashes}, **_LIVE}, _PER_MESSAGE):
            yield [
                FilePin(pin["sha256"], pin["holder"], pin["job"], pin["replicas"] or None, pin["at"], pin["payer"])
                for pin in batch
            ]

    async def holders(self, before: str, limit: int) -> dict[str, float]:
        """The next ones downwards, each with the time of its latest pin. It reads `limit` entries of an index."""
        found = await self.pins.aggregate(
            {"$match": {"holder": {"$lt": before}} if before else {}},
            {"$sort": {"holder": -1, "at": -1}},
            {"$limit": limit},
            {"$group": {"_id": "$holder", "at": {"$max": "$at"}}},
        )
        return {each["_id"]: each["at"] for each in found}

    async def _mark(self, query: Query) -> None:
        # With a later `at`, the mark prevails over the same pin from a warehouse that has not heard of the release.
        now = time.time()
        await self.pins.update({**query, **_LIVE}, {"$set": {"released": now, "unbilled": True}, "$max": {"at": now}})


def _document(pin: FilePin) -> Document:
    id = hashlib.blake2b(ascii((pin.sha256, pin.holder, pin.job, pin.replicas)).encode(), digest_size=16).digest()
    derived = {"_id": id, "replicas": pin.replicas or 0, "mark": int.from_bytes(id[:4]), "unbilled": True}
    return msgspec.structs.asdict(pin) | derived


def _covers(release: Document, pin: FilePin) -> bool:
    """A later pin may be of a new application that was submitted under the same key."""
    first, stop = release["jobs"]
    return (
        pin.holder == release["holder"] and pin.at <= release["at"] and pin.job is not None and first <= pin.job < stop
    )
