"""When machines are free."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import inf

# A task that fits none of this many gaps goes to the end, so that a long timeline of small gaps costs no more.
GAPS_TRIED = 128


class Timeline:
    """The gaps in one machine's time, in order. The last has no end."""

    __slots__ = ("ends", "starts")

    def __init__(self, free_at: float) -> None:
        self.starts = [free_at]
        self.ends = [inf]

    def fit(self, ready: float, cost: float) -> float:
        """The first moment from `ready` on at which it is free for `cost` seconds."""
        starts, ends = self.starts, self.ends
        if ready >= starts[-1]:
            return ready
        first = bisect_left(ends, ready + cost)
        if starts[first] <= ready:
            return ready
        for gap in range(first, min(len(starts), first + GAPS_TRIED)):
            if starts[gap] + cost <= ends[gap]:
                return starts[gap]
        return starts[-1]

    def take(self, start: float, end: float) -> None:
        starts, ends = self.starts, self.ends
        gap = bisect_right(starts, start) - 1
        if starts[gap] < start:
            if end < ends[gap]:
                starts.insert(gap + 1, end)
                ends.insert(gap, start)
            else:
                ends[gap] = start
        elif end < ends[gap]:
            starts[gap] = end
        else:
            del starts[gap], ends[gap]


def fit_all(timelines: Sequence[Timeline], ready: float, cost: float) -> float:
    """The first moment from `ready` on at which all are free for `cost` seconds."""
    while True:
        start = max([timeline.fit(ready, cost) for timeline in timelines], default=ready)
        if start == ready:
            return start
        ready = start
