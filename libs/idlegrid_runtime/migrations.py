"""Keeps a database's or a folder's format: stamps a new one, migrates an older one, and refuses what it cannot use."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

import structlog
from msgspec import Struct

from idlegrid_model import VERSION
from idlegrid_model.errors import FormatError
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
    """Each migration makes the next format after the `first`. Nothing leads to that from an earlier one.

    A release must work with the format that a waiting migration starts from; `format` says which one there is.
    """

    def __init__(self, name: str, store: Stamped, migrations: Sequence[Migration] = (), *, first: int = 1) -> None:
        self.name = name
        self.format = 0
        self.opened = asyncio.Event()
        self._store = store
        self._migrations = migrations
        self._known = Format(name, current=first + len(migrations), oldest=first)
        self._turn = asyncio.Lock()

    def status(self) -> StoreStatus:
        pending = [migration.summary for migration in self._migrations_from(self.format)]
        return StoreStatus(name=self.name, format=self.format, pending=pending)

    async def check(self, stamp: Stamp | None = None) -> None:
        """Refuses a format that it cannot use, and changes nothing. By default the stamp is the store's own."""
        if (stamp := stamp or await self._store.read_stamp()) is not None:
            self._check(stamp)

    async def open(self, *, allowed: bool = False) -> None:
        """Migrates up to the first step that cannot be undone, or all the way if that is `allowed`."""
        async with self._turn:
            stamp = await self._store.read_stamp() or await self._stamp_new()
            self._check(stamp)
            for migration in self._migrations_from(stamp.format):
                if not (migration.undoable or allowed):
                    break
                log.info("migrating", store=self.name, to=stamp.format + 1, summary=migration.summary)
                await migration.apply()
                stamp = Stamp(stamp.format + 1, stamp.readable_by if migration.undoable else stamp.format + 1)
                await self._store.write_stamp(stamp)
            self.format = stamp.format
            self.opened.set()

    def _check(self, stamp: Stamp) -> None:
        first = self._known.oldest
        if stamp.format < first:
            raise FormatError(
                f"{self.name} has format {stamp.format}, which idlegrid {VERSION} cannot migrate, and is left as it is;"
                " fetch your results with the idlegrid that made it, and begin a new grid"
            )
        self._known.check(max(stamp.readable_by, first))

    def _migrations_from(self, format: int) -> Sequence[Migration]:
        return self._migrations[max(format - self._known.oldest, 0) :]

    async def _stamp_new(self) -> Stamp:
        first = self._known.oldest
        one_way = [to for to, migration in enumerate(self._migrations, start=first + 1) if not migration.undoable]
        stamp = Stamp(self._known.current, max(one_way, default=first))
        await self._store.write_stamp(stamp)
        return stamp
