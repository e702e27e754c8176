"""The warehouse's folder. Every call here blocks, and several processes may share one folder.

files/AB/HASH    whole, verified and flushed
incoming/        uploads under way or interrupted
logs/APP/NAME    live logs
"""

import fcntl
import hashlib
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.limits import MAX_LIVE_LOG_BYTES, MIB

_ABANDONED_AFTER = 24 * 3600


class Upload:
    """A file on its way in. Nothing can read it before `finish`."""

    def __init__(self, file: BinaryIO, path: Path, sha256: str, destination: Path, *, resumable: bool) -> None:
        self.size = 0
        self._file = file
        self._path = path
        self._sha256 = sha256
        self._destination = destination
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

    def finish(self) -> None:
        if self._digest.hexdigest() != self._sha256:
            self._path.unlink()
            raise InvalidError(f"the bytes sent do not have the hash {self._sha256}; did the file change meanwhile?")
        self._file.flush()
        os.fsync(self._file.fileno())
        os.replace(self._path, self._destination)
        _flush_folder(self._destination.parent)

    def close(self) -> None:
        if not self._resumable:
            self._path.unlink(missing_ok=True)
        # On a full disk the buffer cannot be flushed, and the error has been raised already.
        with suppress(OSError):
            self._file.close()


class Folder:
    def __init__(self, root: Path) -> None:
        self._files = root / "files"
        self._incoming = root / "incoming"
        self._logs = root / "logs"
        for folder in (self._incoming, self._logs, *(self._files / f"{byte:02x}" for byte in range(256))):
            folder.mkdir(parents=True, exist_ok=True)
        for folder in (root, self._files):
            _flush_folder(folder)

    def file(self, sha256: str) -> Path:
        return self._files / sha256[:2] / sha256

    def log(self, name: str) -> Path:
        return self._logs / name.partition("-")[0] / name

    def absent(self, hashes: list[str]) -> set[str]:
        return {sha256 for sha256 in hashes if not self.file(sha256).exists()}

    def received(self, owner: str, sha256: str) -> int:
        try:
            return self._partial(owner, sha256).stat().st_size
        except FileNotFoundError:
            return 0

    def begin_upload(self, owner: str, sha256: str, offset: int) -> Upload:
        """If someone else is writing the same file, or a dead connection still seems to be, this works on a copy."""
        partial = self._partial(owner, sha256)
        if (file := _open_exclusively(partial)) is not None:
            upload = Upload(file, partial, sha256, self.file(sha256), resumable=True)
        else:
            private = self._incoming / secrets.token_hex(16)
            upload = Upload(private.open("xb"), private, sha256, self.file(sha256), resumable=False)
        try:
            upload.continue_from(partial, offset)
            upload.discard_rest()
        except BaseException:
            upload.close()
            raise
        return upload

    def append_log(self, name: str, offset: int, data: bytes) -> int:
        """Returns the log's length. Nothing is written if there would be a gap."""
        path = self.log(name)
        path.parent.mkdir(exist_ok=True)
        with open(path, "r+b", opener=_creating) as log:
            length = log.seek(0, os.SEEK_END)
            if offset <= length:
                length += log.write(data[length - offset : max(0, MAX_LIVE_LOG_BYTES - offset)])
            return length

    def remove_abandoned_uploads(self) -> None:
        for path in self._incoming.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()

    def _partial(self, owner: str, sha256: str) -> Path:
        """One for each owner: knowing a hash must not let anyone finish another's upload."""
        return self._incoming / f"{sha256}.{hashlib.sha256(owner.encode()).hexdigest()[:32]}"


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def _open_exclusively(path: Path) -> BinaryIO | None:
    file = open(path, "r+b", opener=_creating)  # noqa: SIM115 - the upload closes it
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have finished between the open and the lock, and this would then be the stored file.
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            return file
    file.close()
    return None


def _flush_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
