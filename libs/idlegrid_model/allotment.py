"""Sharing pools of CPUs among takers that may each use only some of them: a flow, kept at its largest and cheapest."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Generic, TypeVar

TakerT = TypeVar("TakerT", bound=Hashable)


class Allotment(Generic[TakerT]):
    def __init__(self, cpus: Mapping[int, int], pools_of: Mapping[TakerT, Collection[int]]) -> None:
        """`cpus` is by pool. Pools with lower numbers are filled first, so number them from the cheapest."""
        self._free = dict(cpus)
        self._pools_of = pools_of
        self.held: defaultdict[int, Counter[TakerT]] = defaultdict(Counter)
        """By pool, what each taker has of it."""

    def take(self, taker: TakerT, cpus: int) -> Counter[int]:
        """As many as it can get, moving others where they have a choice. Returns how much fuller each pool is."""
        filled: Counter[int] = Counter()
        while cpus > 0:
            entered_by, left_by = self._search(taker)
            for end in sorted(pool for pool in entered_by if self._free[pool]):
                if moved := self._shift(end, cpus, entered_by, left_by):
                    filled[end] += moved
                    cpus -= moved
                # One search serves until a way that it found is used up.
                if self._free[end]:
                    break
            else:
                break
        return filled

    def rivals(self, taker: TakerT) -> set[TakerT]:
        """Of one that could not get all it wanted: itself, and all who could go short in its place."""
        return set(self._search(taker)[1])

    def _search(self, first: TakerT) -> tuple[dict[int, TakerT], dict[TakerT, int | None]]:
        """Breadth first: the taker that would move into each pool, and the pool that each would move out of."""
        entered_by: dict[int, TakerT] = {}
        left_by: dict[TakerT, int | None] = {first: None}
        queue = [first]
        for taker in queue:
            for pool in self._pools_of[taker]:
                if pool in self._free and pool not in entered_by:
                    entered_by[pool] = taker
                    others = [other for other in self.held.get(pool, ()) if other not in left_by]
                    left_by.update(dict.fromkeys(others, pool))
                    queue += others
        return entered_by, left_by

    def _shift(self, end: int, most: int, entered_by: dict[int, TakerT], left_by: dict[TakerT, int | None]) -> int:
        moves: list[tuple[TakerT, int | None, int]] = []
        pool: int | None = end
        while pool is not None:
            taker = entered_by[pool]
            moves.append((taker, left_by[taker], pool))
            pool = left_by[taker]
        cpus = min(most, self._free[end], *(self.held[old][taker] for taker, old, _ in moves if old is not None))
        self._free[end] -= cpus
        for taker, old, new in moves if cpus else ():
            self.held[new][taker] += cpus
            if old is not None:
                self.held[old][taker] -= cpus
                if not self.held[old][taker]:
                    del self.held[old][taker]
        return cpus
