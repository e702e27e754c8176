"""Ranks, and the clauses that no family takes. They may be costly, so they are answered in their owners' turns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable

from idlegrid_classad.ads import Expression
from idlegrid_classad.matching.bitsets import Postings, Relation, members, without
from idlegrid_classad.matching.costs import TURN, allowance
from idlegrid_classad.matching.roster import Roster
from idlegrid_classad.matching.shapes import Residue
from idlegrid_classad.matching.surveys import Survey
from idlegrid_classad.matching.turns import Turns

_SHARED = ""
"""The owner of work that several owners are waiting for."""


class Check:
    """Some clauses, or a rank, shared by all the parties for which they come to the same."""

    def __init__(self, key: Hashable, residues: list[Residue], surveys: dict[Expression, Survey], todo: int) -> None:
        self.key, self.residues, self.surveys = key, residues, surveys
        self.reads = {source for residue in residues for source in residue.sources if isinstance(source, str)}
        self.reads.update(*(survey.reads for survey in surveys.values()))
        self.owners: Counter[str] = Counter()
        self.holders = 0
        self.todo, self.refused = todo, 0

    @property
    def owner(self) -> str:
        return next(iter(self.owners)) if len(self.owners) == 1 else _SHARED


class Checks:
    """Those of one side."""

    def __init__(self, own: Roster, others: Roster) -> None:
        self._own, self._others = own, others
        self.refusals = Relation()
        """A party refuses those whom its check has not come to yet."""

        self.turns: Turns[Check] = Turns(own.meter)
        self.surveys: dict[Expression, Survey] = {}
        self._checks: dict[Hashable, Check] = {}
        self._joined: dict[int, list[tuple[Check, str]]] = {}
        self._unchecked = self._unranked = 0
        self._flips: dict[int, int] = {}
        self._cleared = 0

    @property
    def waiting(self) -> int:
        """The parties whose checks have yet to go through the other side for the first time."""
        return self._unchecked | self._unranked

    def join(self, slot: int, residues: list[Residue], rank: Expression | None) -> None:
        """In place of the party's earlier checks, whose surveys are kept if they still serve."""
        earlier, bit = self._joined.pop(slot, []), 1 << slot
        self._withdraw(bit, earlier)
        if residues:
            sources = [source for residue in residues for source in residue.sources if not isinstance(source, str)]
            self._join(slot, tuple([residue.key for residue in residues]), residues, sources)
            self._unchecked |= bit
        elif self.refusals.lines.get(slot):
            self.refusals.assign({slot: 0}, -1)
        if rank is not None:
            self._join(slot, rank, [], [rank])
            self._unranked |= bit
        for check, _ in earlier:
            if not check.holders:
                self._drop(check)

    def meet(self, fresh: int, changed: Postings) -> None:
        """Parties of the other side are about to be admitted: new ones, and ones whose attributes have changed."""
        for survey in self.surveys.values():
            if slots := fresh | changed.under(survey.reads):
                survey.renew(slots)
        barred: dict[int, int] = {}
        for check in self._checks.values():
            if slots := fresh | changed.under(check.reads):
                check.todo |= slots
                self.turns.push(check.owner, check)
                if check.residues:
                    barred |= self._changes(without(check.holders, self._unchecked), slots, slots)
        self.refusals.flip(barred)
        self._own.meter.left -= len(self.surveys) + 2 * len(self._checks) + len(barred)

    def serve(self, steps: int) -> int:
        """Returns the parties of the other side that checks have let through."""
        self.turns.serve(self._advance, steps)
        self.refusals.flip(self._flips)
        cleared, self._cleared, self._flips = self._cleared, 0, {}
        return cleared

    def _join(self, slot: int, key: Hashable, residues: list[Residue], sources: Iterable[Expression]) -> None:
        check = self._checks.get(key)
        if check is None:
            surveys = {source: self._survey(source) for source in dict.fromkeys(sources)}
            check = self._checks[key] = Check(key, residues, surveys, self._others.admitted)
        owner = self._own.parties[slot].owner
        check.holders |= 1 << slot
        check.owners[owner] += 1
        self._joined.setdefault(slot, []).append((check, owner))
        self.turns.push(check.owner, check)

    def _survey(self, expression: Expression) -> Survey:
        if expression not in self.surveys:
            self.surveys[expression] = Survey(expression, self._others)
        self.surveys[expression].users += 1
        return self.surveys[expression]

    def _withdraw(self, bit: int, joined: list[tuple[Check, str]]) -> None:
        for check, owner in joined:
            check.holders ^= bit
            check.owners[owner] -= 1
            if not check.owners[owner]:
                del check.owners[owner]
            self._stop_waiting(check, bit)

    def _stop_waiting(self, check: Check, holders: int) -> None:
        if check.residues:
            self._unchecked = without(self._unchecked, holders)
        else:
            self._unranked = without(self._unranked, holders)

    def _drop(self, check: Check) -> None:
        del self._checks[check.key]
        self.turns.discard(check)
        for survey in check.surveys.values():
            survey.users -= 1
            if not survey.users:
                del self.surveys[survey.expression]

    def _advance(self, check: Check) -> None:
        admitted, floor = self._others.admitted, self._own.meter.left - TURN
        is_surveyed = all(survey.advance(admitted, floor) for survey in check.surveys.values())
        if sum(survey.spent for survey in check.surveys.values()) > allowance(len(self._others.parties)):
            self._own.too_costly |= check.holders
        elif not is_surveyed:
            self.turns.push(check.owner, check)
        else:
            if check.residues:
                self._decide(check, check.todo & admitted)
            check.todo = 0
            self._stop_waiting(check, check.holders)

    def _decide(self, check: Check, todo: int) -> None:
        among, refused = without(todo, self._others.live.under(check.reads)), 0
        for residue in check.residues:
            refused |= self._others.refused(residue, among ^ refused, check.surveys)
        check.refused = without(check.refused, todo) | refused
        newcomers = check.holders & self._unchecked
        self._flips |= self._changes(newcomers, check.refused, -1)
        if todo and newcomers != check.holders:
            self._flips |= self._changes(check.holders ^ newcomers, refused, todo)
            self._cleared |= todo ^ refused
        self._own.meter.left -= check.holders.bit_count() + todo.bit_count() // 4

    def _changes(self, holders: int, refused: int, within: int) -> dict[int, int]:
        lines = self.refusals.lines
        return {slot: (lines[slot] ^ refused) & within for slot in members(holders)}
