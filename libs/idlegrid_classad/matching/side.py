"""The jobs, or the machines: who is there, who is pending, and whom each matches."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from idlegrid_classad.ads import ClassAd, Expression
from idlegrid_classad.limits import Budget, BudgetSpentError
from idlegrid_classad.matching import questions
from idlegrid_classad.matching.bitsets import Postings, Relation, members, without
from idlegrid_classad.matching.checks import Checks
from idlegrid_classad.matching.families import Families
from idlegrid_classad.matching.pairs import Pairs
from idlegrid_classad.matching.party import Party
from idlegrid_classad.matching.plans import Plan
from idlegrid_classad.matching.roster import Roster
from idlegrid_classad.matching.turns import Turns

_STEPS_TO_ADMIT = 20
_PAIRS_PER_STEP = 64


class Side:
    """Sets of parties are ints, with a bit for each slot. `among` is always a set of the other side."""

    _other: Side

    def __init__(self, own: Roster, others: Roster, unfit: Relation) -> None:
        self._own, self._others = own, others
        self._families, self._checks, self._pairs = Families(others), Checks(own, others), Pairs(own, others)
        self._unfit = unfit
        """The pairs that a family of either side refuses."""

        self._arrivals: Turns[int] = Turns(own.meter)
        self._free: list[int] = []
        self._changed = Postings()
        self._arriving = self._unlinked = self._batch = 0
        self._timed = self._dynamic = 0
        self._pending = self._ready = self._news = 0

    @staticmethod
    def both(meter: Budget) -> tuple[Side, Side]:
        these, those, unfit = Roster(meter), Roster(meter), Relation()
        one, other = Side(these, those, unfit), Side(those, these, unfit.inverse)
        one._other, other._other = other, one
        one._pairs.peer, other._pairs.peer = other._pairs, one._pairs
        return one, other

    def add(self, ad: ClassAd, clauses: tuple[Expression, ...], rank: Expression | None = None, owner: str = "") -> int:
        """Returns the lowest free slot. Owners get equal shares of the time that settling takes."""
        slot = heappop(self._free) if self._free else len(self._own.parties)
        self._own.replace(slot, Party(ad, clauses, rank, owner), ())
        self._arrive(slot)
        return slot

    def update(self, slot: int, ad: ClassAd, clauses: tuple[Expression, ...], rank: Expression | None = None) -> None:
        """The party is pending, and has no partners, unless nobody reads what has changed."""
        old, plan, bit = self._own.parties[slot], self._own.plans.get(slot), 1 << slot
        party = Party(ad, clauses, rank, old.owner)
        changed = party.differences(old)
        self._own.replace(slot, party, changed)
        if read := changed & self._others.readers.keys():
            self._changed.add(read, bit)
            self._unlinked |= bit
        if read or not plan or not changed.isdisjoint(plan.own_reads) or (clauses, rank) != (old.clauses, old.rank):
            self._own.too_costly = without(self._own.too_costly, bit)
            self._arrive(slot)
        elif changed:
            self._note_dynamics(slot)
            self._pairs.reconsider(slot, changed)

    def remove(self, slot: int) -> None:
        own, bit = self._own, 1 << slot
        names = own.parties[slot].values
        self._retire(slot)
        self._arrivals.discard(slot)
        own.replace(slot, None, names)
        heappush(self._free, slot)
        own.admitted, own.too_costly = without(own.admitted, bit), without(own.too_costly, bit)
        self._arriving, self._unlinked = without(self._arriving, bit), without(self._unlinked, bit)
        self._changed.take(bit)
        self._news = without(self._news, bit)
        self._publish()

    def partners(self, slot: int) -> int:
        """Those for which all the clauses of both hold. Only settled parties have or are partners."""
        if not self._ready >> slot & 1:
            return 0
        refused = self._unfit.lines[slot] | self._checks.refusals.lines[slot] | self._pairs.refusals.lines[slot]
        return without(self._other._ready, refused | self._refusing_in_turns(slot))

    def best(self, slot: int, among: int) -> int:
        """Those that the party's rank puts highest, as reals. Any whom it has yet to come to are last."""
        plan = self._own.plans.get(slot)
        if plan is None or (plan.rank is None and not plan.is_rank_unfolded) or 2 * among == 1 << among.bit_length():
            return among
        survey = None if plan.rank is None else self._checks.surveys[plan.rank]
        return questions.best(plan, survey, self._pairs.scores.get(slot), self._others, among)

    def passing(self, slot: int, clause: Expression, among: int) -> int:
        """Those for which any clause holds, with this party as MY. Raises `BudgetSpentError` if it is too costly."""
        current = {} if self._other._arriving else self._checks.surveys
        return questions.passing(self._own.parties[slot].ad, clause, current, self._others, among)

    def accepting(self, slot: int, among: int) -> int:
        """Those whose own clauses are known to hold for this party, even if it is too costly itself."""
        if self._arriving >> slot & 1:
            return 0
        refusing = self._other._families.refusing(1 << slot)[slot] | self._refusing_in_turns(slot)
        return without(among & self._other._ready, refusing)

    def is_too_costly(self, slot: int) -> bool:
        """Whether its clauses, rank or attributes overran its allowance. It matches nothing until it is updated."""
        return bool(self._own.too_costly >> slot & 1)

    def is_pending(self, slot: int) -> bool:
        return bool(self._pending >> slot & 1)

    # The rest is for `MatchTable`.

    @property
    def stages(self) -> list[tuple[Turns[Any], Callable[[int], None]]]:
        """Each queue of work, with what serves it for a number of steps."""
        return [(self._arrivals, self._admit), (self._checks.turns, self._check), (self._pairs.turns, self._pair)]

    def _admit(self, steps: int) -> None:
        self._arrivals.serve(self._prepare, steps)
        batch, self._batch = self._batch, 0
        arrived, fresh = batch & self._arriving, without(batch, self._own.admitted)
        self._other._checks.meet(fresh, self._changed.take(batch))
        self._own.admitted |= batch
        self._retire_the_costly()
        self._link(batch & self._unlinked | fresh)
        for slot in members(arrived):
            self._pairs.admit(slot)
        self._arriving, self._unlinked = self._arriving ^ arrived, without(self._unlinked, batch)
        self._news |= batch

    def _check(self, steps: int) -> None:
        self._other._news |= self._checks.serve(steps)
        self._retire_the_costly()

    def _pair(self, steps: int) -> None:
        self._news |= self._pairs.serve(steps)
        self._retire_the_costly()
        self._other._retire_the_costly()

    def take_news(self, is_all_settled: bool) -> int:
        if is_all_settled:
            self._pairs.spent.clear()
        self._publish()
        news = without(self._news & self._own.admitted, self._pending)
        self._news &= self._pending
        return news

    def refresh(self) -> None:
        """Of both sides."""
        for side in (self, self._other):
            for slot in members(side._timed):
                side._arrivals.push(side._own.parties[slot].owner, slot)
        self._pairs.renew(self._dynamic, self._other._dynamic)

    def _arrive(self, slot: int) -> None:
        self._arrivals.push(self._own.parties[slot].owner, slot)
        self._arriving |= 1 << slot
        self._pending |= 1 << slot
        self._ready = without(self._ready, 1 << slot)

    def _prepare(self, slot: int) -> None:
        own, bit = self._own, 1 << slot
        self._batch |= bit
        own.too_costly = without(own.too_costly, bit)  # Its earlier plan may have been found out since the update.
        # Linking is paid for here, so that a batch is no larger than the steps allow.
        own.meter.left -= _STEPS_TO_ADMIT + len(self._others.parties) // _PAIRS_PER_STEP + self._other._families.size
        try:
            plan = Plan(own.parties[slot], own.meter)
        except BudgetSpentError:
            own.too_costly |= bit
            return
        old = own.plans.get(slot)
        own.adopt(slot, plan)
        self._note_dynamics(slot)
        if old is None or not plan.is_like(old):
            self._families.leave(slot)
            self._checks.join(slot, self._families.join(slot, plan.residues), plan.rank)
            self._unlinked |= bit

    def _note_dynamics(self, slot: int) -> None:
        party, plan, bit = self._own.parties[slot], self._own.plans[slot], 1 << slot
        is_dynamic = (plan.reads_clock or plan.is_pairwise or bool(party.live)) and party.is_dynamic
        self._timed = self._timed | bit if plan.reads_clock else without(self._timed, bit)
        self._dynamic = self._dynamic | bit if is_dynamic else without(self._dynamic, bit)

    def _link(self, slots: int) -> None:
        if slots and self._others.admitted:
            refusing = self._other._families.refusing(slots)
            self._unfit.assign({slot: bits | self._families.refused_by(slot) for slot, bits in refusing.items()}, -1)

    def _retire_the_costly(self) -> None:
        for slot in members(self._own.too_costly & self._own.planned):
            self._retire(slot)
            self._news |= 1 << slot

    def _retire(self, slot: int) -> None:
        """Its expressions are no longer evaluated, nor any that read its live attributes."""
        self._families.leave(slot)
        self._checks.join(slot, [], None)
        self._pairs.leave(slot)
        self._own.adopt(slot, None)
        self._timed, self._dynamic = self._timed & self._own.planned, self._dynamic & self._own.planned
        if not self._arriving >> slot & 1:
            self._arrivals.discard(slot)

    def _refusing_in_turns(self, slot: int) -> int:
        return self._other._checks.refusals.inverse.lines[slot] | self._other._pairs.refusals.inverse.lines[slot]

    def _publish(self) -> None:
        self._pending = self._arriving | self._checks.waiting | self._pairs.waiting
        self._ready = without(self._own.planned, self._pending)
