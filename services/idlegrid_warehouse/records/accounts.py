"""How many bytes each user has here. A file is charged once to each user who has it pinned, or has lately uploaded it.

The books are kept beside the requests, a batch at a time, from the pins that are marked as unbilled. A batch is noted
before it is carried out, and each step of it can be repeated, so the totals stay exact whenever a process is killed.
"""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import islice

from idlegrid_model.errors import InvalidError, TooLargeError, UnavailableError
from idlegrid_model.files import UPLOAD_LENGTH
from idlegrid_model.grants import Grant
from idlegrid_model.quotas import too_many_bytes
from idlegrid_model.units import format_size
from idlegrid_runtime.store import Document, Store
from idlegrid_warehouse.options import Options
from idlegrid_warehouse.records.catalogue import Catalogue
from idlegrid_warehouse.records.pins import Pins
from idlegrid_warehouse.storage.locks import Locks
from idlegrid_warehouse.storage.uploads import Uploads
from idlegrid_warehouse.threads import in_thread

_BATCH = 1000
_OPEN_BATCH = "accounts"
# A user cannot delete an unfinished upload, so one that has stood still for this long gives way to their next.
_IDLE_MINUTES = 10

Pair = tuple[str, str]
"""A user and a hash."""


class Accounts:
    def __init__(
        self, store: Store, options: Options, catalogue: Catalogue, pins: Pins, locks: Locks, incoming: Uploads
    ) -> None:
        self._charges = store.collection("charges")
        self._totals = store.collection("accounts")
        self._options = options
        self._catalogue = catalogue
        self._pins = pins
        self._locks = locks
        self._incoming = incoming
        self._uploads: dict[Pair, int] = {}
        """With their sizes. Should the process die, they are charged when they are pinned."""

        self._unbilled: Counter[str] = Counter()
        """The bytes of those."""

        self._under_way: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
        """Of each user with a quota, the hashes and whole sizes of the uploads that are being received."""

        self._admitting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def create_indexes(self) -> None:
        await self._charges.index("due", sparse=True)

    def note_upload(self, user: str, sha256: str, size: int) -> None:
        if user and (user, sha256) not in self._uploads:
            self._uploads[user, sha256] = size
            self._unbilled[user] += size

    async def stored(self, user: str) -> int:
        """With unfinished uploads. As of now, unless the books are far behind."""
        await self._catch_up()
        return await self._total(user) + sum((await in_thread(self._incoming.unfinished, user)).values())

    @asynccontextmanager
    async def room_for(self, grant: Grant, sha256: str, size: int | None) -> AsyncIterator[None]:
        """Refuses an upload that would pass its quota, and otherwise keeps the room from other uploads."""
        user, most = grant.owner, grant.max_stored
        if grant.size is not None and (size is None or size > grant.size):
            raise TooLargeError(f"this URL is for an upload that gives its size, of {grant.size:,} bytes at most")
        if most is None:
            yield
            return
        if size is None:
            raise InvalidError(f"under a quota, an upload must give its size in Content-Length or {UPLOAD_LENGTH}")
        async with self._admitting[user]:
            if sum(await self._taken(grant, sha256)) + size > most:
                await self._catch_up()
                await in_thread(self._incoming.remove_idle, user, _IDLE_MINUTES * 60)
                whole, unfinished = await self._taken(grant, sha256)
                if whole + unfinished + size > most:
                    raise TooLargeError(too_many_bytes(user, whole + unfinished, size, most) + _hint(unfinished))
            self._under_way[user].append((sha256, size))
        try:
            yield
        finally:
            self._under_way[user].remove((sha256, size))

    async def _taken(self, grant: Grant, resumed: str) -> tuple[int, int]:
        """By whole files, and by unfinished ones other than the part that is now to be resumed or replaced."""
        user = grant.owner
        elsewhere = sum(each for name, each in grant.stored.items() if name != self._options.name)
        whole = elsewhere + await self._total(user) + self._unbilled[user]
        # Before the folder is read, so that an upload which ends meanwhile is not missed.
        reserved: Counter[str] = Counter()
        for sha256, size in self._under_way[user]:
            reserved[sha256] += size
        written = Counter(await in_thread(self._incoming.unfinished, user))
        if resumed not in reserved:
            del written[resumed]
        return whole, (reserved | written).total()

    async def _catch_up(self) -> None:
        with suppress(UnavailableError):
            await self._settle_some()

    async def settle(self) -> None:
        while await self._settle_some():
            pass

    async def _settle_some(self) -> bool:
        """Returns whether there may be more."""
        async with self._locks.accounting():
            if interrupted := await self._catalogue.note(_OPEN_BATCH):
                await self._carry_out(interrupted)
            uploads = list(islice(self._uploads, _BATCH))
            pins = await self._pins.unbilled(_BATCH)
            due = await self._charges.find({"due": {"$lte": time.time()}}, limit=_BATCH)
            if batch := await self._draw_up(uploads, pins, due):
                await self._catalogue.write_note(_OPEN_BATCH, batch)
                await self._carry_out(batch)
            for pair in uploads:
                self._unbilled[pair[0]] -= self._uploads.pop(pair)
            await self._pins.mark_billed(pins)
        return max(len(uploads), len(pins), len(due)) == _BATCH

    async def _draw_up(self, uploads: list[Pair], pins: list[Document], due: list[Document]) -> Document | None:
        pinned = {(pin["payer"], pin["sha256"]) for pin in pins if "released" not in pin}
        released = {(pin["payer"], pin["sha256"]) for pin in pins if "released" in pin}
        pairs = {*uploads, *pinned, *released, *((each["user"], each["sha256"]) for each in due)}
        if not pairs:
            return None
        pinned |= await self._pinned_among(pairs - pinned)
        before = {each["_id"]: each for each in await self._charges.find({"_id": {"$in": list(map(_id, pairs))}})}
        waiting = set(uploads) - released - pinned
        entries = await self._catalogue.entries({sha256 for _, sha256 in pinned | waiting})
        until = {"due": time.time() + self._options.collect_uploads_after}
        after: dict[str, Document] = {
            _id(pair): {"_id": _id(pair), "user": pair[0], "sha256": pair[1], "size": entries[pair[1]].size}
            | (until if pair in waiting else {})
            for pair in pinned | waiting
            if pair[1] in entries
        }
        changes: Counter[str] = Counter()
        for charges, sign in ((after, 1), (before, -1)):
            for each in charges.values():
                changes[each["user"]] += sign * each["size"]
        put = [each for id, each in after.items() if each != before.get(id)]
        batch = {"id": secrets.token_hex(8), "put": put, "delete": list(before.keys() - after.keys())}
        return batch | {"changes": [each for each in changes.items() if each[1]]} if after != before else None

    async def _carry_out(self, batch: Document) -> None:
        await self._charges.put(batch["put"])
        if batch["delete"]:
            await self._charges.delete({"_id": {"$in": batch["delete"]}})
        await self._totals.insert_missing([{"_id": user, "bytes": 0} for user, _ in batch["changes"]])
        for user, change in batch["changes"]:
            once = {"_id": user, "batch": {"$ne": batch["id"]}}
            await self._totals.update(once, {"$inc": {"bytes": change}, "$set": {"batch": batch["id"]}})
        await self._catalogue.write_note(_OPEN_BATCH, None)

    async def _pinned_among(self, pairs: Iterable[Pair]) -> set[Pair]:
        by_user = defaultdict(list)
        for user, sha256 in pairs:
            by_user[user].append(sha256)
        return {(user, each) for user, hashes in by_user.items() for each in await self._pins.paid_by(user, hashes)}

    async def _total(self, user: str) -> int:
        found = await self._totals.find({"_id": user})
        return int(found[0]["bytes"]) if found else 0


def _hint(unfinished: int) -> str:
    cause = f". Unfinished uploads take {format_size(unfinished)}, and give way once idle for {_IDLE_MINUTES} minutes"
    return cause if unfinished else ""


def _id(pair: Pair) -> str:
    return "/".join(pair)
