"""A job's writes, which are sent in order behind its back. Those that gather meanwhile and adjoin go as one."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from idlegrid_model.mount_calls import MAX_WRITE, Write

_MOST_BYTES = 4 * MAX_WRITE
_MOST_WRITES = 256


@dataclass(slots=True)
class _Batch:
    path: bytes
    inode: int
    offset: int | None
    data: bytearray

    def takes(self, write: Write) -> bool:
        end = None if self.offset is None else self.offset + len(self.data)
        is_next = (write.path, write.inode, write.offset) == (self.path, self.inode, end)
        return is_next and len(self.data) + len(write.data) <= MAX_WRITE


class Backlog:
    def __init__(self, send: Callable[[Write], None]) -> None:
        self.first_failure: tuple[bytes, OSError] | None = None
        self._send = send
        self._batches: deque[_Batch] = deque()
        self._failures: dict[int, OSError] = {}
        """By inode, until the job has been told."""

        self._bytes = self._added = self._settled = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, write: Write) -> None:
        """Raises the error of an earlier write to that file."""
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < _MOST_BYTES and len(self._batches) < _MOST_WRITES)
            self._raise_for(write.inode)
            if self._batches and self._batches[-1].takes(write):
                self._batches[-1].data += write.data
            else:
                self._batches.append(_Batch(write.path, write.inode, write.offset, bytearray(write.data)))
                self._added += 1
            self._bytes += len(write.data)
            self._changed.notify_all()

    def drain(self, inode: int | None = None) -> None:
        """Waits for all that was added before. With an inode, it then raises the error of a write to that file."""
        with self._changed:
            added = self._added
            self._changed.wait_for(lambda: self._settled >= added)
            if inode is not None:
                self._raise_for(inode)

    def _raise_for(self, inode: int) -> None:
        if error := self._failures.pop(inode, None):
            raise error

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._batches)
                batch = self._batches.popleft()
            try:
                self._send(Write(batch.path, batch.inode, batch.offset, bytes(batch.data)))
            except OSError as error:
                self._failures[batch.inode] = error
                self.first_failure = self.first_failure or (batch.path, error)
            with self._changed:
                self._bytes -= len(batch.data)
                self._settled += 1
                self._changed.notify_all()
