"""Which of several warehouses a client or a worker tries next, for how long, and when all of them have said no."""

import math
from collections import Counter
from collections.abc import Sequence

from idlegrid_model.files import DAMAGED
from idlegrid_model.limits import MIB

PASSED_OVER_FOR = 30.0
FIRST_PATIENCE = 4.0

_SLOWEST_WAREHOUSE_DISK = 10 * MIB


def warehouse_of(url: str) -> str:
    """A signed URL without its shelf, name and signature. Warehouses behind one proxy differ only in their paths."""
    return url.partition("?")[0].rsplit("/", 2)[0]


class Setbacks:
    """The warehouses that failed lately, so that each file need not find that out for itself."""

    def __init__(self) -> None:
        self._failed_at: dict[str, float] = {}

    def note(self, url: str, now: float) -> None:
        self._failed_at[warehouse_of(url)] = now

    def forget(self, url: str) -> None:
        self._failed_at.pop(warehouse_of(url), None)

    def in_order(self, urls: Sequence[str], now: float) -> list[str]:
        """In the grid's order, except that those which failed lately come last. None is left out."""
        long_ago = now - PASSED_OVER_FOR
        return sorted(urls, key=lambda url: max(long_ago, self._failed_at.get(warehouse_of(url), -math.inf)))


class Tour:
    """One file's rounds of the warehouses. Each is given `tries` chances to get the hash right."""

    def __init__(self, setbacks: Setbacks, longest_patience: float, tries: int = 1) -> None:
        self.interrupted = False
        """A warehouse failed in this round, so there should be a pause before the next."""

        self._setbacks = setbacks
        self._longest_patience = longest_patience
        self._tries = tries
        self._patience = FIRST_PATIENCE
        self._warehouses: set[str] = set()
        self._lacking: set[str] = set()
        self._was_told_of_damage = False
        self._wrong: Counter[str] = Counter()
        self._sources: set[str] = set()

    @property
    def patience(self) -> float:
        """How long a warehouse may be silent. It starts short and grows, so that a slow one gets its chance too."""
        return self._patience if len(self._warehouses) > 1 else self._longest_patience

    def patience_to_send(self, size: int) -> float:
        """For each MiB of an upload, which may share a slow line with others."""
        return self.patience * (1 + 3 * min(1, size / MIB))

    def patience_to_store(self, size: int) -> float:
        """The answer to an upload comes only when the whole file is verified and durable."""
        return self.patience_to_send(size) + size / _SLOWEST_WAREHOUSE_DISK

    @property
    def hopeless(self) -> bool:
        """Every warehouse has itself said that it lacks the file, or has had its chances. Silence says neither."""
        return all(each in self._lacking or self._wrong[each] >= self._tries for each in self._warehouses)

    @property
    def saw_damage(self) -> bool:
        return bool(self._wrong) or self._was_told_of_damage

    def begin_round(self, urls: Sequence[str], now: float) -> list[str]:
        self._warehouses, self._lacking, self.interrupted = set(map(warehouse_of, urls)), set(), False
        return [url for url in self._setbacks.in_order(urls, now) if self._wrong[warehouse_of(url)] < self._tries]

    def on_bytes(self, url: str) -> None:
        """Part of a download has come from there."""
        self._sources.add(warehouse_of(url))

    def on_restart(self) -> None:
        self._sources.clear()

    def on_success(self, url: str) -> None:
        self._setbacks.forget(url)

    def on_failure(self, url: str, now: float) -> None:
        self._setbacks.note(url, now)
        self._patience = min(2 * self._patience, self._longest_patience)
        self.interrupted = True

    def on_lacking(self, url: str, answer: str = "") -> None:
        self._was_told_of_damage |= DAMAGED in answer
        self._lacking.add(warehouse_of(url))

    def on_wrong_hash(self, url: str) -> None:
        """A download that was pieced together from several copies counts against none of them."""
        if self._sources <= {warehouse_of(url)}:
            self._wrong[warehouse_of(url)] += 1
        self.on_restart()
