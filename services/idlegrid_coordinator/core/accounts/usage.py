"""What each of a partition's users has on workers now, and has used of late."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from idlegrid_model.messages import Consumption
from idlegrid_model.timing import USAGE_HALF_LIFE

_NEGLIGIBLE_CPUS = 1e-9
_FADING = math.log(2) / USAGE_HALF_LIFE


class Usage(Struct, frozen=True):
    """A fading average: whoever has kept one CPU busy for ever has a usage of 1."""

    cpus: float
    at: datetime

    def faded(self, now: datetime) -> float:
        return self.cpus * math.exp2(-max(0.0, (now - self.at).total_seconds()) / USAGE_HALF_LIFE)

    def plus(self, cpus: int, seconds: float, now: datetime) -> "Usage":
        """Of a job that has just ended, the first seconds have faded already."""
        before = self.cpus if now is self.at else self.faded(now)
        return Usage(before + cpus * -math.expm1(-_FADING * seconds), now)


class RecentUsage:
    def __init__(self) -> None:
        self.usages: dict[str, Usage] = {}
        self.attempts: Counter[str] = Counter()
        """Those that are open."""

        self.untold: dict[str, None] = {}

    def count(self, user: str, attempts: int) -> None:
        self.attempts[user] += attempts
        self.untold[user] = None

    def add(self, user: str, cpus: int, seconds: float, now: datetime) -> Usage:
        self.usages[user] = (self.usages.get(user) or Usage(0.0, now)).plus(cpus, seconds, now)
        self.untold[user] = None
        return self.usages[user]

    def take_news(self, now: datetime, besides: Iterable[str], *, whole: bool) -> list[Consumption]:
        users, self.untold = self.untold | dict.fromkeys(besides), {}
        if whole:
            users |= dict.fromkeys(user for user, usage in self.usages.items() if usage.faded(now) > _NEGLIGIBLE_CPUS)
            users |= dict.fromkeys(+self.attempts)
        return [
            Consumption(user, self.attempts[user], self.usages[user].faded(now) if user in self.usages else 0.0)
            for user in users
        ]
