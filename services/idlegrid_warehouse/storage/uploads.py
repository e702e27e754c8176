"""Uploads under way or interrupted. Every call here blocks, and several processes may share them."""

import fcntl
import hashlib
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.limits import MIB
from idlegrid_warehouse.storage.files import creating, length_of

_ABANDONED_AFTER = 24 * 3600


class Upload:
    """A file on its way in. Nothing reads it until it has been finished and stored."""

    def __init__(self, file: BinaryIO, path: Path, sha256: str, *, resumable: bool) -> None:
        self.size = 0
        self._file = file
        self.path = path
        self.sha256 = sha256
        self._resumable = resumable
        self._digest = hashlib.sha256()

    def continue_from(self, source: Path, offset: int) -> None:
        """Takes in the first `offset` bytes of an earlier upload, which may be this very file."""
        with suppress(FileNotFoundError), source.open("rb") as earlier:
            while block := earlier.read(min(MIB, offset - self.size)):
                if self._resumable:
                    self._digest.update(block)
                    self.size += len(block)
                else:
                    self.write(block)
        if self.size < offset:
            raise ConflictError(f"the warehouse has only {self.size} bytes of this upload, not {offset}")

    def discard_rest(self) -> None:
        self._file.truncate(self.size)
        self._file.seek(self.size)

    def write(self, block: bytes) -> None:
        self._file.write(block)
        self._digest.update(block)
        self.size += len(block)

    def flush(self) -> None:
        self._file.flush()

    def finish(self) -> None:
        if self._digest.hexdigest() != self.sha256:
            self.abandon()
            raise InvalidError(f"the bytes sent do not have the hash {self.sha256}; did the file change meanwhile?")
        self._file.flush()
        os.fsync(self._file.fileno())

    def abandon(self) -> None:
        """Makes `close` give back the room that it takes."""
        self._resumable = False

    def close(self) -> None:
        if not self._resumable and _is_at(self._file, self.path):
            self.path.unlink(missing_ok=True)
        # On a full disk the buffer cannot be flushed, and the error has been raised already.
        with suppress(OSError):
            self._file.close()


class Uploads:
    def __init__(self, incoming: Path, make_folder: Callable[[], None]) -> None:
        self._incoming = incoming
        self._make_folder = make_folder

    def received(self, owner: str, sha256: str) -> int:
        return length_of(self._partial(owner, sha256))

    def is_receiving(self, owner: str, sha256: str) -> bool:
        with suppress(FileNotFoundError), self._partial(owner, sha256).open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def begin(self, owner: str, sha256: str, offset: int) -> Upload:
        """If someone else is writing the same file, or a dead connection still seems to be, this works on a copy."""
        if not self._incoming.is_dir():
            self._make_folder()
        partial = self._partial(owner, sha256)
        if (file := _open_exclusively(partial)) is not None:
            upload = Upload(file, partial, sha256, resumable=True)
        else:
            private = self._incoming / secrets.token_hex(16)
            upload = Upload(private.open("xb"), private, sha256, resumable=False)
        try:
            upload.continue_from(partial, offset)
            upload.discard_rest()
        except BaseException:
            upload.close()
            raise
        return upload

    def unfinished(self, owner: str) -> dict[str, int]:
        """The bytes so far, by hash."""
        return {path.stem: length_of(path) for path in self._incoming.glob(self._partial(owner, "*").name)}

    def remove_idle(self, owner: str, seconds: float) -> None:
        for sha256 in self.unfinished(owner):
            path = self._partial(owner, sha256)
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > seconds and not self.is_receiving(owner, sha256):
                    path.unlink()

    def remove_abandoned(self) -> None:
        for path in self._incoming.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()

    def _partial(self, owner: str, sha256: str) -> Path:
        """One for each owner: knowing a hash must not let anyone finish another's upload."""
        return self._incoming / f"{sha256}.{hashlib.sha256(owner.encode()).hexdigest()[:32]}"


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _open_exclusively(path: Path) -> BinaryIO | None:
    file = open(path, "r+b", opener=creating)  # noqa: SIM115 - the upload closes it
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have finished between the open and the lock, and this would then be the stored file.
        if _is_at(file, path):
            return file
    file.close()
    return None
