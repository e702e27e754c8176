"""Small clauses that only compare attributes with constants, which are answered as soon as a party is admitted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from idlegrid_classad.limits import Budget
from idlegrid_classad.matching.bitsets import members, transposed, without
from idlegrid_classad.matching.columns import Column, Truth
from idlegrid_classad.matching.roster import Roster
from idlegrid_classad.matching.shapes import MIRRORED, STEPS_PER_COMPARISON, Residue, Shape, Source, evaluate, uniformly
from idlegrid_classad.values import ERROR, UNDEFINED, Value

# Every newcomer meets every family of the other side, and these limits keep that short. What exceeds them is a `Check`.
_MAX_SIZE_OF_A_PARTY = 60
_MAX_SIZE_OF_A_SIDE = 600


class Family:
    """Clauses of one shape, at most one from each party."""

    def __init__(self, key: tuple[Shape, int], model: Residue, meter: Budget) -> None:
        self.key, self.shape, self.size = key, model.shape, model.size
        self.reads = tuple({str(source) for source in model.sources})
        self.residues: dict[int, Residue] = {}
        self.holders = 0
        self.holes = [Column(partial(_constant, self.residues, hole), meter) for hole in range(len(model.constants))]

    def refusing(self, values: Mapping[str, Value], among: int) -> int:
        return among ^ evaluate(self.shape, _OverHolders(self.holes, values), among)[0]


def _constant(residues: dict[int, Residue], hole: int, slot: int) -> Value:
    return residues[slot].constants[hole]


class _OverHolders:
    """Reads a shape with one party's attributes, over the holders of the clauses."""

    __slots__ = ("_holes", "_values")

    def __init__(self, holes: list[Column], values: Mapping[str, Value]) -> None:
        self._holes, self._values = holes, values

    def compare(self, source: Source, operator: str, hole: int, among: int) -> Truth:
        return self._holes[hole].compare(MIRRORED[operator], self._values.get(str(source), UNDEFINED), among)

    def unmatched(self, source: Source, among: int) -> Truth:
        value = self._values.get(str(source), UNDEFINED)
        if value is ERROR or isinstance(value, tuple):
            return 0, 0, 0
        return uniformly(UNDEFINED if value is UNDEFINED else False, among)


class Families:
    """Those of one side. A clause that reads a live attribute refuses nobody here; `Pairs` decides it."""

    def __init__(self, others: Roster) -> None:
        self._others = others
        self._families: dict[tuple[Shape, int], Family] = {}
        self._joined: dict[int, list[Family]] = {}
        self.size = 0

    def join(self, slot: int, residues: list[Residue]) -> list[Residue]:
        """Returns those that no family has taken."""
        joined = self._joined[slot] = []
        left, room, bit = [], _MAX_SIZE_OF_A_PARTY, 1 << slot
        for residue in residues:
            if residue.size <= room and (family := self._family(slot, residue)):
                room -= family.size
                family.residues[slot] = residue
                family.holders |= bit
                joined.append(family)
            else:
                left.append(residue)
        return left

    def leave(self, slot: int) -> None:
        for family in self._joined.pop(slot, ()):
            del family.residues[slot]
            family.holders ^= 1 << slot
            for column in family.holes:
                column.forget(1 << slot)
            if not family.holders:
                del self._families[family.key]
                self.size -= family.size

    def refused_by(self, slot: int) -> int:
        """The admitted parties of the other side that one party refuses."""
        refused = 0
        for family in self._joined.get(slot, ()):
            refused |= self._refused(family, slot, self._others.admitted)
        return refused

    def refusing(self, others: int) -> dict[int, int]:
        """For each of some parties of the other side, those that refuse it."""
        by_other = dict.fromkeys(members(others), 0)
        by_holder: defaultdict[int, int] = defaultdict(int)
        for family in self._families.values():
            if len(family.residues) < len(by_other):
                for slot in family.residues:
                    by_holder[slot] |= self._refused(family, slot, others)
            else:
                self._ask(family, without(others, self._others.live.under(family.reads)), by_other)
        for other, holders in transposed(by_holder).items():
            by_other[other] |= holders
        return by_other

    def _family(self, slot: int, residue: Residue) -> Family | None:
        repeats = 0
        while family := self._families.get((residue.shape, repeats)):
            if slot not in family.residues:
                return family
            repeats += 1
        if self.size + residue.size > _MAX_SIZE_OF_A_SIDE or not residue.is_simple:
            return None
        family = Family((residue.shape, repeats), residue, self._others.meter)
        self._families[family.key] = family
        self.size += family.size
        return family

    def _refused(self, family: Family, slot: int, among: int) -> int:
        if live := self._others.live.under(family.reads):
            among = without(among, live)
        return among and self._others.refused(family.residues[slot], among, {})

    def _ask(self, family: Family, others: int, by_other: dict[int, int]) -> None:
        roster = self._others
        answers: dict[str, int] = {}
        for other in members(others):
            key = repr(roster.values(other, family.reads))
            if key not in answers:
                answers[key] = family.refusing(roster.parties[other].values, family.holders)
            by_other[other] |= answers[key]
        roster.meter.left -= others.bit_count() + STEPS_PER_COMPARISON * family.size * len(answers)
