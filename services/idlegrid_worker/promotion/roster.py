"""Who may be in a master's grid. Time is passed in."""

from idlegrid_model.promotions import NewRecruit
from idlegrid_model.timing import LONG_GRACE, TICK

STRUCK_OFF_AFTER = 1.5 * LONG_GRACE


class KnownRoster:
    """After a restart the root hears of recruits one by one, so a short absence from its roster ends nobody's jobs."""

    def __init__(self) -> None:
        self.recruits: dict[str, NewRecruit] = {}
        self._absences: dict[str, float] = {}
        self._heard = 0.0

    def hear(self, roster: dict[str, NewRecruit], now: float) -> None:
        # While the root is silent, nobody is known to be absent.
        passed, self._heard = min(now - self._heard, TICK), now
        absent = self.recruits.keys() - roster.keys()
        self._absences = {name: self._absences[name] + passed if name in self._absences else 0.0 for name in absent}
        spared = {name: self.recruits[name] for name in absent if self._absences[name] < STRUCK_OFF_AFTER}
        self.recruits = spared | roster
