"""Which other workers this one has reached, and for how long that holds. Time is passed in."""

import math
from typing import NamedTuple

from idlegrid_model.reach import MAX_FINDINGS, Finding

RENEW_AFTER = 60.0
PROOF_HOLDS = 180.0
FIRST_RETRY = 5.0
LONGEST_RETRY = 60.0
FAILURE_HOLDS = 900.0


class _Entry(NamedTuple):
    reached: int
    pause: float
    due: float
    expires: float


class Findings:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        """By listener, the oldest first."""

    def is_fresh(self, listener: int, now: float) -> bool:
        return listener in self._entries and now < self._entries[listener].due

    def note(self, listener: int, reached: int, now: float) -> None:
        before = self._entries.pop(listener, None)
        if reached:
            pause = RENEW_AFTER
        else:
            pause = min(2 * before.pause, LONGEST_RETRY) if before and not before.reached else FIRST_RETRY
        self._entries[listener] = _Entry(reached, pause, now + pause, now + (PROOF_HOLDS if reached else FAILURE_HOLDS))
        if len(self._entries) > MAX_FINDINGS:
            del self._entries[next(iter(self._entries))]

    def told(self, now: float) -> tuple[Finding, ...]:
        self._entries = {listener: entry for listener, entry in self._entries.items() if now < entry.expires}
        return tuple(Finding(listener, entry.reached, now >= entry.due) for listener, entry in self._entries.items())

    def next_change(self, now: float) -> float:
        return min(
            (entry.due if now < entry.due else entry.expires for entry in self._entries.values()), default=math.inf
        )
