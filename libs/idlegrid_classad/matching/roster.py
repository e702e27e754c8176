"""The parties of one side, and their attributes as columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

from idlegrid_classad.ads import Expression
from idlegrid_classad.limits import Budget
from idlegrid_classad.matching.bitsets import Postings
from idlegrid_classad.matching.columns import Column, Truth
from idlegrid_classad.matching.party import Party
from idlegrid_classad.matching.plans import Plan
from idlegrid_classad.matching.shapes import BEGINS, STEPS_PER_COMPARISON, Residue, Source, evaluate, uniformly
from idlegrid_classad.operators import BINARY
from idlegrid_classad.values import UNDEFINED, Value


class Roster:
    def __init__(self, meter: Budget) -> None:
        self.meter = meter
        self.parties: dict[int, Party] = {}
        self.plans: dict[int, Plan] = {}
        self.admitted = 0
        """Those that the other side's clauses have been put to."""

        self.planned = self.pairwise = self.too_costly = 0
        self.having, self.live = Postings(), Postings()
        self.readers = Postings()
        """By the name of an attribute of the other side."""

        self._columns: dict[str, Column] = {}

    def replace(self, slot: int, party: Party | None, changed: Iterable[str]) -> None:
        """Adds, changes or removes a party. `changed` names the attributes that differ."""
        bit = 1 << slot
        if old := self.parties.pop(slot, None):
            self.having.discard(changed, bit)
            self.live.discard(old.live, bit)
            for name in self._columns.keys() & changed:
                self._columns[name].forget(bit)
                if name not in self.having:
                    del self._columns[name]
        if party:
            self.parties[slot] = party
            self.having.add(party.values.keys() & changed if old else party.values, bit)
            self.live.add(party.live, bit)

    def adopt(self, slot: int, plan: Plan | None) -> None:
        bit = 1 << slot
        if old := self.plans.pop(slot, None):
            self.readers.discard(old.reads, bit)
            self.planned ^= bit
            self.pairwise &= self.planned
        if plan:
            self.plans[slot] = plan
            self.readers.add(plan.reads, bit)
            self.planned |= bit
            if plan.is_pairwise:
                self.pairwise |= bit

    def column(self, name: str) -> Column:
        """Of those that are `having` the attribute."""
        if name not in self._columns:
            parties = self.parties
            self._columns[name] = Column(lambda slot: parties[slot].values[name], self.meter)
        return self._columns[name]

    def values(self, slot: int, names: Iterable[str]) -> list[Value]:
        values = self.parties[slot].values
        return [values.get(name, UNDEFINED) for name in names]

    def refused(self, residue: Residue, among: int, surveys: Mapping[Expression, Surveyed]) -> int:
        """Those for which a clause of the other side does not hold. Live attributes are taken for absent."""
        self.meter.left -= STEPS_PER_COMPARISON * residue.size
        return among ^ evaluate(residue.shape, _OverParties(self, residue.constants, surveys), among)[0]


class Surveyed(Protocol):
    @property
    def column(self) -> Column: ...


class _OverParties:
    """Reads a shape with one clause's constants, over the parties of a roster."""

    __slots__ = ("_constants", "_roster", "_surveys")

    def __init__(self, roster: Roster, constants: list[Value], surveys: Mapping[Expression, Surveyed]) -> None:
        self._roster, self._constants, self._surveys = roster, constants, surveys

    def compare(self, source: Source, operator: str, hole: int, among: int) -> Truth:
        constant = self._constants[hole]
        column, present = self._column(source, among)
        if operator == BEGINS:
            true, false, undefined = column.beginning(str(constant), present) if column else (0, 0, 0)
            return true, false, among ^ present | undefined
        found = column.compare(operator, constant, present) if column else (0, 0, 0)
        if present == among:
            return found
        absent = uniformly(BINARY[operator](UNDEFINED, constant), among ^ present)
        return found[0] | absent[0], found[1] | absent[1], found[2] | absent[2]

    def unmatched(self, source: Source, among: int) -> Truth:
        column, present = self._column(source, among)
        if not column:
            return 0, 0, among
        undefined = column.those("undefined", present)
        errors = column.those("error", present) | column.those("list", present)
        return 0, present ^ undefined ^ errors, among ^ present | undefined

    def _column(self, source: Source, among: int) -> tuple[Column | None, int]:
        if not isinstance(source, str):
            return self._surveys[source].column, among
        present = among & self._roster.having.get(source, 0)
        return self._roster.column(source) if present else None, present
