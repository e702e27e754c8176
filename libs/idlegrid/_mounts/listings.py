"""Keeps a large folder's names from one page to the next, since reading them all for each would be quadratic."""

import os
import threading
from bisect import bisect_right

from idlegrid._mounts.confinement import Folder

_MOST_KEPT = 4

_Version = tuple[int, int, int, int]


class Listings:
    def __init__(self) -> None:
        self._kept: dict[_Version, list[bytes]] = {}
        self._lock = threading.Lock()

    def page(self, folder: Folder, status: os.stat_result, after: bytes, size: int) -> list[bytes]:
        """In order. `status` is the folder's. A first page is always read anew, since its clock may tick slowly."""
        version = status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        with self._lock:
            names = self._kept.pop(version, None)
            if names is None or not after:
                names = sorted(map(os.fsencode, folder.names()))
            start = bisect_right(names, after)
            if start + size <= len(names):
                self._kept[version] = names
                if len(self._kept) > _MOST_KEPT:
                    del self._kept[next(iter(self._kept))]
        return names[start : start + size]
