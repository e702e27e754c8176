"""The table of matches, by evaluating every pair."""

from __future__ import annotations

from itertools import count
from typing import NamedTuple

from idlegrid_classad import ClassAd, Expression
from idlegrid_classad.matching.bitsets import members, set_of


class Settled(NamedTuple):
    jobs: int
    machines: int


class Side:
    other: Side

    def __init__(self) -> None:
        self.parties: dict[int, tuple[ClassAd, tuple[Expression, ...], Expression | None]] = {}
        self.matches: dict[int, int] = {}

    def add(self, ad: ClassAd, clauses: tuple[Expression, ...], rank: Expression | None = None, owner: str = "") -> int:
        slot = next(slot for slot in count() if slot not in self.parties)
        self.parties[slot] = ad, clauses, rank
        return slot

    def update(self, slot: int, ad: ClassAd, clauses: tuple[Expression, ...], rank: Expression | None = None) -> None:
        self.remove(slot)
        self.parties[slot] = ad, clauses, rank

    def remove(self, slot: int) -> None:
        del self.parties[slot]
        for other in members(self.matches.pop(slot, 0)):
            self.other.matches[other] ^= 1 << slot

    def partners(self, slot: int) -> int:
        return self.matches.get(slot, 0)

    def best(self, slot: int, among: int) -> int:
        ad, _, rank = self.parties[slot]
        if rank is None:
            return among
        values = {other: rank.evaluate(ad, self.other.parties[other][0]) for other in members(among)}
        scores = {other: v if isinstance(v, int | float) and v == v else 0 for other, v in values.items()}
        top = max(scores.values())
        return set_of([other for other, score in scores.items() if score == top])

    def passing(self, slot: int, clause: Expression, among: int) -> int:
        ad = self.parties[slot][0]
        return set_of([other for other in members(among) if clause.holds(ad, self.other.parties[other][0])])

    def accepting(self, slot: int, among: int) -> int:
        return set_of([other for other in members(among) if self.other.accepts(other, slot)])

    def is_too_costly(self, slot: int) -> bool:
        return False

    def is_pending(self, slot: int) -> bool:
        return slot not in self.matches

    def accepts(self, slot: int, other: int) -> bool:
        ad, clauses, _ = self.parties[slot]
        return all(clause.holds(ad, self.other.parties[other][0]) for clause in clauses)

    def settle(self) -> int:
        pending = [slot for slot in self.parties if slot not in self.matches]
        for slot in pending:
            accepted = set_of([other for other in self.other.matches if self.accepts(slot, other)])
            self.matches[slot] = self.accepting(slot, accepted)
            for other in members(self.matches[slot]):
                self.other.matches[other] |= 1 << slot
        return set_of(pending)


class MatchTable:
    def __init__(self) -> None:
        self.jobs, self.machines = Side(), Side()
        self.jobs.other, self.machines.other = self.machines, self.jobs

    @property
    def is_settled(self) -> bool:
        return all(len(side.parties) == len(side.matches) for side in (self.jobs, self.machines))

    def settle(self, steps: int) -> Settled:
        return Settled(self.jobs.settle(), self.machines.settle())

    def refresh(self) -> None:
        for side in (self.jobs, self.machines):
            for slot, (ad, clauses, rank) in list(side.parties.items()):
                if any(clause.is_dynamic for clause in clauses):
                    side.update(slot, ad, clauses, rank)
