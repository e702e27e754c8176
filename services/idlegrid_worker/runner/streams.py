"""A job's standard output or error. A quick job's few bytes never touch the disk."""

import os

from idlegrid_model.limits import MAX_INLINE_STREAM_BYTES, MAX_LOG_BYTES
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.portable import BINARY

_WRITE_AFRESH = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | BINARY


class Capture:
    def __init__(self, spool: str, name: str) -> None:
        self._spool = spool
        self._name = name
        self._head = b""
        self._size = 0
        self._file: int | None = None
        self._published = False

    @property
    def touched_disk(self) -> bool:
        return self._file is not None

    @property
    def stored(self) -> int:
        """On the disk."""
        return self._size if self.touched_disk else 0

    def add(self, data: bytes) -> None:
        """Raises JobError beyond the limit, having kept all that is within it."""
        if len(data) > (room := MAX_LOG_BYTES - self._size):
            self.add(data[:room])
            raise JobError(
                Reason.OUTPUT_INVALID,
                f"it was ended because its {self._name} passed the limit on log size, {format_size(MAX_LOG_BYTES)};"
                " write that much to an output file",
            )
        if self._size + len(data) > MAX_INLINE_STREAM_BYTES:
            self.publish()
        else:
            self._head += data
        if self._published:
            self._write(data)
        self._size += len(data)

    def publish(self) -> None:
        """From now on keep all of it in the spool, where the agent can follow it."""
        if not self._published:
            self._published = True
            self._write(self._head)

    def finish(self) -> bytes | int:
        if self._file is None:
            return self._head
        # Less than was added, if the disk filled up.
        stored = os.fstat(self._file).st_size
        os.close(self._file)
        return stored if stored > len(self._head) else self._head

    def _write(self, data: bytes) -> None:
        while data:
            if self._file is None:
                os.makedirs(self._spool, exist_ok=True)
                self._file = os.open(f"{self._spool}/{self._name}", _WRITE_AFRESH, 0o600)
            data = data[os.write(self._file, data) :]


def spooled_size(spool: str, name: str) -> int:
    try:
        return os.stat(f"{spool}/{name}").st_size
    except OSError:
        return 0
