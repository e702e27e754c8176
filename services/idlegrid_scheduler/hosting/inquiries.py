"""What other grids have asked about, to be passed down to the masters."""

from idlegrid_model.timing import TICK
from idlegrid_scheduler.wants import Want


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
