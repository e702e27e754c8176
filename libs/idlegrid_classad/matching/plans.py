"""How one party's clauses and rank are going to be answered."""

from __future__ import annotations

from functools import cached_property

from idlegrid_classad.ads import Expression
from idlegrid_classad.limits import Budget
from idlegrid_classad.matching.costs import BASE_ALLOWANCE
from idlegrid_classad.matching.folding import Folder, UnfoldableError, is_constant
from idlegrid_classad.matching.party import Party, conjunction
from idlegrid_classad.matching.shapes import STEPS_PER_COMPARISON, Fixed, Residue
from idlegrid_classad.syntax import Node, Scope

_ALWAYS = Fixed(True)


class Plan:
    """Raises `BudgetSpentError` if the party's expressions are too costly even to fold."""

    def __init__(self, party: Party, meter: Budget) -> None:
        self.residues: list[Residue] = []
        self.unfolded: list[Expression] = []
        self.rank: Expression | None = None
        self.is_rank_unfolded = False
        folder = Folder(party.ad, party.values, Budget(BASE_ALLOWANCE))
        try:
            for clause in party.clauses:
                self._add_clause(clause, folder)
            if party.rank is not None:
                self._add_rank(party.rank, folder)
        finally:
            meter.left -= BASE_ALLOWANCE - folder.budget.left
        self.reads = tuple(folder.reads)
        """The attributes of the other side that it reads."""

        self.own_reads = tuple(folder.own_reads)
        self.reads_clock = folder.reads_clock
        self.is_pairwise = bool(self.unfolded) or self.is_rank_unfolded
        """Whether it has to be evaluated against each party of the other side in turn."""

    @cached_property
    def unfolded_demand(self) -> Expression:
        return conjunction(self.unfolded)

    def is_like(self, other: Plan) -> bool:
        return self.rank == other.rank and [residue.key for residue in self.residues] == [
            residue.key for residue in other.residues
        ]

    def _add_clause(self, clause: Expression, folder: Folder) -> None:
        folded = _folded(clause, folder)
        if folded is None:
            self.unfolded.append(clause)
        elif (residue := Residue(folded)).shape != _ALWAYS:
            folder.spend(STEPS_PER_COMPARISON * residue.size)
            self.residues.append(residue)

    def _add_rank(self, rank: Expression, folder: Folder) -> None:
        folded = _folded(rank, folder)
        if folded is None:
            self.is_rank_unfolded = True
        elif not is_constant(folded):
            self.rank = Expression(folded)


def _folded(expression: Expression, folder: Folder) -> Node | None:
    try:
        return folder.fold(expression.node)
    except UnfoldableError:
        folder.reads.update(read.name for read in expression.references() if read.scope is not Scope.MY)
        return None
