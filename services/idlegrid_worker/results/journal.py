"""Unacknowledged results, in an append-only log that outlives the worker's process.

Nothing is synced: a power cut may lose the newest results, whose jobs then run again.
"""

import contextlib
import os
from typing import BinaryIO

import msgspec

from idlegrid_model.files import StreamName
from idlegrid_model.limits import MIB
from idlegrid_model.protocol import Ended
from idlegrid_worker.jobs import AttemptKey
from idlegrid_worker.runner.messages import Output, Saved

_COMPACT_ABOVE = MIB


class Kept(msgspec.Struct, tag=True, array_like=True):
    """A later record of the same attempt replaces this one."""

    key: AttemptKey
    owner: str
    ended: Ended
    at: float
    """By the monotonic clock."""

    spool: str = ""
    """The name of the folder that holds what is yet to be uploaded, if anything is."""

    outputs: list[Output] = []
    saved: Saved | None = None
    """A checkpoint that is later than the one in `ended`."""

    stored_streams: tuple[StreamName, ...] = ()
    """Those that go to a warehouse however short they are."""


class _Acknowledged(msgspec.Struct, tag=True, array_like=True):
    keys: list[AttemptKey]


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Kept | _Acknowledged).decode


class Journal:
    """A write that fails raises OSError, but the result stays in memory, and `rewrite` puts all of them back."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._live: dict[AttemptKey, tuple[Kept, int]] = {}
        self._live_bytes = 0
        self._written = 0

    def load(self) -> list[Kept]:
        with contextlib.suppress(FileNotFoundError), open(self._path, "rb") as file:
            for line in file:
                # A line that a crash cut short is passed over.
                with contextlib.suppress(ValueError, msgspec.DecodeError):
                    self._apply(_decode(line), len(line))
        return [kept for kept, _ in self._live.values()]

    def keep(self, kept: Kept) -> None:
        self._append(kept)

    def forget(self, keys: list[AttemptKey]) -> None:
        if keys := [key for key in keys if key in self._live]:
            self._append(_Acknowledged(keys))

    def rewrite(self) -> None:
        self.close()
        with open(f"{self._path}.new", "wb") as file:
            self._written = sum(file.write(_encode(kept) + b"\n") for kept, _ in self._live.values())
        os.replace(f"{self._path}.new", self._path)
        self._file = open(self._path, "ab", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _append(self, record: Kept | _Acknowledged) -> None:
        line = _encode(record) + b"\n"
        self._apply(record, len(line))
        if self._file is None or self._written > _COMPACT_ABOVE + 4 * self._live_bytes:
            self.rewrite()
            return
        self._written += len(line)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError:
            # The next record must not follow half of this one.
            self.close()
            raise

    def _apply(self, record: Kept | _Acknowledged, size: int) -> None:
        for key in [record.key] if isinstance(record, Kept) else record.keys:
            if key in self._live:
                self._live_bytes -= self._live.pop(key)[1]
        if isinstance(record, Kept):
            self._live[record.key] = (record, size)
            self._live_bytes += size
