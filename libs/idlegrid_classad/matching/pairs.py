"""The pairs that are evaluated one by one: a party reads a live attribute, or has a clause that does not fold."""

from __future__ import annotations

from collections import Counter

from idlegrid_classad.ads import Expression
from idlegrid_classad.matching.bitsets import Relation, members, set_of, without
from idlegrid_classad.matching.columns import StoredColumn
from idlegrid_classad.matching.costs import ALLOWANCE_PER_PARTY, TURN, allowance, attempt, own_share
from idlegrid_classad.matching.roster import Roster
from idlegrid_classad.matching.turns import Turns
from idlegrid_classad.syntax import List, Reference, Scope
from idlegrid_classad.values import Value, truth

_STEPS_PER_PAIR = 4


class Pairs:
    """Those of one side. A pair is refused until it is evaluated, in the turn of the party that makes it needed."""

    peer: Pairs

    def __init__(self, own: Roster, others: Roster) -> None:
        self._own, self._others = own, others
        self.refusals = Relation()
        self.scores: dict[int, StoredColumn] = {}
        self.turns: Turns[int] = Turns(own.meter)
        self.waiting = 0
        """The pairwise parties that have yet to go through the other side for the first time."""

        self.spent: Counter[int] = Counter()
        self._to_read: Counter[int] = Counter()
        self._to_be_read_by: Counter[int] = Counter()
        self._news = 0

    def _read_by(self, slot: int) -> int:
        """Those that a party's expressions are evaluated against."""
        plan = self._own.plans.get(slot)
        if plan is None:
            return 0
        return self._others.admitted & (-1 if plan.is_pairwise else self._others.live.under(plan.reads))

    def _reading(self, slot: int) -> int:
        """Those whose expressions are evaluated against a party."""
        if self._own.too_costly >> slot & 1:
            return 0
        return self._others.pairwise | self._others.readers.under(self._own.parties[slot].live)

    def admit(self, slot: int) -> None:
        self._redo(slot, -1)
        if self._own.pairwise >> slot & 1 and self._others.admitted:
            self.waiting |= 1 << slot

    def reconsider(self, slot: int, changed: set[str]) -> None:
        """Attributes have changed that no plan reads, though one of the expressions behind a pair still may."""
        paired = self._read_by(slot) | self._reading(slot)
        if paired and not self._own.parties[slot].may_read(changed):
            paired = set_of([other for other in members(paired) if self._others.parties[other].may_read(changed)])
        if paired:
            self._redo(slot, paired)

    def _redo(self, slot: int, within: int) -> None:
        """Refuses the party's pairs with those `within` until they have been evaluated again."""
        read, reading = self._read_by(slot) & within, self._reading(slot) & within
        for relation, pairs in ((self.refusals, read), (self.peer.refusals.inverse, reading)):
            if pairs or relation.lines.get(slot):
                relation.assign({slot: pairs}, within)
        self._queue(slot, read, reading)

    def renew(self, own: int, others: int) -> None:
        """Has these parties' pairs evaluated again, and keeps the old answers meanwhile.

        A party that is still at work is left for next time, or it might never get to the end.
        """
        busy = {side: set_of(list(side._to_read)) for side in (self, self.peer)}
        for side, slots in ((self, own), (self.peer, others)):
            for slot in members(without(slots, busy[side])):
                read, reading = side._read_by(slot), side._reading(slot)
                if not side._own.pairwise >> slot & 1:
                    read = without(read, busy[side.peer])
                side._queue(slot, read, without(reading, busy[side.peer] & side._others.pairwise))

    def leave(self, slot: int) -> None:
        for table in (self.scores, self.spent, self._to_read, self._to_be_read_by):
            table.pop(slot, None)
        self.turns.discard(slot)
        self.waiting = without(self.waiting, 1 << slot)

    def serve(self, steps: int) -> int:
        """Returns the parties of this side that may have gained partners."""
        self.turns.serve(self._advance, steps)
        news, self._news = self._news, 0
        return news

    def _queue(self, slot: int, read: int, reading: int) -> None:
        if not (read or reading):
            return
        bit, pairwise = 1 << slot, reading & self._others.pairwise
        self._own.meter.left -= 2 * (read.bit_count() + reading.bit_count())
        if not self._own.pairwise & bit:
            for other in members(without(read, self._others.too_costly)):
                self.peer._expect(other, 0, bit)
            read = 0
        for other in members(pairwise):
            self.peer._expect(other, bit, 0)
        self._expect(slot, read, reading ^ pairwise)

    def _expect(self, slot: int, read: int, reading: int) -> None:
        if read or reading:
            self._to_read[slot] |= read
            self._to_be_read_by[slot] |= reading
            self.turns.push(self._own.parties[slot].owner, slot)
            # Parties that come and go while it is at work must not wear its allowance down.
            self.spent[slot] = max(self.spent[slot] - ALLOWANCE_PER_PARTY * (read | reading).bit_count(), 0)

    def _advance(self, slot: int) -> None:
        floor = self._own.meter.left - TURN
        read = self._to_read.pop(slot, 0) & self._read_by(slot)
        reading = self._to_be_read_by.pop(slot, 0) & self._others.planned
        read = self._work(slot, read, floor, is_reader=True)
        if not read:
            reading = self._work(slot, reading, floor, is_reader=False)
        if self._own.too_costly >> slot & 1:
            return
        if read or reading:
            self._to_read[slot], self._to_be_read_by[slot] = read, reading
            self.turns.push(self._own.parties[slot].owner, slot)
        else:
            self.spent.pop(slot, None)
        if not read:
            self.waiting = without(self.waiting, 1 << slot)

    def _work(self, slot: int, others: int, floor: int, is_reader: bool) -> int:
        """Returns those that are left."""
        others = without(others, self._others.too_costly)
        verdicts: dict[int, bool] = {}
        for other in members(others):
            if self._own.too_costly >> slot & 1 or (verdicts and self._own.meter.left <= floor):
                break
            verdicts[other] = self._judge(slot, other, True) if is_reader else self.peer._judge(other, slot, False)
        done, refused = set_of(list(verdicts)), set_of([other for other, holds in verdicts.items() if not holds])
        relation = self.refusals if is_reader else self.peer.refusals.inverse
        if done:
            if relation.lines[slot] & (done ^ refused):
                self._news |= 1 << slot
            relation.assign({slot: refused}, done)
        return others ^ done

    def _judge(self, slot: int, other: int, in_turn: bool) -> bool:
        """Whether a party's clauses hold for another. Its rank of the other is stored on the way."""
        party, plan = self._own.parties[slot], self._own.plans[slot]
        live = self._others.parties[other].live.intersection(plan.reads)
        self._own.meter.left -= _STEPS_PER_PAIR
        if party.rank is not None and (live or plan.is_rank_unfolded):
            if slot not in self.scores:
                self.scores[slot] = StoredColumn(self._own.meter)
            self.scores[slot].store({other: self._evaluate(party.rank, slot, other, live, in_turn)})
        demand = party.demand(self._own.meter) if live else plan.unfolded_demand
        return truth(self._evaluate(demand, slot, other, live, in_turn)) is True

    def _evaluate(self, expression: Expression, slot: int, other: int, live: frozenset[str], in_turn: bool) -> Value:
        """Each party is charged what its own expressions cost when the other is harmless."""
        reader, read, meter = self._own.parties[slot], self._others.parties[other], self._own.meter
        value, cost = attempt(expression, reader.ad, read.ad, meter)
        self._charge(slot, own_share(cost, expression, reader.ad, read, meter), in_turn)
        if live and cost > ALLOWANCE_PER_PARTY:
            attributes = Expression(List(tuple([Reference(name, Scope.MY) for name in live])))
            self.peer._charge(other, own_share(cost, attributes, read.ad, reader, meter), not in_turn)
        return value

    def _charge(self, slot: int, steps: int, in_turn: bool) -> None:
        # Out of its turn there is no telling where a pass through the other side ends, so only the excess counts.
        self.spent[slot] += steps if in_turn else max(steps - ALLOWANCE_PER_PARTY, 0)
        if self.spent[slot] > allowance(len(self._others.parties)):
            self._own.too_costly |= 1 << slot
