"""Reads one open file. The further a job has gone straight through it, the more is asked for ahead."""

import contextlib
import threading
from concurrent.futures import Future

from idlegrid_model.mount_calls import MAX_READ, WINDOW, Read
from idlegrid_worker.mounts.remote import Remote

_BLOCK = MAX_READ
_MOST_AHEAD = (WINDOW - 4) * _BLOCK


def bytes_ahead(run: int) -> int:
    """For a job that has read so many in a row. It wastes at most half as many again."""
    return 0 if run < 2 * _BLOCK else min(run // 2, _MOST_AHEAD)


class ReadAhead:
    def __init__(self, remote: Remote, inode: int, size: int) -> None:
        self.inode = inode
        self._remote = remote
        self._size = size
        self._blocks: dict[int, Future[bytes]] = {}
        self._end = self._run = 0
        self._lock = threading.Lock()

    def read(self, path: bytes, offset: int, size: int) -> bytes:
        blocks = self._plan(path, offset, size)
        pieces, at, end = [], offset, offset + size
        while at < end:
            number, within = divmod(at, _BLOCK)
            wanted = min(end - at, _BLOCK - within if number in blocks else MAX_READ)
            piece = self._from_block(blocks[number], within, wanted) if number in blocks else None
            pieces.append(piece or self._remote.ask(Read(path, self.inode, at, wanted), bytes))
            if len(pieces[-1]) != wanted:
                break
            at += wanted
        return b"".join(pieces)

    def forget(self) -> None:
        with self._lock:
            self._blocks, self._run = {}, 0

    def _plan(self, path: bytes, offset: int, size: int) -> dict[int, Future[bytes]]:
        with self._lock:
            # The kernel's own reads ahead may overtake each other.
            if abs(offset - self._end) > _BLOCK:
                self._blocks, self._run, self._end = {}, 0, 0
            self._run, self._end = self._run + size, max(self._end, offset + size)
            self._blocks = {number: each for number, each in self._blocks.items() if number >= offset // _BLOCK - 1}
            last = min(self._end + bytes_ahead(self._run), self._size)
            for number in range(-(-self._end // _BLOCK), last // _BLOCK):
                if number not in self._blocks:
                    self._blocks[number] = self._remote.send(Read(path, self.inode, number * _BLOCK, _BLOCK))
            return dict(self._blocks)

    def _from_block(self, block: Future[bytes], within: int, size: int) -> bytes | None:
        """None if the file has been cut short or renamed since, and has to be asked for again."""
        with contextlib.suppress(OSError):
            if len(piece := self._remote.result(block, bytes)[within : within + size]) == size:
                return piece
        return None
