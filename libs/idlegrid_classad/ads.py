"""Expressions, and the ads that hold them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from idlegrid_classad import analysis
from idlegrid_classad.limits import MAX_STEPS, Budget, BudgetSpentError, LimitError, Meter
from idlegrid_classad.scopes import Program
from idlegrid_classad.syntax import WHOLE_ADS, Literal, Logical, Node, Reference
from idlegrid_classad.unparse import is_identifier, unparse
from idlegrid_classad.values import ERROR, SCALARS, UNDEFINED, AdValue, Table, Tree, Value, node_of, truth


class ClassAd(Table, Mapping[str, "Expression"]):
    """Immutable, with names that ignore case. It takes expressions or plain values; a str is a string value."""

    __slots__ = ()

    def __init__(self, attributes: Mapping[str, object] | None = None) -> None:
        if isinstance(attributes, ClassAd):
            self.by_key, self.spellings = attributes.by_key, attributes.spellings
        else:
            super().__init__(attributes or {})

    def __getitem__(self, name: str) -> Expression:
        value = self.by_key[name.lower()]
        if type(value) in SCALARS:
            return Expression.of(value)
        expression = self.by_key[name.lower()] = Expression.of(value)
        return expression

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self.by_key

    def __iter__(self) -> Iterator[str]:
        return iter(self.spellings.values())

    def __len__(self) -> int:
        return len(self.by_key)

    def __or__(self, other: Mapping[str, object]) -> ClassAd:
        over = ClassAd(other)
        merged = ClassAd.__new__(ClassAd)
        merged.by_key, merged.spellings = self.by_key | over.by_key, self.spellings | over.spellings
        return merged

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassAd) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(self._contents())

    def __str__(self) -> str:
        return unparse(node_of(AdValue(self, self, self)))

    def __repr__(self) -> str:
        return f"<ClassAd {self}>"

    def constant(self, name: str) -> Value | None:
        """The value of a plain scalar or a literal; UNDEFINED if it is absent; None if it must be evaluated."""
        value: Value = self.by_key.get(name.lower(), UNDEFINED)
        if type(value) in SCALARS:
            return value
        node = value.node if isinstance(value, Tree) else self[name].node
        return node.value if isinstance(node, Literal) else None

    def evaluate(self, name: str, target: ClassAd | None = None, budget: Budget | None = None) -> Value:
        value = self.constant(name)
        if value is not None:
            return value
        return _evaluate(self[name], self, EMPTY if target is None else target, budget, name.lower())

    def _contents(self) -> frozenset[tuple[str, Expression]]:
        return frozenset((key, self[key]) for key in self.spellings)


EMPTY = ClassAd()


class Expression(Program):
    """Immutable. Two are equal if their canonical texts are."""

    __slots__ = ("_clauses", "_is_dynamic", "_references", "_text")

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._text: str | None = None
        self._clauses: tuple[Expression, ...] | None = None
        self._references: frozenset[Reference] | None = None
        self._is_dynamic: bool | None = None

    @staticmethod
    def of(value: object) -> Expression:
        """From a bool, int, float, str, list, tuple or mapping; None is undefined."""
        return value if isinstance(value, Expression) else Expression(node_of(value))

    def __str__(self) -> str:
        if self._text is None:
            self._text = unparse(self.node)
        return self._text

    def __repr__(self) -> str:
        return f"<Expression {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[type[Expression], tuple[Node]]:
        return Expression, (self.node,)

    def evaluate(self, my: ClassAd = EMPTY, target: ClassAd = EMPTY, budget: Budget | None = None) -> Value:
        """ERROR if it passes one of the limits. Raises `BudgetSpentError` if it is the budget that runs out."""
        return _evaluate(self, my, target, budget)

    def evaluate_within(self, steps: int, my: ClassAd) -> Value:
        """With so many steps more than the limit, for an ad that is as much larger than usual."""
        return _evaluate(self, my, EMPTY, None, most=MAX_STEPS + steps)

    def holds(self, my: ClassAd = EMPTY, target: ClassAd = EMPTY, budget: Budget | None = None) -> bool:
        """Whether it is true, or a number other than zero."""
        return truth(_evaluate(self, my, target, budget)) is True

    def clauses(self) -> tuple[Expression, ...]:
        """The operands of its outermost `&&`, or else itself."""
        if not (isinstance(self.node, Logical) and self.node.operator == "&&"):
            return (self,)
        if self._clauses is None:
            self._clauses = tuple(map(Expression, self.node.operands))
        return self._clauses

    def references(self) -> frozenset[Reference]:
        """The attributes of the two ads that it names itself, in lower case."""
        if self._references is None:
            self._references = analysis.references(self.node)
        return self._references

    @property
    def is_dynamic(self) -> bool:
        """Whether it may depend on more than its references: the time, chance, or names found only as it runs."""
        if self._is_dynamic is None:
            self._is_dynamic = analysis.is_dynamic(self.node)
        return self._is_dynamic

    def unknown_functions(self) -> list[str]:
        return analysis.unknown_functions(self.node)


def is_attribute_name(text: str) -> bool:
    """Whether an expression can name it without quotes, and without meaning something else by it."""
    return is_identifier(text) and text.lower() not in WHOLE_ADS


def _evaluate(
    program: Program, my: ClassAd, target: ClassAd, budget: Budget | None, key: str = "", most: int = MAX_STEPS
) -> Value:
    """`key` names the attribute of `my` that the program is, if it is one."""
    allowed = most if budget is None or budget.left > most else budget.left
    meter = Meter(allowed)
    if key:
        meter.pending.append((id(my), id(my), key))
    try:
        return program.run(AdValue(my, my, target), meter)
    except LimitError:
        if meter.left < 0 and allowed < most:
            raise BudgetSpentError from None
        return ERROR
    finally:
        if budget is not None:
            budget.left -= min(budget.left, allowed - max(meter.left, 0) + meter.overdraft)
