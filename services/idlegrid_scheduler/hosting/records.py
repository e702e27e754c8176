"""What the pool remembers of guests, besides their wants."""

import math
import operator
from collections import deque
from functools import reduce

from idlegrid_model.timing import TICK
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

GUEST_PATIENCE = 10.0
"""So long a job waits before guests are given notice for it."""


class Inquiries:
    """The shapes that bridges have asked about and that lack room here. Only masters can say if there is some below."""

    def __init__(self) -> None:
        self.version = 0
        self._asked: dict[Want, tuple[int, float]] = {}

    def note(self, want: Want, lacking: int, now: float) -> None:
        before, _ = self._asked.get(want, (0, now))
        self.version += before != lacking
        if lacking:
            self._asked[want] = lacking, now
        elif before:
            del self._asked[want]

    def forget_old(self, now: float) -> None:
        kept = {want: each for want, each in self._asked.items() if want.bit and now - each[1] < TICK}
        self.version += len(kept) < len(self._asked)
        self._asked = kept

    def wants(self, now: float) -> list[tuple[Want, int]]:
        self.forget_old(now)
        return [(want, lacking) for want, (lacking, _) in self._asked.items()]


class GuestHosts:
    """Where guests run, and who has been waiting meanwhile."""

    def __init__(self) -> None:
        self.workers: dict[Worker, None] = {}
        self.next_look = -math.inf
        self._waiting: deque[tuple[float, int]] = deque()
        """The wants that were queued at each look."""

    def note_waiting(self, wants: int, now: float) -> int:
        """Returns those of them that have waited long enough."""
        looks = self._waiting
        looks.append((now, wants))
        while len(looks) > 1 and now - looks[1][0] >= GUEST_PATIENCE:
            looks.popleft()
        return reduce(operator.and_, (each for _, each in looks)) if now - looks[0][0] >= GUEST_PATIENCE else 0
