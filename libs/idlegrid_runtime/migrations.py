"""Keeps a database's or a folder's format: stamps a new one, refuses a newer one, and migrates an older one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

import structlog
from msgspec import Struct

from idlegrid_model.formats import Format, StoreStatus

log = structlog.get_logger()


class Stamp(Struct, frozen=True):
    format: int
    readable_by: int
    """A release that knows this format can still use the store."""


class Stamped(Protocol):
    async def read_stamp(self) -> Stamp | None: ...

    async def write_stamp(self, stamp: Stamp) -> None:
        """Keeps a stamp of a later format, should another process have written one."""


class Migration(NamedTuple):
    """From one format to the next. It may be interrupted and run again, and replicas may run it at once."""

    summary: str
    apply: Callable[[], Awaitable[None]]
    undoable: bool
    """The previous release can still use the store afterwards, so going back to it undoes this."""


class FormatKeeper:
    """A store's first format is 1, and each migration makes the next.

    A release must work with the format that a waiting migration starts from; `format` says which one there is.
    """

    def __init__(self, name: str, store: Stamped, migrations: Sequence[Migration] = ()) -> None:
        self.name = name
        self.format = 0
        self.opened = asyncio.Event()
        self._store = store
        self._migrations = migrations
        self._known = Format(name, current=1 + len(migrations), oldest=1)
        self._turn = asyncio.Lock()

    def status(self) -> StoreStatus:
        pending = [migration.summary for migration in self._migrations[self.format - 1 :]]
        return StoreStatus(name=self.name, format=self.format, pending=pending)

    async def check(self, stamp: Stamp | None = None) -> None:
        """Refuses a newer format, and changes nothing. By default the stamp is the store's own."""
        if (stamp := stamp or await self._store.read_stamp()) is not None:
            self._known.check(stamp.readable_by)

    async def open(self, *, allowed: bool = False) -> None:
        """Migrates up to the first step that cannot be undone, or all the way if that is `allowed`."""
        async with self._turn:
            stamp = await self._store.read_stamp() or await self._stamp_new()
            self._known.check(stamp.readable_by)
            for migration in self._migrations[stamp.format - 1 :]:
                if not (migration.undoable or allowed):
                    break
                log.info("migrating", store=self.name, to=stamp.format + 1, summary=migration.summary)
                await migration.apply()
                stamp = Stamp(stamp.format + 1, stamp.readable_by if migration.undoable else stamp.format + 1)
                await self._store.write_stamp(stamp)
            self.format = stamp.format
            self.opened.set()

    async def _stamp_new(self) -> Stamp:
        one_way = [to for to, migration in enumerate(self._migrations, start=2) if not migration.undoable]
        stamp = Stamp(self._known.current, max(one_way, default=1))
        await self._store.write_stamp(stamp)
        return stamp
