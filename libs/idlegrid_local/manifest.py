"""The folder of a backup: whole only once it has a manifest, which holds the checksum of every other file."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from idlegrid_local.files import decode, empty_folder, flush, private_folder, write_private
from idlegrid_model import VERSION
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.formats import Format

FORMAT = Format("the backup", current=1, oldest=1)
MANIFEST = "manifest.json"
INCOMPLETE = "INCOMPLETE"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    version: str
    started: datetime
    """What the grid had acknowledged by then is in the backup."""
    bytes: int
    files: dict[str, str]
    """The SHA-256 of each, by its path in the folder."""


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Claim a new or empty folder, and give it a manifest once it has been filled. An error leaves it as it was."""
    started, is_new = datetime.now(UTC), not os.path.lexists(folder)
    if not is_new and (not folder.is_dir() or any(folder.iterdir())):
        raise ConflictError(f"{folder} exists, and a backup overwrites nothing. Give a new or an empty folder.")
    # Of two backups at once, only one makes this file.
    (private_folder(folder) / INCOMPLETE).touch(exist_ok=False)
    try:
        folder.chmod(0o700)
        yield
        _seal(folder, started)
    except BaseException:
        empty_folder(folder)
        if is_new:
            folder.rmdir()
        raise


def read(folder: Path) -> Manifest:
    if (folder / INCOMPLETE).exists():
        raise InvalidError(f"the backup in {folder} is incomplete: it was interrupted, or is still being made")
    try:
        return decode((folder / MANIFEST).read_bytes(), Manifest, FORMAT)
    except (FileNotFoundError, NotADirectoryError):
        raise InvalidError(f"{folder} is not a backup: it has no {MANIFEST}") from None
    except msgspec.DecodeError as error:
        raise InvalidError(f"the backup's {folder / MANIFEST} is damaged: {error}") from None


def verify(folder: Path) -> Manifest:
    manifest = read(folder)
    if faults := differences(manifest.files, _checksums(folder)):
        others = f", and {len(faults) - 1:,} more files are wrong" if faults[1:] else ""
        raise InvalidError(f"the backup in {folder} is damaged: {faults[0]}{others}. Nothing was restored.")
    return manifest


def differences(listed: dict[str, str], found: dict[str, str]) -> list[str]:
    def fault(path: str) -> str:
        return "is missing" if path not in found else "has changed" if path in listed else "is not in its manifest"

    return [f"{path} {fault(path)}" for path in sorted(listed | found) if listed.get(path) != found.get(path)]


def _seal(folder: Path, started: datetime) -> None:
    files = _checksums(folder)
    size = sum((folder / path).stat().st_size for path in files)
    for path in folder.rglob("*"):
        flush(path)
    manifest = Manifest(format=FORMAT.current, version=VERSION, started=started, bytes=size, files=files)
    write_private(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n", durable=True)
    (folder / INCOMPLETE).unlink()
    flush(folder)


def _checksums(folder: Path) -> dict[str, str]:
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: _sha256(path) for name, path in sorted(paths.items()) if name not in (MANIFEST, INCOMPLETE)}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
