"""Finds `$(name)`, `$FUNCTION(...)` and `$$(...)` in a text."""

import re
from functools import lru_cache
from typing import NamedTuple

from idlegrid_model.errors import InvalidError

MAX_NESTING = 50
"""Macros within macros, whether in one text or through their definitions."""

_FUNCTIONS = "ENV|INT|REAL|STRING|EVAL|SUBSTR|CHOICE|RANDOM_CHOICE|RANDOM_INTEGER|BASENAME|DIRNAME|F(?i:[abdfnpquwx]*)"
_OPENING = re.compile(rf"\$(\$|{_FUNCTIONS}|)\(")
_PARENTHESIS = re.compile(r"[()]")
_SHORT = 2000


class Use(NamedTuple):
    function: str
    """Empty for a plain macro, and `$` for one that HTCondor fills when the job is matched."""

    body: "tuple[str | Use, ...]"
    default: "tuple[str | Use, ...] | None"
    source: str


Pieces = tuple[str | Use, ...]


def pieces_of(text: str) -> Pieces:
    return (_parse_short if len(text) <= _SHORT else _parse)(text)


def _parse(text: str) -> Pieces:
    return _pieces(text, 0, len(text), _closings(text), 0)


_parse_short = lru_cache(maxsize=1024)(_parse)


def _closings(text: str) -> dict[int, int]:
    closings, opened = {}, []
    for found in _PARENTHESIS.finditer(text):
        if found[0] == "(":
            opened.append(found.start())
        elif opened:
            closings[opened.pop()] = found.start()
    return closings


def _pieces(text: str, start: int, end: int, closings: dict[int, int], depth: int) -> Pieces:
    if depth > MAX_NESTING:
        raise InvalidError(f"the limit on macros inside each other is {MAX_NESTING}")
    pieces: list[str | Use] = []
    position = start
    while found := _OPENING.search(text, position, end):
        position = found.end()
        if (closing := closings.get(position - 1)) is not None:
            body, default = _pieces(text, position, closing, closings, depth + 1), None
            if found[1] in ("", "ENV"):
                body, default = _at_colon(body)
            pieces += [text[start : found.start()], Use(found[1], body, default, text[found.start() : closing + 1])]
            start = position = closing + 1
    return tuple(piece for piece in (*pieces, text[start:end]) if piece)


def _at_colon(body: Pieces) -> tuple[Pieces, Pieces | None]:
    for at, piece in enumerate(body):
        if isinstance(piece, str) and ":" in piece:
            before, _, after = piece.partition(":")
            return (*body[:at], before), (after, *body[at + 1 :])
    return body, None


def source_of(pieces: Pieces) -> str:
    return "".join(piece if isinstance(piece, str) else piece.source for piece in pieces)
