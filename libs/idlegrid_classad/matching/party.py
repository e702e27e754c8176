"""A job or a machine, as the table sees it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from idlegrid_classad.ads import ClassAd, Expression
from idlegrid_classad.limits import Budget, BudgetSpentError
from idlegrid_classad.matching.folding import Folder, UnfoldableError, is_constant, value_of
from idlegrid_classad.syntax import Logical, Reference, Scope
from idlegrid_classad.values import SCALARS, Value

_STEPS_FOR_VALUES = 1_000
_STEPS_TO_COMPILE_A_CLAUSE = 30
_SHORT_TEXT, _SHORT_LIST = 24, 3
_NO_NAMES: frozenset[str] = frozenset()


class Party:
    def __init__(self, ad: ClassAd, clauses: tuple[Expression, ...], rank: Expression | None, owner: str) -> None:
        self.ad, self.clauses, self.rank, self.owner = ad, clauses, rank, owner
        self._demand: Expression | None = None
        is_plain = SCALARS.issuperset(map(type, ad.by_key.values()))
        self.values: Mapping[str, Value] = ad.by_key if is_plain else _values(ad)
        """The attributes that are the same whoever reads them, by lower-cased name."""

        self.live = _NO_NAMES if is_plain else frozenset(ad.by_key.keys() - self.values.keys())
        """The other attributes. Whoever reads one is evaluated against this party alone."""

    def demand(self, meter: Budget) -> Expression:
        """All its clauses in one."""
        if self._demand is None:
            self._demand = conjunction(self.clauses)
            meter.left -= _STEPS_TO_COMPILE_A_CLAUSE * len(self.clauses)
        return self._demand

    @cached_property
    def harmless(self) -> ClassAd:
        """Its ad, less whatever could make an ordinary expression costly."""
        if self.values is self.ad.by_key and all(_shortened(value) is value for value in self.values.values()):
            return self.ad
        return ClassAd({name: _shortened(value) for name, value in self.values.items()})

    @cached_property
    def is_dynamic(self) -> bool:
        return any(expression.is_dynamic for expression in self._expressions())

    def may_read(self, names: set[str]) -> bool:
        """Whether its expressions may read any of these attributes, on either side."""
        return self.is_dynamic or not self._mentions.isdisjoint(names)

    @cached_property
    def _mentions(self) -> set[str]:
        return {read.name for expression in self._expressions() for read in expression.references()}

    def _expressions(self) -> list[Expression]:
        return [*self.clauses, *([] if self.rank is None else [self.rank]), *(self.ad[name] for name in self.live)]

    def differences(self, other: Party) -> set[str]:
        """The names of the attributes that are not the same in both."""
        theirs = other.values
        names = {name for name, value in self.values.items() if not _is_same(value, theirs.get(name))}
        names |= theirs.keys() - self.values.keys()
        names |= self.live ^ other.live
        return names | {name for name in self.live & other.live if self.ad[name] != other.ad[name]}


def conjunction(clauses: Iterable[Expression]) -> Expression:
    return Expression(Logical("&&", tuple([clause.node for clause in clauses])))


def _values(ad: ClassAd) -> dict[str, Value]:
    values = {name: value for name, value in ad.by_key.items() if type(value) in SCALARS}
    budget = Budget(_STEPS_FOR_VALUES)
    for name in ad.by_key:
        if name not in values and (value := _value(ad, name, budget)) is not None:
            values[name] = value
    return values


def _value(ad: ClassAd, name: str, budget: Budget) -> Value | None:
    if (constant := ad.constant(name)) is not None:
        return constant
    if is_constant(ad[name].node):
        return value_of(ad[name].node)
    if any(read.scope is Scope.TARGET for read in ad[name].references()):
        return None
    with suppress(UnfoldableError, BudgetSpentError):
        folder = Folder(ad, {}, budget)
        folded = folder.fold(Reference(name, Scope.MY))
        if is_constant(folded) and not folder.reads_clock:
            return value_of(folded)
    return None


def _is_same(value: Value, other: Value | None) -> bool:
    # Python holds 1, 1.0 and True to be equal, and so 0.0 and -0.0; ClassAds can tell them apart.
    if value is other:
        return True
    return type(value) is type(other) and (value == other if type(value) in (int, str) else repr(value) == repr(other))


def _shortened(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple([_shortened(item) for item in value[:_SHORT_LIST] if not isinstance(item, tuple)])
    return value[:_SHORT_TEXT] if isinstance(value, str) else value
