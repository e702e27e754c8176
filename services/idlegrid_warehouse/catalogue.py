"""Who has which file, and what each is kept for. A file is stored once, however many users have it."""

import asyncio
import hashlib
from datetime import UTC, datetime

from idlegrid_model.messages import Message
from idlegrid_model.storage import FindMissing, Pin
from idlegrid_runtime.store import Store
from idlegrid_warehouse.folder import Folder


class Catalogue:
    def __init__(self, store: Store, folder: Folder) -> None:
        self._references = store.collection("references")
        self._pins = store.collection("pins")
        self._folder = folder

    async def create_indexes(self) -> None:
        await self._pins.index("holder")

    async def handle(self, message: Message) -> list[str]:
        match message:
            case FindMissing():
                return await self.missing(message.owner, message.hashes)
            case Pin():
                return await self._pin(message)
        raise TypeError(f"a warehouse has no use for {type(message).__name__}")

    async def add(self, owner: str, sha256: str, size: int) -> None:
        reference = {"_id": f"{sha256}/{owner}", "sha256": sha256, "owner": owner, "size": size}
        await self._references.insert_missing([{**reference, "added": datetime.now(UTC)}])

    async def missing(self, owner: str, hashes: list[str]) -> list[str]:
        """Another user's copy does not count, so that nobody can learn of a file, or get it, by its hash alone."""
        ids = [f"{sha256}/{owner}" for sha256 in hashes]
        owned = [each["sha256"] for each in await self._references.find({"_id": {"$in": ids}}, fields=["sha256"])]
        present = set(owned) - await asyncio.to_thread(self._folder.absent, owned)
        return [sha256 for sha256 in hashes if sha256 not in present]

    async def _pin(self, pin: Pin) -> list[str]:
        missing = await self.missing(pin.owner, pin.hashes)
        if present := sorted(set(pin.hashes).difference(missing)):
            id = hashlib.sha256(ascii((pin.holder, pin.owner, present)).encode()).hexdigest()
            await self._pins.insert_missing([{"_id": id, "holder": pin.holder, "owner": pin.owner, "hashes": present}])
        return missing
