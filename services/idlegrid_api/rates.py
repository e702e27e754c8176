"""Token buckets, each kept as one number: the moment at which it will be full again."""

import math

from idlegrid_model.errors import InvalidError

_BURST_SECONDS = 10.0
_FEW = 1000


class Buckets:
    """One for each key. It holds ten seconds' worth, and at least one."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._cost = 1 / rate
        self._size = max(_BURST_SECONDS, self._cost)
        self._full_at: dict[str, float] = {}
        self._tidy_above = _FEW

    def __len__(self) -> int:
        return len(self._full_at)

    def delay(self, key: str, now: float) -> float:
        """How long until the bucket has one to give, after those that were taken ahead of time."""
        return max(0.0, self._full_at.get(key, now) - now + self._cost - self._size)

    def take(self, key: str, now: float) -> None:
        self._full_at[key] = max(self._full_at.get(key, now), now) + self._cost
        if len(self._full_at) > self._tidy_above:
            self._full_at = {key: moment for key, moment in self._full_at.items() if moment > now}
            self._tidy_above = max(_FEW, 2 * len(self._full_at))

    def give_back(self, key: str) -> None:
        if key in self._full_at:
            self._full_at[key] -= self._cost


def parse_request_rate(text: str) -> float:
    try:
        if 0.001 <= (rate := float(text)) < math.inf:
            return rate
    except ValueError:
        pass
    raise InvalidError(f"IDLEGRID_REQUEST_RATE must be a number of requests a second, such as 2000, not {text!r}")
