"""The running totals that a partition's chronicle is sampled from."""

from collections import defaultdict

from msgspec import Struct, field

from idlegrid_coordinator.core.accounts.chronicle import Chronicle
from idlegrid_model.activity import Work


class Meter(Struct, array_like=True):
    """One user's totals since the grid began."""

    ended: Work = field(default_factory=Work)
    """Of the attempts that have ended, stored in the same write as they are."""

    sampled: Work = field(default_factory=Work)
    """What is in the chronicle, with the time so far of those that were running."""


class Mark(Struct):
    """The last sample that was stored."""

    time: float
    was_busy: bool


class Meters:
    def __init__(self, now: float) -> None:
        self.users: defaultdict[str, Meter] = defaultdict(Meter)
        self.chronicle = Chronicle()
        self.mark = Mark(now, was_busy=False)
        self.loaded = now
        self.last_seen_running = now
        """For the attempts that were open when the partition was loaded."""

        self.sampled_until = now
        self.queued = 0
        self._waiting = 0.0
        self._waiting_until = now

    def set_queued(self, jobs: int, now: float) -> None:
        self._waiting, self._waiting_until, self.queued = self.waiting(now), now, jobs

    def waiting(self, now: float) -> float:
        """The seconds that jobs have been queued since the last sample."""
        return self._waiting + self.queued * max(0.0, now - self._waiting_until)

    def begin_sample(self, time: float) -> None:
        self.sampled_until = self._waiting_until = time
        self._waiting = 0.0
