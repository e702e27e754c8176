"""How fast this worker fetches files, by which the grid plans."""

from idlegrid_model.limits import MIB

# Fewer bytes would measure the delay and not the rate.
_LEAST_METERED = MIB
_METER_FADES = 0.75


class Meter:
    """The bytes fetched over the time in which any were on their way, since downloads share one line."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self._under_way = 0
        self._began = 0.0
        self._fetched = 0
        self._bytes = self._seconds = 0.0

    def on_begin(self, now: float) -> None:
        if not self._under_way:
            self._began, self._fetched = now, 0
        self._under_way += 1

    def on_end(self, fetched: int, now: float) -> None:
        self._under_way -= 1
        self._fetched += fetched
        if not self._under_way and self._fetched >= _LEAST_METERED:
            self._bytes = _METER_FADES * self._bytes + self._fetched
            self._seconds = _METER_FADES * self._seconds + max(now - self._began, 1e-4)
            self.rate = float(f"{self._bytes / self._seconds:.2g}")
