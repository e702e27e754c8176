"""Backing up the coordinators' database while they work, and restoring it.

The documents are copied as they come, and the logs after them. Meanwhile a *hold* keeps the logs from being cut. So the
copy has every entry from the marks on, and loading it folds each partition into the state at its last copied entry.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model.errors import ConflictError, InvalidError, UnavailableError
from idlegrid_runtime import dumps
from idlegrid_runtime.migrations import Stamp
from idlegrid_runtime.settings import Settings

_HOLD_FOR = timedelta(minutes=10)
_RENEW_SECONDS = 30


async def back_up(settings: Settings, folder: Path) -> None:
    tables = Tables.from_settings(settings)
    try:
        await back_up_tables(tables, folder)
    except OSError as error:
        raise InvalidError(f"cannot write a backup in {folder}: {error}") from None


async def back_up_tables(tables: Tables, folder: Path) -> None:
    if await tables.store.read_stamp() is None:
        raise InvalidError("no coordinator has ever used this database; check IDLEGRID_MONGO_URL and IDLEGRID_DATABASE")
    await tables.keeper.check()
    folder.mkdir(parents=True, exist_ok=True)
    async with _holding_the_logs(tables):
        for table in (tables.format, *tables.data):
            await dumps.dump(table, folder)


async def restore(settings: Settings, folder: Path) -> None:
    await restore_tables(Tables.from_settings(settings), folder)


async def restore_tables(tables: Tables, folder: Path) -> None:
    for table in tables.data:
        if await table.find({}, limit=1, fields=["_id"]):
            raise ConflictError("a coordinator has used this database; restore into a new one, before any starts")
    for stamp in dumps.read(tables.format, folder):
        await tables.keeper.check(msgspec.convert(stamp, Stamp))
    await tables.format.delete({})
    try:
        # The stamp goes last: no coordinator starts on data without one, should this be cut short.
        for table in (*tables.data, tables.format):
            await dumps.load(table, folder)
    except InvalidError:
        for table in tables.data:
            await table.delete({})
        raise


@asynccontextmanager
async def _holding_the_logs(tables: Tables) -> AsyncIterator[None]:
    """The hold lapses by itself, should this process die."""
    hold = {"_id": secrets.token_hex(8)}
    until = datetime.now(UTC) + _HOLD_FOR

    async def renew() -> None:
        nonlocal until
        later = datetime.now(UTC) + _HOLD_FOR
        await tables.holds.replace({**hold, "until": later})
        if datetime.now(UTC) > until:
            raise UnavailableError("the backup stood still for so long that it may have gaps; make another")
        until = later

    async def keep_renewing() -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            await renew()

    await tables.holds.insert({**hold, "until": until})
    renewing = asyncio.create_task(keep_renewing())
    try:
        yield
        await renew()
    finally:
        renewing.cancel()
        await asyncio.gather(renewing, return_exceptions=True)
        await tables.holds.delete(hold)
