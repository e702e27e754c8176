"""Finds out whether stored files still have their hashes."""

import asyncio
import errno
import hashlib
import time
from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import structlog

from idlegrid_model.errors import UnavailableError
from idlegrid_warehouse import metrics
from idlegrid_warehouse.records.catalogue import Catalogue
from idlegrid_warehouse.storage.base import Seen, Storage
from idlegrid_warehouse.tasks import SharedTasks
from idlegrid_warehouse.threads import from_thread, in_thread

log = structlog.get_logger()

_BELIEVED_FOR = 3600.0
_REMEMBERED = 20_000
_AT_ONCE = 8
_UNREADABLE = (errno.EIO, errno.EBADMSG, errno.ENOENT, errno.EACCES, errno.EISDIR)


class _Verdict(NamedTuple):
    seen: Seen
    good: bool
    at: float


class Inspector:
    def __init__(self, storage: Storage, catalogue: Catalogue) -> None:
        self._storage = storage
        self._catalogue = catalogue
        self._tasks = SharedTasks(_AT_ONCE)
        self._verdicts: OrderedDict[str, _Verdict] = OrderedDict()

    def remember(self, sha256: str, seen: Seen, *, good: bool) -> None:
        self._verdicts[sha256] = _Verdict(seen, good, time.monotonic())
        self._verdicts.move_to_end(sha256)
        if len(self._verdicts) > _REMEMBERED:
            self._verdicts.popitem(last=False)

    def verdict(self, sha256: str, seen: Seen) -> bool | None:
        """Whether it was good when it was hashed lately; None if it was not, or has been written to since."""
        found = self._verdicts.get(sha256)
        return found.good if found and found.seen == seen and time.monotonic() - found.at < _BELIEVED_FOR else None

    async def attend(self, files: Mapping[str, Seen]) -> set[str]:
        """Has them checked, and waits a little. Returns those whose checks go on."""
        pending, failures = await self._tasks.attend(
            {sha256: partial(self.check, sha256, seen) for sha256, seen in files.items()}
        )
        if failures:
            raise failures[0]
        return pending

    async def check(self, sha256: str, seen: Seen, rate: float | None = None) -> None:
        """Hashes the file, at so many bytes a second, and records the outcome."""
        good = await self._hash(sha256, rate) == sha256
        if not good and await in_thread(self._storage.look, [sha256]) != {sha256: seen}:
            return  # It was replaced or collected meanwhile.
        self.remember(sha256, seen, good=good)
        entry = (await self._catalogue.entries([sha256])).get(sha256)
        if entry is None or (entry.stamp, entry.rotten) != (seen.stamp, not good):
            await self._catalogue.note_check(sha256, seen, rotten=not good)
            if not good:
                log.error("a file is damaged", sha256=sha256)
                metrics.ROTTEN.inc()

    async def _hash(self, sha256: str, rate: float | None) -> str | None:
        digest = hashlib.sha256()
        try:
            async for block in from_thread(self._storage.read(sha256)):
                await in_thread(digest.update, block)
                if rate:
                    await asyncio.sleep(len(block) / rate)
        except UnavailableError as error:
            # A file that cannot be read is damaged too. A bucket that is out of reach says nothing about it.
            if getattr(error.__cause__, "errno", None) in _UNREADABLE:
                return None
            raise
        return digest.hexdigest()
