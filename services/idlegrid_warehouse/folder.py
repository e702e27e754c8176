"""The warehouse's folder. Every call here blocks, and several processes may share one folder.

format.json      the version of this layout
files/           see `Disk`; empty if the files are in a bucket
locks/           see `Locks`
incoming/        uploads under way or interrupted
logs/APP/NAME    live logs
"""

import fcntl
import hashlib
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.formats import Format
from idlegrid_model.limits import MAX_LIVE_LOG_BYTES, MIB
from idlegrid_runtime.migrations import Stamp
from idlegrid_warehouse.tasks import in_thread

FOLDER_FORMAT = Format("the warehouse's folder", current=1, oldest=1)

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


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = root / "files"
        self.locks = root / "locks"
        self.logs = root / "logs"
        self._incoming = root / "incoming"
        self._format = root / "format.json"
        if stamp := self._read_stamp():
            FOLDER_FORMAT.check(stamp.readable_by)
        self.make()

    def make(self) -> None:
        """Also after the folder has been emptied beneath a running warehouse."""
        for folder in (self._incoming, self.logs, self.locks, *(self.files / f"{byte:02x}" for byte in range(256))):
            folder.mkdir(parents=True, exist_ok=True)
        for folder in (self.root, self.files):
            flush(folder)

    async def read_stamp(self) -> Stamp | None:
        return await in_thread(self._read_stamp)

    async def write_stamp(self, stamp: Stamp) -> None:
        if (found := await self.read_stamp()) is None or found.format < stamp.format:
            await in_thread(self.write, self._format, msgspec.json.encode(stamp))

    def write(self, path: Path, data: bytes) -> None:
        """All of it or nothing."""
        self.make()
        draft = self._incoming / secrets.token_hex(16)
        try:
            draft.write_bytes(data)
            flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        flush(path.parent)

    def free_bytes(self) -> int:
        return shutil.disk_usage(next(each for each in (self.root, *self.root.parents) if each.exists())).free

    def log(self, name: str) -> Path:
        return self.logs / name.partition("-")[0] / name

    def log_length(self, name: str) -> int:
        return _length(self.log(name))

    def applications_with_logs(self, untouched_since: float) -> list[int]:
        found = []
        for path in self.logs.glob("*"):
            with suppress(FileNotFoundError):
                if path.name.isdecimal() and path.stat().st_mtime < untouched_since:
                    found.append(int(path.name))
        return found

    def remove_logs(self, application: int, jobs: tuple[int, int] | None = None) -> None:
        folder = self.logs / str(application)
        if jobs is None:
            shutil.rmtree(folder, ignore_errors=True)
            return
        for path in folder.glob(f"{application}-*-*"):
            if int(path.name.split("-")[1]) in range(*jobs):
                path.unlink(missing_ok=True)

    def received(self, owner: str, sha256: str) -> int:
        return _length(self._partial(owner, sha256))

    def is_receiving(self, owner: str, sha256: str) -> bool:
        with suppress(FileNotFoundError), self._partial(owner, sha256).open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def begin_upload(self, owner: str, sha256: str, offset: int) -> Upload:
        """If someone else is writing the same file, or a dead connection still seems to be, this works on a copy."""
        if not self._incoming.is_dir():
            self.make()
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

    def append_log(self, name: str, offset: int, data: bytes) -> int:
        """Returns the log's length. Nothing is written if there would be a gap."""
        path = self.log(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "r+b", opener=_creating) as log:
            length = log.seek(0, os.SEEK_END)
            if offset <= length:
                length += log.write(data[length - offset : max(0, MAX_LIVE_LOG_BYTES - offset)])
            return length

    def remove_abandoned_uploads(self) -> None:
        for path in self._incoming.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()

    def _read_stamp(self) -> Stamp | None:
        try:
            return msgspec.json.decode(self._format.read_bytes(), type=Stamp)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise InvalidError(f"{self._format} does not say which format the folder has: {error}") from None

    def _partial(self, owner: str, sha256: str) -> Path:
        """One for each owner: knowing a hash must not let anyone finish another's upload."""
        return self._incoming / f"{sha256}.{hashlib.sha256(owner.encode()).hexdigest()[:32]}"


def _length(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def _open_exclusively(path: Path) -> BinaryIO | None:
    file = open(path, "r+b", opener=_creating)  # noqa: SIM115 - the upload closes it
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have finished between the open and the lock, and this would then be the stored file.
        if _is_at(file, path):
            return file
    file.close()
    return None


def flush(path: Path) -> None:
    """A file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
