"""Inputs by hash: fetched once however many jobs want them, and dropped least recently used first."""

import asyncio
import math
import os
import re
import shutil
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from idlegrid_model.affinity import LARGE_FILE_BYTES
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.limits import MIB
from idlegrid_model.states import Reason
from idlegrid_worker.decisions.stock import Stock
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.inputs import contents
from idlegrid_worker.inputs.contents import Content, Member
from idlegrid_worker.inputs.forms import Form, Want, copy_or_unpack, inspect
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.runner.files.scratch import is_intact
from idlegrid_worker.tasks import in_background, in_thread, spawn

log = structlog.get_logger()

_REHASH_AFTER = 3600.0
_DISK_RESERVE = 256 * MIB
_ENTRY_NAME = re.compile(r"([0-9a-f]{64}\.[a-z0-9]+)\.(\d+)-(\d+)\.[0-9a-f]+")

# An environment's path is written into its files and must be short, so it is made in place, and labelled when whole.
_IN_PLACE = "env-"
_LABEL = "name"
_SET_UP_EXPANSION = 4
_SET_UPS_AT_ONCE = 2

Download = Callable[[str, File, str], Awaitable[None]]


@dataclass(slots=True, eq=False)
class Entry:
    key: str
    file_size: int
    """Of the file that it is made from."""

    path: str = ""
    """Never reused, so that a spoiled entry can be replaced while jobs still hold it."""

    size: int = 0
    users: int = 0
    content: Content | None = None
    """Known only while the entry is in use, and has been checked or made."""

    error: JobError | None = None
    task: asyncio.Task[None] | None = None
    spoiled: bool = False
    hashed_at: float = -math.inf
    settled_at: int | None = None

    @property
    def sha256(self) -> str:
        return self.key.partition(".")[0]


