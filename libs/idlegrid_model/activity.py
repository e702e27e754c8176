"""The grid's activity over time, as each partition tells its part. `figures` has what users see of it."""

import math

from msgspec import Struct

from idlegrid_model.errors import InvalidError
from idlegrid_model.requests import Request

INTERVALS = (10, 60, 300, 1800, 7200, 86400)
"""In seconds. Interval number N begins N of them after 1970."""

MAX_INTERVALS = 366
"""The latest so many of each length are kept."""

_SHORTEST_PERIOD = 60


class Work(Struct, array_like=True, gc=False):
    seconds: float = 0.0
    """Of attempts."""

    cpu_seconds: float = 0.0
    succeeded: int = 0
    failed: int = 0

    def add(self, other: "Work") -> None:
        self.seconds += other.seconds
        self.cpu_seconds += other.cpu_seconds
        self.succeeded += other.succeeded
        self.failed += other.failed


class PartitionActivity(Struct, kw_only=True):
    work: dict[int, Work]
    waiting: dict[int, float]
    """Both by interval. The seconds that jobs were queued."""

    users: dict[str, Work]
    total_cpu_seconds: float
    queued: int
    running: int
    cpus: int


class GetActivity(Request[PartitionActivity]):
    interval: int
    first: int


def resolution(period: float) -> tuple[int, int]:
    """The shortest interval that is kept for so long, and how many of them make the period."""
    if not _SHORTEST_PERIOD <= period <= INTERVALS[-1] * MAX_INTERVALS:
        raise InvalidError(f"the period must be from 1m to {MAX_INTERVALS}d")
    interval = next(each for each in INTERVALS if period <= each * MAX_INTERVALS)
    return interval, math.ceil(period / interval)
