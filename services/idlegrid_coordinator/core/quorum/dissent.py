"""Telling a machine that gives wrong answers from a job that gives different ones.

Such a job has its machines outvoted by turns. So a machine gets a *strike* only when those that outvote it have hardly
ever been outvoted on that command themselves, and loses all of its strikes when it helps to outvote another.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

STRIKES_BEFORE_QUARANTINE = 10
_WINS_FOR_A_LOSS = 10
_COMMANDS_KEPT = 100


@dataclass(slots=True)
class Dissent:
    """What one user's polls have shown. It is only in memory: after a takeover the evidence is gathered anew."""

    strikes: Counter[str] = field(default_factory=Counter)
    credit: dict[str, Counter[str]] = field(default_factory=dict)
    """By command, the latest last, and then by worker. Below zero, a worker is no witness."""

    flagged: dict[str, float] = field(default_factory=dict)
    """When each worker was last reported."""

    setbacks: dict[str, float] = field(default_factory=dict)
    """For each volunteer, when all the attempts that it has dropped will have been forgotten."""

    def weigh(self, command: str, winners: Sequence[str], losers: Sequence[str]) -> list[str]:
        """Returns the losers that have now had all their strikes."""
        credit = self.credit[command] = self.credit.pop(command, Counter())
        if len(self.credit) > _COMMANDS_KEPT:
            del self.credit[next(iter(self.credit))]
        if all(credit[worker] >= 0 for worker in winners):
            self.strikes.update(losers)
        for worker in winners:
            credit[worker] += 1
            del self.strikes[worker]
        for worker in losers:
            credit[worker] -= _WINS_FOR_A_LOSS
        convicted = [worker for worker in losers if self.strikes[worker] >= STRIKES_BEFORE_QUARANTINE]
        for worker in convicted:
            del self.strikes[worker]
        return convicted
