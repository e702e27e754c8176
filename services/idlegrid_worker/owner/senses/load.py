"""The owner's CPU load, from the CPU time that has gone neither to jobs nor to the worker."""

import time
from collections.abc import Callable

_SHORTEST_SPAN = 0.1


class LoadMeter:
    def __init__(self, used_since_last: Callable[[], float], clock: Callable[[], float] = time.monotonic) -> None:
        self._used_since_last = used_since_last
        self._clock = clock
        self._read_at: float | None = None
        self._latest = [0.0, 0.0]

    def __call__(self) -> float:
        """The lesser of the last two spans. One alone may hold a blip, or a job that ended while it was counted."""
        before, now = self._read_at, self._clock()
        if before is None or now - before >= _SHORTEST_SPAN:
            used, self._read_at = self._used_since_last(), now
            self._latest = [self._latest[1], 0.0 if before is None else max(0.0, used / (now - before))]
        return min(self._latest)


def since_last(total: Callable[[], float]) -> Callable[[], float]:
    before = 0.0

    def used() -> float:
        nonlocal before
        earlier, before = before, total()
        return before - earlier

    return used
