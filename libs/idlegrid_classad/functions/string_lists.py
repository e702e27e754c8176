"""Functions of lists that are written as one string, such as "python, R, blast"."""

import re
from collections.abc import Callable

from idlegrid_classad.functions.kinds import as_real, truncated
from idlegrid_classad.functions.lists import SUMMARIES, Summary
from idlegrid_classad.functions.registry import builtin
from idlegrid_classad.functions.strings import WHITE_SPACE, pieces
from idlegrid_classad.limits import Meter
from idlegrid_classad.values import ERROR, UNDEFINED, Value, fold

SEPARATORS = ", "


def items_of(meter: Meter, text: str, separators: str) -> list[str]:
    return [item for piece in pieces(meter, text, separators) if (item := piece.strip(WHITE_SPACE))]


@builtin("stringListSize", takes=(str, str))
def _size(meter: Meter, text: str, separators: str = SEPARATORS) -> Value:
    return len(items_of(meter, text, separators))


@builtin("stringListsIntersect", takes=(str, str, str), strict=(ERROR, UNDEFINED))
def _intersect(meter: Meter, left: str, right: str, separators: str = SEPARATORS) -> Value:
    return not set(items_of(meter, left, separators)).isdisjoint(items_of(meter, right, separators))


def _declare_inclusion(name: str, spelling: Callable[[str], str], *, of_list: bool) -> None:
    """One undefined argument counts as an empty string, and two give undefined."""

    @builtin(name)
    def includes(meter: Meter, part: Value, whole: Value, separators: Value = UNDEFINED) -> Value:
        given = zip((part, whole, separators), ("", "", SEPARATORS), strict=True)
        match [default if value is UNDEFINED else value for value, default in given]:
            case [str(wanted), str(text), str(between)]:
                if part is UNDEFINED and whole is UNDEFINED:
                    return UNDEFINED
                parts = items_of(meter, wanted, between) if of_list else [wanted]
                if wanted and not parts:
                    return False
                return set(map(spelling, items_of(meter, text, between))).issuperset(map(spelling, parts))
        return ERROR


_declare_inclusion("stringListMember", str, of_list=False)
_declare_inclusion("stringListIMember", fold, of_list=False)
_declare_inclusion("stringListSubsetMatch", str, of_list=True)
_declare_inclusion("stringListISubsetMatch", fold, of_list=True)


def _declare_summary(name: str, summary: Summary) -> None:
    @builtin(name, takes=(str, str))
    def summarise(meter: Meter, text: str, separators: str = SEPARATORS) -> Value:
        items = items_of(meter, text, separators)
        meter.spend(4 * len(items))
        numbers = list(map(as_real, items))
        if None in numbers:
            return ERROR
        result = summary(numbers)
        if not isinstance(result, int | float):
            return result
        return truncated(result) if re.fullmatch("[-+0-9]+", "".join(items)) else float(result)


for _name, _summary in SUMMARIES.items():
    _declare_summary(f"stringList{_name.title()}", _summary)
