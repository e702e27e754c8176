"""The files that one warehouse has: what its catalogue and its storage say together."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from idlegrid_model.errors import InvalidError, StorageFullError, UnavailableError
from idlegrid_model.grants import parse_grant
from idlegrid_runtime.migrations import FormatKeeper
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.signing import GRID_OWNER
from idlegrid_runtime.store import Store
from idlegrid_warehouse.inspector import Inspector
from idlegrid_warehouse.options import Options
from idlegrid_warehouse.records.accounts import Accounts
from idlegrid_warehouse.records.catalogue import Catalogue, Entry
from idlegrid_warehouse.records.pins import Pins
from idlegrid_warehouse.storage.base import Seen, Storage
from idlegrid_warehouse.storage.disk import Disk
from idlegrid_warehouse.storage.folder import Folder
from idlegrid_warehouse.storage.locks import Locks
from idlegrid_warehouse.storage.uploads import Upload
from idlegrid_warehouse.threads import DISK_FULL, in_thread

_FULL_FOR = 30.0


class Stock:
    def __init__(self, settings: Settings) -> None:
        self.options = Options.from_settings(settings)
        self.folder = _open_folder(settings)
        self.storage = _open_storage(settings, self.options.name, self.folder)
        self.store = Store.from_settings(settings, f"warehouse_{self.options.name}")
        # In format 1, a pin had no payer, and a module's holder named no owner.
        self.catalogue_format = FormatKeeper(f"the catalogue of warehouse {self.options.name}", self.store, first=2)
        self.folder_format = FormatKeeper(f"the folder of warehouse {self.options.name}", self.folder)
        self.catalogue = Catalogue(self.store)
        self.pins = Pins(self.store)
        self.locks = Locks(self.folder)
        self.accounts = Accounts(self.store, self.options, self.catalogue, self.pins, self.locks, self.folder.uploads)
        self.inspector = Inspector(self.storage, self.catalogue)
        self.needs_repair = asyncio.Event()
        self._full_until = 0.0

    async def create_indexes(self) -> None:
        await self.catalogue.create_indexes()
        await self.pins.create_indexes()
        await self.accounts.create_indexes()

    @property
    def is_full(self) -> bool:
        return time.monotonic() < self._full_until

    @contextmanager
    def noting_a_full_disk(self) -> Iterator[None]:
        try:
            yield
        except StorageFullError:
            self._full_until = time.monotonic() + _FULL_FOR
            raise

    @asynccontextmanager
    async def receiving(self, owner: str, sha256: str, offset: int, length: int | None) -> AsyncIterator[Upload]:
        with self.noting_a_full_disk():
            upload = await in_thread(self._begin_upload, owner, sha256, offset, length)
            try:
                yield upload
            except StorageFullError:
                upload.abandon()
                raise
            finally:
                upload.close()

    async def add(self, upload: Upload, owners: list[str]) -> None:
        sha256 = upload.sha256
        await in_thread(self._prepare, upload)
        async with self.locks.keeping():
            await self._refuse_while_a_removal_may_land(sha256)
            seen = await in_thread(self.storage.commit, upload.path, sha256)
            self.inspector.remember(sha256, seen, good=True)
            await self.catalogue.add(sha256, seen, owners, time.time() + self.options.collect_uploads_after)
        for owner in owners:
            self.accounts.note_upload(owner, sha256, seen.size)
        self._full_until = 0.0

    @asynccontextmanager
    async def holding(
        self, hashes: Collection[str], owner: str = GRID_OWNER
    ) -> AsyncIterator[tuple[dict[str, Entry], set[str]]]:
        """The owner's good copies, none of which is collected meanwhile, and the files that are still being checked.

        Another user's copy does not count, so that nobody can learn of a file, or get it, by its hash alone.
        """
        async with self.locks.keeping():
            good, changed = await self._examine(hashes, owner)
            if not changed:
                yield good, set()
                return
        await self.inspector.attend(changed)
        async with self.locks.keeping():
            good, changed = await self._examine(hashes, owner)
            yield good, set(changed)

    async def missing(self, owner: str, hashes: list[str]) -> list[str]:
        """The others stay for as long as if they had just been uploaded."""
        async with self.holding(hashes, owner) as (good, pending):
            await self.catalogue.change([*good, *pending], promised=time.time() + self.options.collect_uploads_after)
        return [sha256 for sha256 in hashes if sha256 not in good and sha256 not in pending]

    async def readable(self, owner: str, sha256: str) -> Seen | None:
        """The grid's own readers, such as workers, need no catalogue. A long check goes on beside the reading."""
        if not await self._may_read(owner, sha256):
            return None
        seen = (await in_thread(self.storage.look, [sha256])).get(sha256)
        with suppress(UnavailableError):
            if seen and self.inspector.verdict(sha256, seen) is None:
                await self.inspector.attend({sha256: seen})
        if seen and self.inspector.verdict(sha256, seen) is not False:
            return seen
        if self.store.is_reachable:
            await self.ask_for_repair([sha256])
        return None

    async def is_damaged(self, owner: str, sha256: str) -> bool:
        """Only those who could read it are told."""
        if not await self._may_read(owner, sha256):
            return False
        seen = (await in_thread(self.storage.look, [sha256])).get(sha256)
        return seen is not None and self.inspector.verdict(sha256, seen) is False

    async def ask_for_repair(self, hashes: list[str]) -> None:
        if await self.catalogue.mark_for_a_look(hashes):
            self.needs_repair.set()

    async def _may_read(self, owner: str, sha256: str) -> bool:
        if owner == GRID_OWNER:
            return True
        if (grant := parse_grant(owner)).results_of:
            return await self.pins.is_result(sha256, grant.results_of)
        return bool(await self.catalogue.find({"_id": sha256, "owners": grant.owner}))

    async def _examine(self, hashes: Collection[str], owner: str) -> tuple[dict[str, Entry], dict[str, Seen]]:
        """The good copies, and those that have been written to since they were last hashed."""
        whose = {} if owner == GRID_OWNER else {"owners": owner}
        owned = await self.catalogue.find({"_id": {"$in": list(hashes)}, "doomed": None, **whose})
        found = await in_thread(self._look, owned) if owned else {}
        good, changed, bad = {}, {}, []
        for entry in owned:
            seen = found.get(entry.sha256)
            if seen and seen.stamp != entry.stamp:
                changed[entry.sha256] = seen
            elif seen and not entry.rotten:
                good[entry.sha256] = entry
            elif entry.need is None:
                bad.append(entry.sha256)
        await self.ask_for_repair(bad)
        return good, changed

    def _look(self, entries: list[Entry]) -> dict[str, Seen]:
        """If there are too many to look at, and a sample is as the catalogue says, the catalogue is believed."""
        limit = self.storage.looks_at_once
        if limit and len(entries) > limit and all(entry.stamp for entry in entries):
            believed = {entry.sha256: Seen(entry.size, entry.stamp) for entry in entries}
            sample = random.sample(list(believed), limit)
            if self.storage.look(sample) == {sha256: believed[sha256] for sha256 in sample}:
                return believed
        return self.storage.look([entry.sha256 for entry in entries])

    def _begin_upload(self, owner: str, sha256: str, offset: int, length: int | None) -> Upload:
        if length and length - self.folder.uploads.received(owner, sha256) > self.folder.free_bytes():
            raise StorageFullError(DISK_FULL)
        return self.folder.uploads.begin(owner, sha256, offset)

    def _prepare(self, upload: Upload) -> None:
        upload.finish()
        self.storage.prepare(upload.path, upload.sha256)

    async def _refuse_while_a_removal_may_land(self, sha256: str) -> None:
        """The collector was interrupted, and its request may still be on the way to the bucket."""
        since = time.time() - self.storage.settles_in
        if self.storage.settles_in and await self.catalogue.find({"_id": sha256, "doomed": {"$gt": since}}):
            raise UnavailableError("the warehouse is removing an old copy of this file; try again shortly")


def _open_folder(settings: Settings) -> Folder:
    try:
        return Folder(Path(settings.require("WAREHOUSE_DIR")).absolute())
    except OSError as error:
        raise InvalidError(f"IDLEGRID_WAREHOUSE_DIR cannot be used: {error}") from None


def _open_storage(settings: Settings, name: str, folder: Folder) -> Storage:
    if not (settings.get("S3_URL") or settings.get("S3_BUCKET")):
        return Disk(folder)
    # Only here, because the library takes a while to import, and some memory.
    from idlegrid_warehouse.storage.bucket import Bucket

    return Bucket(settings, name)
