"""Puts values into a bash script so that they arrive literally, however their placeholders are quoted.

A value that bash could misread is assigned to a variable ahead of the script, and the placeholder becomes a
reference to it. So even if the quoting around a placeholder were misjudged, a value would not run as code.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from idlegrid_model.errors import InvalidError
from idlegrid_model.placeholders import split

_HARMLESS = re.compile(r"[\w./+:@%-]+")
_OPEN_ENDED = re.compile(r"(?:\$\w+|\\)\Z")
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*((?:'[^']*'|\"[^\"]*\"|\\.|[^\s;&|<>()'\"\\])+)")
_SLOT = "\0"


class Quoting(Enum):
    """The quoting in force at a placeholder, and how to refer to a variable there."""

    BARE = '"${%s}"'
    DOUBLE = "${%s}"
    SINGLE = "'\"${%s}\"'"
    ANSI = "'\"${%s}\"$'"
    VERBATIM = ""
    """A here-document with a quoted delimiter, where bash expands nothing."""


def fill_script(script: str, values: Mapping[str, str]) -> str:
    parts = list(split(script, tuple(values)))
    variables: dict[str, str] = {}
    for slot, quoting in enumerate(_quotings(tuple(parts[::2]))):
        before, name = parts[2 * slot : 2 * slot + 2]
        value = values[name]
        if quoting is Quoting.VERBATIM:
            if "\n" in value or value.lstrip("\t") in map(_unquoted, _HERE_DOCUMENT.findall(script)):
                raise InvalidError(f"{{{name}}} is {value[:40]!r}, which could end the quoted here-document early")
        elif not _HARMLESS.fullmatch(value) or _OPEN_ENDED.search(before):
            value = quoting.value % variables.setdefault(value, f"idlegrid_{len(variables)}")
            parts[2 * slot] = _without_dangling_backslash(before, quoting)
        parts[2 * slot + 1] = value
    return "".join(f"{variable}={shlex.quote(value)}; " for value, variable in variables.items()) + "".join(parts)


def _without_dangling_backslash(text: str, quoting: Quoting) -> str:
    """A lone backslash before a placeholder would escape the reference that replaces it."""
    backslashes = len(text) - len(text.rstrip("\\"))
    return text + "\\" if backslashes % 2 and quoting is not Quoting.SINGLE else text


def _unquoted(word: str) -> str:
    return re.sub(r"""['"\\]""", "", word)


@lru_cache(maxsize=1024)
def _quotings(literals: tuple[str, ...]) -> list[Quoting]:
    return _Scanner(_SLOT.join(literals)).scan()


@dataclass(frozen=True, slots=True)
class _Frame:
    quoting: Quoting
    closer: str
    arithmetic: bool = False


_OPENERS = {
    "$((": _Frame(Quoting.DOUBLE, "))", arithmetic=True),
    "$(": _Frame(Quoting.BARE, ")"),
    "`": _Frame(Quoting.BARE, "`"),
}
_BARE_OPENERS = {
    **_OPENERS,
    "((": _OPENERS["$(("],
    "(": _OPENERS["$("],
    "$'": _Frame(Quoting.ANSI, "'"),
    "'": _Frame(Quoting.SINGLE, "'"),
    '"': _Frame(Quoting.DOUBLE, '"'),
}
_ARITHMETIC_OPENERS = {**_OPENERS, "(": _Frame(Quoting.DOUBLE, ")", arithmetic=True)}


class _Scanner:
    """Follows bash's quoting through a script, and notes it at each slot."""

    def __init__(self, text: str, quoting: Quoting = Quoting.BARE) -> None:
        self._text = text
        self._at = 0
        self._frames = [_Frame(quoting, closer="")]
        self._delimiters: list[str] = []
        self._found: list[Quoting] = []

    def scan(self) -> list[Quoting]:
        while self._at < len(self._text):
            self._step(self._frames[-1])
        return self._found

    def _step(self, frame: _Frame) -> None:
        if self._take(_SLOT):
            self._found.append(frame.quoting)
        elif frame.closer and self._take(frame.closer):
            self._frames.pop()
        elif frame.quoting is not Quoting.SINGLE and self._take("\\"):
            self._at += not self._text.startswith(_SLOT, self._at)
        elif not (self._open(frame) or (frame.quoting is Quoting.BARE and self._line_syntax())):
            self._at += 1

    def _take(self, token: str) -> bool:
        found = self._text.startswith(token, self._at)
        self._at += len(token) * found
        return found

    def _take_line(self) -> str:
        end = self._text.find("\n", self._at)
        line = self._text[self._at : end if end >= 0 else None]
        self._at += len(line)
        return line

    def _open(self, frame: _Frame) -> bool:
        by_quoting = {Quoting.BARE: _BARE_OPENERS, Quoting.DOUBLE: _OPENERS}
        openers = _ARITHMETIC_OPENERS if frame.arithmetic else by_quoting.get(frame.quoting, {})
        for opener, inner in openers.items():
            if self._take(opener):
                self._frames.append(inner)
                return True
        return False

    def _line_syntax(self) -> bool:
        """Comments and here-documents, in which quotes mean nothing."""
        starts_word = self._at == 0 or self._text[self._at - 1] in " \t\n;&|("
        if starts_word and self._take("#"):
            self._found += [Quoting.BARE] * self._take_line().count(_SLOT)
        elif match := _HERE_DOCUMENT.match(self._text, self._at):
            self._delimiters.append(match[1])
            self._found += [Quoting.VERBATIM] * match[1].count(_SLOT)
            self._at = match.end()
        elif self._delimiters and self._take("\n"):
            self._here_document(self._delimiters.pop(0))
        else:
            return self._take("<<<")
        return True

    def _here_document(self, word: str) -> None:
        delimiter = _unquoted(word)
        body = ""
        while self._at < len(self._text) and (line := self._take_line()).lstrip("\t") != delimiter:
            body += line + "\n"
            self._take("\n")
        if delimiter == word:
            self._found += _Scanner(body, Quoting.DOUBLE).scan()
        else:
            self._found += [Quoting.VERBATIM] * body.count(_SLOT)
        self._found += [Quoting.VERBATIM] * delimiter.count(_SLOT)
