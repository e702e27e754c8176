"""Files and folders that only their owner can read."""

import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar

import msgspec

from idlegrid_model.formats import Format

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: int = 1


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def write_private(path: Path, content: bytes | str, *, durable: bool = False) -> Path:
    """Replace a file whole, with mode 0600 from its first byte. `durable` is for what cannot be written again."""
    descriptor, draft = tempfile.mkstemp(dir=private_folder(path.parent), prefix=".", suffix=".draft")
    with open(descriptor, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        if durable:
            file.flush()
            os.fsync(descriptor)
    os.replace(draft, path)
    return path


def flush(path: Path) -> None:
    """To the disk: a file's content, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def empty_folder(folder: Path, but: Collection[Path] = ()) -> None:
    for path in set(folder.iterdir()).difference(but):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def decode(content: bytes, kind: type[T], known: Format) -> T:
    """The format is checked first, since a later one may have any other fields."""
    known.check(msgspec.json.decode(content, type=_Versioned).format)
    return msgspec.json.decode(content, type=kind)


def tail(path: Path, lines: int = 15) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 16_384))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except FileNotFoundError:
        return ""
