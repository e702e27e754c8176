"""Numbers, truths, sizes and expressions, as a submit file writes them."""

import math
import re
from fractions import Fraction

from idlegrid_classad import EMPTY, Budget, ClassAd, ClassAdSyntaxError, Expression, Value, parse
from idlegrid_condor.language.context import Context
from idlegrid_model.errors import InvalidError
from idlegrid_model.expressions import check_expression
from idlegrid_model.words import shortened

_INTEGER = re.compile(r"\s*[-+]?\d{1,18}\s*", re.ASCII)
_SIZE = re.compile(
    r"(\d{1,15}(?:\.\d{0,3})?|\.\d{1,3})(?:(?<=\.\d{3})\d*+)?\s*(?:([KMGTP])(?:i?B)?|(B))?", re.IGNORECASE | re.ASCII
)
_TRUTHS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}
_AMPLE = 10**9


def plain_integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def expression_of(text: str, context: Context) -> Expression:
    context.spend(10 + len(text))
    try:
        return parse(text, escapes=False)
    except ClassAdSyntaxError as error:
        hint = "; a # after a value does not start a comment" * ("#" in text)
        raise InvalidError(f"{shortened(text)!r} is not a ClassAd expression: {error}{hint}") from None


def checked_expression(text: str, context: Context) -> Expression:
    """For the grid to evaluate."""
    return check_expression(str(expression_of(text, context)), "")


def evaluate(expression: Expression, context: Context, my: ClassAd | None = None) -> Value:
    budget = Budget(_AMPLE)
    value = expression.evaluate(my or EMPTY, budget=budget)
    context.spend(_AMPLE - budget.left)
    return value


def as_number(value: Value, text: str) -> int | float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise InvalidError(f"{shortened(text)!r} is not a number")
    return value


def integer_of(text: str, context: Context) -> int:
    if (plain := plain_integer(text)) is not None:
        return plain
    return int(as_number(evaluate(expression_of(text, context), context), text))


def plain_truth(text: str) -> bool | None:
    return _TRUTHS.get(text.lower())


def truth_of(text: str, context: Context) -> bool:
    if (plain := plain_truth(text)) is not None:
        return plain
    value = evaluate(expression_of(text, context), context)
    if not isinstance(value, int | float):
        raise InvalidError(f"{shortened(text)!r} is neither true nor false")
    return bool(value)


def plain_size(text: str, unit: int) -> int | None:
    """So many of `unit` bytes, which is also what a bare number counts; rounded up from three decimals."""
    if (found := _SIZE.fullmatch(text)) is None:
        return None
    typed_unit = 1 << 10 * ("KMGTP".index(found[2].upper()) + 1) if found[2] else 1 if found[3] else unit
    return math.ceil(Fraction(found[1]) * typed_unit / unit)
