"""Whether uploads have had a chance to be pinned: only a coordinator pins them."""

import time

from idlegrid_model.timing import STALE_AFTER
from idlegrid_runtime.directory import Directory


class Streak:
    """For how long something has been seen to hold. Time in which nobody looked, as on a sleeping machine, ends it."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._looked = 0.0

    def observe(self, holds: bool, now: float) -> float:
        if not holds:
            self._since = None
        elif self._since is None or now - self._looked > STALE_AFTER:
            self._since = now
        self._looked = now
        return 0.0 if self._since is None else now - self._since


class Coordinators:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._streak = Streak()

    async def watch(self) -> None:
        self.working_for()

    def working_for(self) -> float:
        """Seconds on end, by the clock that makes files due."""
        sightings = self._directory.sightings("coordinator")
        working = any(each.is_present and not each.presence.waiting_for for each in sightings)
        return self._streak.observe(working, time.time())
