"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from dataclasses import dataclass

from idlegrid_condor.language import marks
from idlegrid_condor.language.lines import BLANKS
from idlegrid_condor.language.macros import Macros
from idlegrid_condor.language.quantities import plain_truth
from idlegrid_model.errors import InvalidError
from idlegrid_model.words import shortened

VERSION = (25, 7, 2)
"""The release of HTCondor that `if version` takes the reader for."""

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_VERSION = re.compile(r"version\s*([<>=]=?|!=)\s*(\d{1,9}(?:\.\d{1,9}){1,2})", re.IGNORECASE | re.ASCII)
_DEFINED = re.compile(r"defined(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


@dataclass
class _Block:
    place: str
    is_active: bool
    is_decided: bool
    has_else: bool = False


class Branches:
    """Of one file."""

    def __init__(self, macros: Macros) -> None:
        self._macros = macros
        self._open: list[_Block] = []

    @property
    def is_active(self) -> bool:
        return not self._open or self._open[-1].is_active

    def take(self, keyword: str, condition: str, place: str) -> None:
        if keyword in ("if", "elif") and not condition:
            raise InvalidError(f"{keyword} needs a condition")
        if keyword == "if":
            self._open.append(_Block(place, is_active=False, is_decided=not self.is_active))
        elif not self._open:
            raise InvalidError(f"this {keyword} has no if")
        block = self._open[-1]
        if keyword == "endif":
            self._open.pop()
            return
        if block.has_else:
            raise InvalidError(f"this {keyword} comes after the else")
        block.has_else = keyword == "else"
        block.is_active = not block.is_decided and (block.has_else or self._holds(condition, place))
        block.is_decided |= block.is_active

    def close(self) -> None:
        if self._open:
            raise InvalidError(f"{self._open[-1].place}: this if has no endif")

    def _holds(self, condition: str, place: str) -> bool:
        text = marks.without_cluster(self._macros.expand(condition, place)).strip(BLANKS)
        return self._test(text.removeprefix("!").strip(BLANKS)) != text.startswith("!")

    def _test(self, text: str) -> bool:
        if (truth := plain_truth(text or "false")) is not None:
            return truth
        if _NUMBER.fullmatch(text):
            return float(text) != 0
        if found := _VERSION.fullmatch(text):
            asked = tuple(map(int, found[2].split(".")))
            return bool(_COMPARISONS[found[1]](VERSION[: len(asked)], asked))
        if found := _DEFINED.fullmatch(text):
            name = found[1] or ""
            is_macro = _NAME.fullmatch(name) and plain_truth(name) is None
            return self._macros.is_defined(name) if is_macro else bool(name)
        raise InvalidError(
            f"{shortened(text)!r} is not a condition: if takes true, false, a number, `defined NAME` or"
            " `version >= 8.1`. For an expression, put it in a macro and write if $INT(NAME)"
        )
