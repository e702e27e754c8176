"""A submit description's macros, of which commands are some. They are expanded when they are used, not when set."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from idlegrid_condor.language import marks
from idlegrid_condor.language.commands import key_of
from idlegrid_condor.language.context import CHARACTERS_PER_UNIT, Context
from idlegrid_condor.language.macro_functions import OpaqueError, call
from idlegrid_condor.language.macro_syntax import MAX_NESTING, Pieces, Use, pieces_of, source_of
from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import MIB
from idlegrid_model.words import shortened

MAX_CHARACTERS = 4 * MIB
MAX_USES = 50_000
"""Of macros, in the expansion of one text."""

_NAME = re.compile(r"[\w./]*", re.ASCII)
_NUMBERS = {
    "process": marks.PROCESS,
    "procid": marks.PROCESS,
    "step": marks.STEP,
    "row": marks.ROW,
    "itemindex": marks.ROW,
}
_BEFORE_QUEUE = {marks.PROCESS: "0", marks.STEP: "0", marks.ROW: "0"}


class Definition(NamedTuple):
    name: str
    """As it was typed."""

    text: str
    place: str


class Macros:
    """Its tables are by lower-case name."""

    def __init__(self, context: Context, built_in: Mapping[str, str]) -> None:
        self.context = context
        self.definitions: dict[str, Definition] = {}
        self.used: set[str] = set()
        self.since_queue: list[str] = []
        self.built_in = dict(built_in)
        self._replaced: dict[str, str] = {}
        self._job: Mapping[str, str] = _BEFORE_QUEUE
        self._place = ""
        self._text = ""
        self._within: list[str] = []
        self._uses = 0

    def define(self, name: str, text: str, place: str) -> None:
        if marks.EDGE in text or marks.EDGE in name:
            raise InvalidError("this is not text: it has a NUL character")
        key = key_of(name)
        if "$" in text:
            self._start(place)
            text = self._joined([self._settled(piece, key) for piece in self._parse(text)])
        self.definitions[key] = Definition(name, text, place)
        self.since_queue.append(key)

    def expand(self, text: str, place: str, job: Mapping[str, str] = _BEFORE_QUEUE) -> str:
        """`job` has the numbers and the item of one job, or marks for them."""
        if "$" not in text:
            return text
        self._start(place, job)
        self._text = text
        return self._expand(self._parse(text))

    def is_defined(self, name: str) -> bool:
        self._start(self._place)
        return bool(self._raw(key_of(name)))

    def value(self, name: str) -> str | None:
        """For a function, in the middle of an expansion. None if there is no such macro."""
        key = key_of(name)
        text = self._raw(key)
        if text is None or "$" not in text:
            return text
        if key in self._within:
            raise InvalidError(f"the macro {shortened(name)} is defined in terms of itself")
        self._within.append(key)
        expanded = self._expand(self._parse(text))
        self._within.pop()
        return expanded

    def initialdir(self) -> str:
        """Empty while that is itself being expanded."""
        key = next((key for key in ("initialdir", "initial_dir") if key in self.definitions or key in self._job), None)
        if key is None or key in self._within or self._raw(key) == self._text:
            return ""
        return self.value(key) or ""

    @property
    def is_sketching(self) -> bool:
        """The expansion is for many jobs at once."""
        return marks.EDGE in self._job[marks.PROCESS]

    def _start(self, place: str, job: Mapping[str, str] = _BEFORE_QUEUE) -> None:
        self._place, self._job, self._within, self._uses = place, job, [], 0

    def _parse(self, text: str) -> Pieces:
        self.context.spend(1 + text.count("("))
        return pieces_of(text)

    def _raw(self, key: str) -> str | None:
        self.used.add(key)
        if key in self._job:
            return self._job[key]
        if key in self.definitions:
            return self.definitions[key].text
        return self._job[_NUMBERS[key]] if key in _NUMBERS else self.built_in.get(key, self._replaced.get(key))

    def _expand(self, pieces: Pieces) -> str:
        texts, length = [], 0
        for piece in pieces:
            texts.append(piece if isinstance(piece, str) else self._use(piece))
            if (length := length + len(texts[-1])) > MAX_CHARACTERS:
                break
        return self._joined(texts)

    def _joined(self, texts: list[str]) -> str:
        if (length := sum(map(len, texts))) > MAX_CHARACTERS:
            raise TooLargeError(f"the limit on a macro's value is {MAX_CHARACTERS:,} characters")
        self.context.spend(length // CHARACTERS_PER_UNIT)
        return "".join(texts)

    def _use(self, use: Use) -> str:
        self._uses += 1
        if self._uses > MAX_USES:
            raise TooLargeError(f"the limit on macros in one value is {MAX_USES:,}, with those that they use")
        # Text that is nested counts toward the depth too, or the two kinds would multiply.
        self._within.append("")
        if len(self._within) > 2 * MAX_NESTING:
            raise InvalidError(f"the limit on macros inside each other is {MAX_NESTING}")
        text = self._resolve(use, self._expand(use.body))
        self._within.pop()
        return text

    def _resolve(self, use: Use, body: str) -> str:
        if marks.varies(body):
            return marks.OPAQUE
        marks.without_cluster(body)
        if use.function == "ENV":
            return self._variable(body, use.default)
        if use.function:
            try:
                return call(use.function, body, self)
            except OpaqueError:
                return marks.OPAQUE
        if not _NAME.fullmatch(body):
            return f"$({body})" if use.default is None else f"$({body}:{self._expand(use.default)})"
        return "$" if body.upper() == "DOLLAR" else self._macro(body, use.default)

    def _macro(self, name: str, default: Pieces | None) -> str:
        value = self.value(name)
        if default is not None and not self._raw(key_of(name)):
            return self._expand(default)
        if value is None:
            message = f"$({shortened(name)}) is not defined, and stands for nothing"
            self.context.warn(self._place, message, topic=message.lower())
        return value or ""

    def _variable(self, name: str, default: Pieces | None) -> str:
        if (value := self.context.folder.variable(name)) is not None:
            return value.replace(marks.EDGE, "")
        return "UNDEFINED" if default is None else self._expand(default)

    def _settled(self, piece: str | Use, key: str) -> str:
        """In a macro's new text, its own name stands for its old text."""
        if isinstance(piece, str):
            return piece
        old = self.definitions.get(key)
        name, comma, rest = source_of(piece.body).partition(",")
        if key_of(name) != key or piece.function in ("ENV", "$") or (piece.function and old is None):
            inner = [self._settled(each, key) for each in piece.body]
            if piece.default is not None:
                inner += [":", *(self._settled(each, key) for each in piece.default)]
            return self._joined([f"${piece.function}(", *inner, ")"])
        if piece.function and old is not None:
            # A function takes a name, so the old text is kept under one of its own.
            self._replaced[kept := f"{key}#{len(self._replaced)}"] = old.text
            return f"${piece.function}({kept}{comma}{rest})"
        return old.text if old and old.text else source_of(piece.default or ())
