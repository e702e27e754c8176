"""Backing up a warehouse while it works, and restoring it.

*.bson                  the catalogue, and its format
files/AB/HASH, logs/    as in a warehouse's folder
omitted.txt             the hashes of the pinned files that were lost or damaged
backup.json             the format; it is written last, so a backup that was cut short has none
"""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
import structlog

from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.formats import Format
from idlegrid_model.limits import MIB
from idlegrid_model.storage import OMITTED_FROM_BACKUP
from idlegrid_runtime import dumps
from idlegrid_runtime.migrations import Stamp
from idlegrid_runtime.settings import Settings
from idlegrid_runtime.signing import GRID_OWNER
from idlegrid_runtime.store import FORMAT_COLLECTION
from idlegrid_warehouse.stock import Stock
from idlegrid_warehouse.storage.base import HASH, Storage
from idlegrid_warehouse.storage.files import flush
from idlegrid_warehouse.threads import disk_errors
from idlegrid_warehouse.upkeep.stocktaking import Stocktaking

log = structlog.get_logger()

_FORMAT = Format("the warehouse's backup", current=1, oldest=1)
_STAMP = "backup.json"


async def back_up(settings: Settings, target: Path) -> None:
    stock = Stock(settings)
    await stock.catalogue_format.check()
    if await stock.store.read_stamp() is None or not await Stocktaking(stock).agrees():
        raise InvalidError(
            f"{stock.storage.place} and the catalogue of warehouse {stock.options.name} are not those of one "
            "warehouse; check the IDLEGRID_* settings, or let the warehouse run until it has taken stock"
        )
    with _naming("write a backup in", target):
        target.mkdir(parents=True, exist_ok=True)
        if any(target.iterdir()):
            raise ConflictError(f"{target} is not empty; back up into a new folder")
        async with stock.locks.backing_up():
            await dumps.dump(stock.store.collection(FORMAT_COLLECTION), target)
            # A pin is made only of a file in the catalogue, and an entry only of a file in the storage.
            await dumps.dump(stock.pins.pins, target)
            await dumps.dump(stock.catalogue.files, target)
            omitted = await _save_files(stock, target, added_by=time.time())
        (target / OMITTED_FROM_BACKUP).write_text("".join(f"{sha256}\n" for sha256 in omitted))
        _copy_logs(stock.folder.logs.root, target / "logs")
        for path in (*target.glob("files/*"), *target.glob("files"), target / OMITTED_FROM_BACKUP, target):
            flush(path)
        (target / _STAMP).write_bytes(msgspec.json.encode(Stamp(_FORMAT.current, _FORMAT.current)))
        flush(target / _STAMP)
        flush(target)


async def restore(settings: Settings, source: Path) -> None:
    """One that was interrupted may be run again."""
    _check_format(source)
    stock = Stock(settings)
    stamps = stock.store.collection(FORMAT_COLLECTION)
    for stamp in dumps.read(stamps, source):
        await stock.catalogue_format.check(msgspec.convert(stamp, Stamp))
    if await stamps.find({}) or not await stock.catalogue.note("restoring"):
        await stock.catalogue_format.check()
        await _refuse_data(stock)
    await stock.folder_format.open()
    await stamps.delete({})
    await stock.catalogue.write_note("restoring", True)
    await stock.create_indexes()
    await dumps.load(stock.catalogue.files, source)
    await dumps.load(stock.pins.pins, source)
    # The coordinator's backup is older, and may have what was deleted in between. The audit releases the rest again.
    await stock.pins.revive()
    with _naming("restore from", source):
        for path in source.glob("files/*/*"):
            if HASH.fullmatch(path.name):
                await _restore_file(stock, path)
        _copy_logs(source / "logs", stock.folder.logs.root)
    await Stocktaking(stock).begin_generation()
    # Last, since no warehouse starts on data without it.
    await dumps.load(stamps, source)
    await stock.catalogue.write_note("restoring", False)


async def _save_files(stock: Stock, target: Path, added_by: float) -> list[str]:
    """Returns the pinned files that are left out."""
    omitted: list[str] = []
    async for page in stock.catalogue.pages({"added": {"$not": {"$gt": added_by}}, "doomed": None}):
        with disk_errors():
            present = stock.storage.look([entry.sha256 for entry in page])
        for entry in page:
            if entry.sha256 not in present or not _save_file(stock.storage, entry.sha256, target):
                log.warning("a lost or damaged file is left out of the backup", sha256=entry.sha256)
                await stock.ask_for_repair([entry.sha256])
                omitted += await stock.pins.tallies([entry.sha256])
    return omitted


def _save_file(storage: Storage, sha256: str, target: Path) -> bool:
    path, digest = target / "files" / sha256[:2] / sha256, hashlib.sha256()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as copy:
        for block in storage.read(sha256):
            digest.update(block)
            copy.write(block)
    flush(path)
    if digest.hexdigest() != sha256:
        path.unlink()
    return path.exists()


async def _restore_file(stock: Stock, path: Path) -> None:
    sha256 = path.name
    with closing(stock.folder.uploads.begin(GRID_OWNER, sha256, 0)) as upload, path.open("rb") as file:
        for block in iter(partial(file.read, MIB), b""):
            upload.write(block)
        try:
            upload.finish()
        except InvalidError:
            raise InvalidError(f"the backup's file {path} is damaged; remove it to restore the rest") from None
        stock.storage.prepare(upload.path, sha256)
        seen = stock.storage.commit(upload.path, sha256)
    await stock.catalogue.change([sha256], stamp=seen.stamp, rotten=None, need=None)


def _copy_logs(source: Path, target: Path) -> None:
    for path in source.glob("*/*"):
        # Its application may be deleted meanwhile.
        with suppress(FileNotFoundError):
            (target / path.parent.name).mkdir(parents=True, exist_ok=True)
            flush(shutil.copyfile(path, target / path.parent.name / path.name))


def _check_format(source: Path) -> None:
    try:
        stamp = msgspec.json.decode((source / _STAMP).read_bytes(), type=Stamp)
    except (OSError, msgspec.DecodeError):
        raise InvalidError(f"{source} is not a whole backup of a warehouse: its {_STAMP} cannot be read") from None
    _FORMAT.check(stamp.readable_by)


async def _refuse_data(stock: Stock) -> None:
    if await stock.catalogue.find({}, limit=1) or await stock.pins.pins.find({}, limit=1):
        raise ConflictError(f"the catalogue of warehouse {stock.options.name} has data; restore into a new one")
    if any(stock.storage.listing()):
        raise ConflictError(f"{stock.storage.place} has files; restore into an empty folder or bucket")


@contextmanager
def _naming(action: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidError(f"cannot {action} {folder}: {error}") from None
