"""What the pool remembers of evictions: who has had notice, and where jobs run that have no right to their room."""

import math
import operator
from collections import deque
from functools import reduce

from idlegrid_model.protocol import Load
from idlegrid_scheduler.workers import Worker

GUEST_PATIENCE = 10.0
"""So long a job waits before guests are given notice for it."""

_LOOK_EVERY = 1.0
_WORKERS_A_SECOND = 2000

LoadsByWorker = dict[Worker, list[Load]]

Notice = dict[int, tuple[float, str]]
"""The loads that one worker has been told to evict, by key: by when, and for which reservation."""


class Watch:
    """Workers that are looked at again and again, for as long as they run a certain kind of job."""

    def __init__(self) -> None:
        self.workers: dict[Worker, None] = {}
        self.next_look = -math.inf

    def keep_only(self, workers: list[Worker], now: float) -> None:
        self.workers = dict.fromkeys(workers)
        self.next_look = now + max(_LOOK_EVERY, len(workers) / _WORKERS_A_SECOND)


class Evictions:
    def __init__(self) -> None:
        self.notices: dict[Worker, Notice] = {}
        self.next_reminder = math.inf
        self.doomed: dict[tuple[int, int], float] = {}
        """The MPI jobs that have had notice on one of their workers, by application and number."""

        self.overstayers = Watch()
        """Where jobs may run that have outlasted their reservation, or their mount's client."""

        self.guests = Watch()
        self._waiting: deque[tuple[float, int]] = deque()
        """The wants that were queued at each look at the guests."""

    def hear(self, worker: Worker, *, is_new: bool) -> None:
        for load in worker.offer.capacity.loads:
            if load.stranded or (is_new and load.reservation):
                self.overstayers.workers[worker] = None
            if load.guest is not None and load.guest.flocked:
                self.guests.workers[worker] = None

    def has_told(self, worker: Worker, load: Load) -> bool:
        return load.key in self.notices.get(worker, ())

    def has_told_any(self, found: LoadsByWorker) -> bool:
        return any(self.has_told(worker, load) for worker, loads in found.items() for load in loads)

    def note_waiting(self, wants: int, now: float) -> int:
        """Returns those of them that have waited long enough for guests to be evicted."""
        looks = self._waiting
        looks.append((now, wants))
        while len(looks) > 1 and now - looks[1][0] >= GUEST_PATIENCE:
            looks.popleft()
        return reduce(operator.and_, (each for _, each in looks)) if now - looks[0][0] >= GUEST_PATIENCE else 0
