"""The values that an expression over the other side takes, worked out a little at a time."""

from __future__ import annotations

from idlegrid_classad.ads import EMPTY, Expression
from idlegrid_classad.limits import CHARACTERS_PER_STEP
from idlegrid_classad.matching.bitsets import members, without
from idlegrid_classad.matching.columns import StoredColumn
from idlegrid_classad.matching.costs import ALLOWANCE_PER_PARTY, MAX_ALLOWANCE, attempt, own_share
from idlegrid_classad.matching.roster import Roster
from idlegrid_classad.values import UNDEFINED, Value

_STEPS_PER_PARTY = 2


class Survey:
    """Of an expression whose references are all to TARGET. It is evaluated once for parties that look alike."""

    def __init__(self, expression: Expression, others: Roster) -> None:
        self.expression, self._others = expression, others
        self.reads = tuple([reference.name for reference in expression.references()])
        self.column = StoredColumn(others.meter)
        self.spent = 0
        """By the expression's own fault, since the survey was last complete."""

        self.users = 0
        self._answers: dict[str, Value] = {}

    def missing(self, among: int) -> int:
        return without(among, self.column.known)

    def renew(self, slots: int) -> None:
        """These parties, which are about to be admitted, are new or have changed."""
        is_complete = not self.missing(self._others.admitted)
        self.spent = 0 if is_complete else max(self.spent - ALLOWANCE_PER_PARTY * slots.bit_count(), 0)
        self.column.forget(slots)

    def advance(self, among: int, floor: int) -> bool:
        """Goes on until the meter is down to `floor`, and says whether all are known."""
        missing = self.missing(among)
        if not missing:
            return True
        meter, found = self._others.meter, {}
        for slot in members(missing):
            found[slot] = self._value(slot)
            meter.left -= _STEPS_PER_PARTY
            if meter.left <= floor or self.spent > MAX_ALLOWANCE:
                break
        self.column.store(found)
        if len(found) < missing.bit_count():
            return False
        self._answers.clear()
        return True

    def _value(self, slot: int) -> Value:
        party, meter = self._others.parties[slot], self._others.meter
        if party.live and not party.live.isdisjoint(self.reads):
            return UNDEFINED  # `Pairs` decides.
        key = repr(self._others.values(slot, self.reads))
        meter.left -= len(key) // CHARACTERS_PER_STEP
        if key in self._answers:
            return self._answers[key]
        value, cost = attempt(self.expression, EMPTY, party.ad, meter)
        self.spent += own_share(cost, self.expression, EMPTY, party, meter)
        self._answers[key] = value
        return value
