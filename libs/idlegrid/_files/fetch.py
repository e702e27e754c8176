"""Writes outputs into a folder: never outside it, and never over the user's files unasked."""

import hashlib
import os
import secrets
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from idlegrid._display.progress import Advance, bytes_bar, in_parallel
from idlegrid._errors import OVERWRITE_OPTION, TO_OPTION, FileConflictError
from idlegrid._files.mirrors import Signer
from idlegrid._files.transfers import download
from idlegrid._network.connection import Connection
from idlegrid_model.errors import ConflictError, GridError, InvalidError
from idlegrid_model.files import File, merge_files
from idlegrid_model.paths import clean_path, windows_fault

if TYPE_CHECKING:
    from idlegrid_security.cipher import Cipher

_CONFLICTS_LISTED = 50
_DIFFERS = "differs from the file that is there"


class Found(Enum):
    """What is at an output's place now."""

    NOTHING = auto()
    THE_SAME = auto()
    ANOTHER_FILE = auto()


class Placement(NamedTuple):
    file: File
    target: Path
    """With the links among its folders resolved."""

    found: Found
    cipher: "Cipher | None" = None
    """If the file is stored encrypted."""


def fetch(
    connection: Connection, application: str, files: Iterable[File], folder: Path, *, overwrite: bool, encrypted: bool
) -> list[Path]:
    """Returns where each file now is, whether it was written or was there already."""
    files, cipher = _distinct(files), None
    if files and encrypted:
        from idlegrid._security.encryption import cipher_of

        cipher = cipher_of(connection, int(application))
    placements = plan(files, folder, overwrite=overwrite, cipher=cipher)
    write_all(connection, application, [each for each in placements if each.found is not Found.THE_SAME])
    return [folder / file.path for file in files]


def write_all(connection: Connection, application: str, placements: Collection[Placement]) -> None:
    signer = Signer(connection, "downloads", (each.file.sha256 for each in placements if each.file.size), application)

    def get(placement: Placement, advance: Advance) -> None:
        file = placement.file
        chunks = download(connection, signer, file.sha256, repr(file.path)) if file.size else iter(())
        if placement.cipher is not None:
            from idlegrid._security.encryption import decrypted

            chunks = decrypted(placement.cipher, chunks, repr(file.path))
        _write(placement, chunks, advance)

    with bytes_bar(connection.progress, "fetching", sum(placement.file.size for placement in placements)) as bar:
        in_parallel(get, list(placements), bar)


def plan(files: Iterable[File], folder: Path, *, overwrite: bool, cipher: "Cipher | None" = None) -> list[Placement]:
    """Raises FileConflictError, with every conflict, unless all the files can be written."""
    root = Path(os.path.realpath(folder))
    if os.path.lexists(root) and not root.is_dir():
        raise InvalidError(f"{str(folder)!r} is not a folder")
    placements: dict[Path, Placement] = {}
    conflicts: dict[str, str] = {}
    for file in files:
        if os.name == "nt" and (fault := windows_fault(file.path)):
            conflicts[file.path] = fault
            continue
        place = root / file.path
        target = Path(os.path.realpath(place.parent), place.name)
        if obstacle := obstacle_at(target) if target.is_relative_to(root) else "a link leads out of the folder":
            conflicts[file.path] = obstacle
            continue
        first = placements.setdefault(target, Placement(file, target, compare(file, target, cipher), cipher))
        if first.file.sha256 != file.sha256:
            conflicts[file.path] = f"a link gives it the same place as {first.file.path!r}"
        elif first.found is Found.ANOTHER_FILE and not overwrite:
            conflicts[file.path] = _DIFFERS
    if conflicts:
        heading = f"nothing was fetched into {str(folder)!r}, because of these conflicts:"
        advice = f"\nTo replace a file that differs, add {OVERWRITE_OPTION}." if _DIFFERS in conflicts.values() else ""
        raise FileConflictError(describe_conflicts(heading, conflicts) + advice, list(conflicts))
    return list(placements.values())


def check_plain(paths: Iterable[str]) -> None:
    for path in paths:
        try:
            if clean_path(path) != path:
                raise InvalidError(f"{path!r} is not a plain path")
        except InvalidError as error:
            raise GridError(f"nothing was fetched, because the grid named an unsafe output: {error}") from None


def _distinct(files: Iterable[File]) -> list[File]:
    files = list(files)
    check_plain(file.path for file in files)
    try:
        return merge_files(files)
    except ConflictError as error:
        advice = f"fetch those jobs one by one, with {TO_OPTION}"
        raise FileConflictError(f"nothing was fetched: {error}; {advice}") from None


def obstacle_at(target: Path) -> str | None:
    """What not even overwriting would get past."""
    if target.is_dir() and not target.is_symlink():
        return "a folder has that name"
    nearest = next(parent for parent in target.parents if os.path.lexists(parent))
    return None if nearest.is_dir() else f"{nearest.name!r} is not a folder"


def compare(file: File, target: Path, cipher: "Cipher | None" = None) -> Found:
    if not os.path.lexists(target):
        return Found.NOTHING
    is_same = target.is_file() and os.access(target, os.R_OK) and _has_content(target, file, cipher)
    return Found.THE_SAME if is_same else Found.ANOTHER_FILE


def _has_content(target: Path, file: File, cipher: "Cipher | None") -> bool:
    size = target.stat().st_size
    with target.open("rb") as existing:
        if cipher is None:
            return size == file.size and hashlib.file_digest(existing, "sha256").hexdigest() == file.sha256
        from idlegrid._security.encryption import is_same

        return is_same(cipher, existing, size, file)


def describe_conflicts(heading: str, conflicts: dict[str, str]) -> str:
    lines = [f"  {path!r}: {why}" for path, why in list(conflicts.items())[:_CONFLICTS_LISTED]]
    if len(conflicts) > len(lines):
        lines.append(f"  and {len(conflicts) - len(lines):,} more")
    return "\n".join([heading, *lines])


def _write(placement: Placement, chunks: Iterable[bytes | None], advance: Advance) -> None:
    file, target, found, cipher = placement
    if Path(os.path.realpath(target.parent)) != target.parent:
        raise FileConflictError(f"a link appeared on the way to {file.path!r} while fetching", [file.path])
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".idlegrid-{secrets.token_hex(8)}.part")
    mode = 0o777 if file.executable else 0o666
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as written:
            for chunk in chunks:
                if chunk is None:
                    advance(-written.tell())
                    written.truncate(written.seek(0))
                else:
                    advance(written.write(chunk))
        # Also catches two outputs whose names differ only in case, where the file system ignores it.
        if found is Found.NOTHING and compare(file, target, cipher) is Found.ANOTHER_FILE:
            raise FileConflictError(f"another file appeared at {file.path!r} while fetching, and stays", [file.path])
        _keep_private(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _keep_private(old: Path, new: Path) -> None:
    """Whoever could not read a file cannot read the one that replaces it."""
    with suppress(FileNotFoundError):
        before = old.stat().st_mode
        hidden = (0 if before & stat.S_IRGRP else stat.S_IRWXG) | (0 if before & stat.S_IROTH else stat.S_IRWXO)
        if hidden:
            new.chmod(stat.S_IMODE(new.stat().st_mode) & ~hidden)
