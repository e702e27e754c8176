"""The passes that came with assignments, for which the gateway signs URLs."""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from idlegrid_model.passes import PASS_BYTES, subject, subjects_of
from idlegrid_model.protocol import Assignment


class Passes:
    """Passes to upload are kept on disk, since results outlive their assignments and the process."""

    def __init__(self, path: str | None, held: Callable[[], Iterable[Assignment]]) -> None:
        self._path = Path(path) if path else None
        self._held = held
        self._unpacked: dict[str, bytes] = {}
        self._to_upload: dict[str, bytes] = {}
        if self._path is not None:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                self._to_upload = msgspec.json.decode(self._path.read_bytes(), type=dict[str, bytes])

    def note(self, assignment: Assignment) -> None:
        uploads, first = subject(assignment.owner, "uploads", ""), assignment.passes[:PASS_BYTES]
        if self._to_upload.get(uploads, b"") != first:
            self._to_upload[uploads] = first
            if self._path is not None:
                # A disk that fails is noticed by what matters more.
                with contextlib.suppress(OSError):
                    (draft := self._path.with_suffix(".new")).write_bytes(msgspec.json.encode(self._to_upload))
                    draft.replace(self._path)

    def find(self, needed: str) -> bytes:
        """Empty if there is none. Most jobs never need one, so they are unpacked only now."""
        if needed not in self._to_upload and needed not in self._unpacked:
            self._unpacked = {
                each: assignment.passes[at : at + PASS_BYTES]
                for assignment in self._held()
                for at, each in zip(range(0, len(assignment.passes), PASS_BYTES), subjects_of(assignment), strict=False)
            }
        return self._to_upload.get(needed) or self._unpacked.get(needed, b"")
