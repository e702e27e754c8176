"""A job's standard output or error. A quick job's few bytes never touch the disk."""

import os
from collections.abc import Iterable

from idlegrid_model.limits import MAX_INLINE_STREAM_BYTES, MAX_LOG_BYTES
from idlegrid_model.states import Reason
from idlegrid_model.units import format_size
from idlegrid_worker.errors import JobError
from idlegrid_worker.portable import BINARY
from idlegrid_worker.runner.files.scratch import Scratch, copy_rest
from idlegrid_worker.runner.messages import Output, Transcript

WHOLE = ".whole"
"""Ends the name of an encrypted stream in the spool. The file without it is the live log."""


class Capture:
    is_plain = True
    opening = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | BINARY

    def __init__(self, spool: str, name: str, *, always_spooled: bool = False) -> None:
        self._most_inline = 0 if always_spooled else MAX_INLINE_STREAM_BYTES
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
            raise too_long(self._name)
        if self._size + len(data) > self._most_inline:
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

    def complete(self) -> None:
        """Once no more can come. Raises OSError."""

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
                self._file = os.open(f"{self._spool}/{self._name}", self.opening, 0o600)
            data = data[os.write(self._file, data) :]


def too_long(stream: str) -> JobError:
    return JobError(
        Reason.OUTPUT_INVALID,
        f"it was ended because its {stream} passed the limit on log size, {format_size(MAX_LOG_BYTES)};"
        " write that much to an output file",
    )


def spooled_path(spool: str, name: str) -> str:
    """Of a job that has ended."""
    return whole if os.path.exists(whole := f"{spool}/{name}{WHOLE}") else f"{spool}/{name}"


def spooled_size(spool: str, name: str) -> int:
    try:
        return os.stat(f"{spool}/{name}").st_size
    except OSError:
        return 0


def read_spooled(spool: str, name: str, offset: int, most: int) -> bytes:
    with open(f"{spool}/{name}", "rb") as file:
        file.seek(offset)
        return file.read(most)


def add_transcripts(
    transcripts: Iterable[Transcript], scratch: Scratch, spool: str, folder: str, files: list[Output]
) -> None:
    """To `files`, whose contents are in `folder`. The streams must be ones that are always spooled."""
    for path, name, earlier in transcripts:
        parts = [scratch.reach(earlier)] if earlier else []
        parts += [f"{spool}/{name}"] if spooled_size(spool, name) else []
        if parts:
            os.makedirs(folder, exist_ok=True)
            with open(destination := f"{folder}/{len(files)}", "xb") as transcript:
                for part in parts:
                    with open(part, "rb", buffering=0) as original:
                        copy_rest(original, transcript)
            files.append((path, os.stat(destination).st_size, False))
