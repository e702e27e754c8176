"""Lists folders that seldom change. Listing a few after each job is a large part of what a tiny job costs."""

import os
import time
from typing import NamedTuple

# A change within one tick of a file system's clock leaves a folder's time as it was. None ticks more slowly than this.
_LONGEST_TICK = 2.0


class _Listing(NamedTuple):
    version: tuple[int, int, int]
    first_seen: float
    names: list[str]
    is_settled: bool


class Listings:
    def __init__(self) -> None:
        self._latest: dict[str, _Listing] = {}

    def of(self, folder: str, status: os.stat_result) -> list[str]:
        """`status` is the folder's, just taken. No program can set back the time at which that changed."""
        version, latest = (status.st_dev, status.st_ino, status.st_ctime_ns), self._latest.get(folder)
        if latest is None or latest.version != version:
            self._latest[folder] = _Listing(version, time.monotonic(), os.listdir(folder), is_settled=False)
        elif not latest.is_settled:
            is_settled = time.monotonic() - latest.first_seen > _LONGEST_TICK
            self._latest[folder] = _Listing(version, latest.first_seen, os.listdir(folder), is_settled)
        return self._latest[folder].names