class Cache:
    def __init__(self, folder: str, limit: int, download: Download, stock: Stock, on_loss: Callable[[], None]) -> None:
        """`on_loss` is called when a large file leaves the stock, or goes out of use."""
        self.stored_bytes = 0
        """Without the entries that are still being made."""

        self.pinned_bytes = 0
        """Of the large files that jobs have, or wait for."""

        self._folder = folder
        self._limit = self._own_limit = limit
        self._stock = stock
        self._on_loss = on_loss
        self._download = download
        self._entries: dict[str, Entry] = {}
        self._idle: OrderedDict[Entry, None] = OrderedDict()
        self._size = 0
        self._set_ups = asyncio.Semaphore(_SET_UPS_AT_ONCE)

    def load(self) -> None:
        """Takes up what an earlier run left. Each entry is read through before its first use."""
        with os.scandir(self._folder) as scan:
            found = sorted(scan, key=lambda item: item.stat(follow_symlinks=False).st_atime_ns)
        for item in found:
            path = f"{self._folder}/{item.name}"
            match = _ENTRY_NAME.fullmatch(_label_of(path) if item.name.startswith(_IN_PLACE) else item.name)
            if match is None or match[1] in self._entries:
                in_background(remove_quietly, path)
            else:
                entry = self._enter(match[1], int(match[3]))
                self._resize(entry, int(match[2]))
                self._store(entry, path)
                self._idle[entry] = None
        self._evict()

    def confine(self, allowance: int) -> bool:
        """Shrinks at once to this size, or may grow to it again. False if what is in use takes more."""
        self._limit = min(self._own_limit, allowance)
        if self._size > self._limit:
            self._evict()
        return self._size <= max(0, allowance)

    def pin(self, want: Want) -> Entry:
        """The entry stays until it is unpinned, even if that takes the cache over its limit."""
        key = want.key
        entry = self._entries.get(key) or self._enter(key, want.file.size)
        self._stock.use(want.file.sha256, entry.file_size)
        if not entry.users and entry.file_size >= LARGE_FILE_BYTES:
            self.pinned_bytes += entry.file_size
        entry.users += 1
        self._idle.pop(entry, None)
        return entry

    def unpin(self, entry: Entry) -> None:
        entry.users -= 1
        if entry.users:
            return
        if entry.file_size >= LARGE_FILE_BYTES:
            self.pinned_bytes -= entry.file_size
            self._on_loss()
        if entry.task is not None:
            entry.task.cancel()
            entry.task = None
        if entry.spoiled or not entry.path:
            self.spoil(entry)
            in_background(remove_quietly, *self._forget(entry))
            return
        if entry.content is not None:
            entry.content, entry.settled_at = None, contents.note_use(entry.path)
        self._idle[entry] = None
        self._evict()

    def spoil(self, entry: Entry) -> None:
        """Whoever wants it next gets a new one."""
        if not entry.spoiled:
            entry.spoiled = True
            del self._entries[entry.key]
            if self._stock.remove(entry.sha256, entry.file_size):
                self._on_loss()

    async def ready(self, entry: Entry, want: Want, owner: str) -> None:
        """Waits until a pinned entry has its content. Raises JobError."""
        if entry.users and entry.content is None and entry.error is None:
            entry.task = entry.task or spawn(self._provide(entry, want, owner))
            await asyncio.shield(entry.task)
        if entry.error is not None:
            raise JobError(entry.error.reason, str(entry.error))

    async def _provide(self, entry: Entry, want: Want, owner: str) -> None:
        try:
            entry.content = (entry.path and await self._check(entry, want)) or await self._make(entry, want, owner)
        except JobError as error:
            entry.error = error
        except InvalidError as error:
            entry.error = JobError(Reason.INPUT_INVALID, str(error))
        except OSError as error:
            entry.error = machine_fault(error)
        entry.task = None
        if entry.error is not None:
            self.spoil(entry)

    async def _check(self, entry: Entry, want: Want) -> Content | None:
        thorough = time.monotonic() - entry.hashed_at > _REHASH_AFTER
        content = await in_thread(inspect, entry.path, want, thorough, entry.settled_at)
        if content is None:
            log.warning("a cached file has changed; fetching it again", file=want.file.path)
            await in_thread(remove_quietly, *self._forget(entry))
        elif thorough:
            entry.hashed_at = time.monotonic()
        return content

    async def _make(self, entry: Entry, want: Want, owner: str) -> Content:
        serial = os.urandom(6).hex()
        in_place = want.form is Form.ENVIRONMENT
        path = draft = f"{self._folder}/{_IN_PLACE if in_place else 'new-'}{serial}"
        try:
            content = await self._draft(entry, want, owner, draft)
            self._resize(entry, contents.disk_size(content))
            name = f"{entry.key}.{entry.size}-{entry.file_size}.{serial}"
            if in_place:
                _label(path, name)
            else:
                os.rename(draft, path := f"{self._folder}/{name}")
        except BaseException:
            in_background(remove_quietly, draft)
            raise
        self._store(entry, path)
        entry.hashed_at = time.monotonic()
        self._evict()
        return content

    async def _draft(self, entry: Entry, want: Want, owner: str, draft: str) -> Content:
        if want.form is Form.PLAIN:
            await self._make_room(entry, want.file.size)
            await self._download(owner, want.file, draft)
            return await in_thread(contents.seal_file, draft, want.file.sha256, False)
        plain = Want(want.file, Form.PLAIN)
        while True:
            source = self.pin(plain)
            try:
                await self.ready(source, plain, owner)
                expansion = _SET_UP_EXPANSION if want.needs_set_up else 1
                await self._make_room(entry, expansion * want.file.size)
                if isinstance(source.content, Member) and is_intact(source.content.at(source.path)):
                    return await self._derive(source.path, draft, want)
                self.spoil(source)
            finally:
                self.unpin(source)

    async def _derive(self, source: str, draft: str, want: Want) -> Content:
        if not want.needs_set_up:
            return await in_thread(copy_or_unpack, source, draft, want)
        from idlegrid_worker.inputs.set_up import set_up

        async with self._set_ups:
            return await set_up(source, draft, want)

    async def _make_room(self, entry: Entry, size: int) -> None:
        self._resize(entry, size)
        short_on_disk = size + _DISK_RESERVE - shutil.disk_usage(self._folder).free
        if paths := self._choose_victims(min(self._limit, self._size - short_on_disk)):
            await in_thread(remove_quietly, *paths)

    def _evict(self) -> None:
        if paths := self._choose_victims(self._limit):
            in_background(remove_quietly, *paths)

    def _choose_victims(self, limit: int) -> list[str]:
        paths: list[str] = []
        while self._size > limit and self._idle:
            entry, _ = self._idle.popitem(last=False)
            self.spoil(entry)
            paths += self._forget(entry)
        return paths

    def _enter(self, key: str, file_size: int) -> Entry:
        entry = self._entries[key] = Entry(key, file_size)
        self._stock.add(entry.sha256, file_size)
        return entry

    def _store(self, entry: Entry, path: str) -> None:
        entry.path = path
        self.stored_bytes += entry.size

    def _forget(self, entry: Entry) -> list[str]:
        """Returns what to remove from the disk."""
        self.stored_bytes -= entry.size if entry.path else 0
        self._resize(entry, 0)
        path, entry.path = entry.path, ""
        return [path] if path else []

    def _resize(self, entry: Entry, size: int) -> None:
        self._size += size - entry.size
        entry.size = size


def _label(path: str, name: str) -> None:
    with open(f"{path}/{_LABEL}", "wb") as label:
        label.write(name.encode())


def _label_of(path: str) -> str:
    try:
        with open(f"{path}/{_LABEL}", "rb") as label:
            return label.read().decode(errors="replace")
    except OSError:
        return ""
