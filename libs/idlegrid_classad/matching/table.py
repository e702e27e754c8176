"""The table of matches, and the sharing of time between its kinds of work."""

from collections import deque
from typing import NamedTuple

from idlegrid_classad.limits import Budget
from idlegrid_classad.matching.side import Side


class Settled(NamedTuple):
    """The parties that a call has settled. Of every new pair of partners, at least one is here.

    So a party may be here again later, when a costly party of the other side has come to it.
    """

    jobs: int
    machines: int


class MatchTable:
    def __init__(self) -> None:
        self._meter = Budget(0)
        self.jobs, self.machines = Side.both(self._meter)
        self._stages = deque(
            stage for pair in zip(self.machines.stages, self.jobs.stages, strict=True) for stage in pair
        )

    @property
    def is_settled(self) -> bool:
        return not any(queue for queue, _ in self._stages)

    def settle(self, steps: int) -> Settled:
        """Brings the table nearer to being up to date. It always gets somewhere, and stops after about `steps`."""
        meter = self._meter
        meter.left = max(steps, 1)
        # The stages share the steps, so that no number of costly jobs keeps a machine waiting, nor the reverse.
        while meter.left > 0 and (busy := sum(1 for queue, _ in self._stages if queue)):
            while not self._stages[0][0]:
                self._stages.rotate(-1)
            self._stages[0][1](min(max(steps // (busy + 1), 1), meter.left))
            self._stages.rotate(-1)
        is_settled = self.is_settled
        return Settled(self.jobs.take_news(is_settled), self.machines.take_news(is_settled))

    def refresh(self) -> None:
        """Has whatever reads the clock, or chance, settled again. Its partners stay as they are until then."""
        self.jobs.refresh()
