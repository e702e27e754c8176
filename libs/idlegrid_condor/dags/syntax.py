"""A DAG file's text as statements, and a statement as words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from idlegrid_model.errors import InvalidError
from idlegrid_model.words import shortened

FORMS = {
    "JOB": "NAME FILE [DIR FOLDER] [NOOP] [DONE]",
    "NODE": "NAME FILE [DIR FOLDER] [NOOP] [DONE]",
    "FINAL": "NAME FILE [DIR FOLDER] [NOOP]",
    "SUBDAG": "EXTERNAL NAME FILE [DIR FOLDER] [NOOP] [DONE]",
    "SPLICE": "NAME FILE [DIR FOLDER]",
    "SUBMIT-DESCRIPTION": "NAME {, then its commands, and } on a line of its own",
    "INCLUDE": "FILE",
    "PARENT": "NODE... CHILD NODE...",
    "VARS": 'NODE [PREPEND | APPEND] NAME="VALUE"...',
    "SCRIPT": "[DEFER STATUS SECONDS] [DEBUG FILE STDOUT|STDERR|ALL] PRE|POST NODE PROGRAM [ARGUMENT...]",
    "RETRY": "NODE TIMES [UNLESS-EXIT STATUS]",
    "PRE_SKIP": "NODE STATUS",
    "ABORT-DAG-ON": "NODE STATUS [RETURN STATUS]",
    "PRIORITY": "NODE NUMBER",
    "CATEGORY": "NODE CATEGORY",
    "MAXJOBS": "CATEGORY NUMBER",
    "DONE": "NODE",
    "CONFIG": "FILE",
    "ENV": "GET NAME..., or ENV SET NAME=VALUE;NAME=VALUE",
}
"""The keywords that are understood, each with what follows it."""

IGNORED = {
    "DOT": "`idlegrid graph` draws a DAG",
    "NODE_STATUS_FILE": "`idlegrid status` shows the nodes",
    "JOBSTATE_LOG": "`idlegrid events` shows what has happened",
    "SAVE_POINT_FILE": "`idlegrid retry` reruns what did not succeed",
    "SET_JOB_ATTR": "the DAG is not itself a job",
}
REFUSED = {
    "SERVICE": "no node can run beside a DAG without being part of it",
    "PROVISIONER": "no node can prepare machines for a DAG",
    "REJECT": "it marks the file as one that is not to be run",
    "WEAK": "a node runs only if all of its parents have succeeded",
    "TOLERANCE": "a node fails if any of its jobs does",
    "DATA": "make the transfer a JOB",
    **dict.fromkeys(("CONNECT", "PIN_IN", "PIN_OUT"), "join whole splices with PARENT and CHILD, or use INCLUDE"),
}
KEYWORDS = {keyword.replace("-", "_"): keyword for keyword in (*FORMS, *IGNORED, *REFUSED)}

_WITH_DESCRIPTIONS = ("JOB", "NODE", "FINAL", "SUBMIT-DESCRIPTION")
_OPENING = re.compile(r"(\S+)\s+(?:\{|@=(\S+))(.*)")
_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_BARE_WORD = re.compile(r"\s*(\S+)")
_QUOTED_WORD = re.compile(rf"\s*({_QUOTED})(?!\S)")
_PAIR = re.compile(rf"""\s*([^\s="']++)\s*=\s*((?:{_QUOTED}|[^\s"'])++)(?!\S)""")
_INT_LIMIT = 2**31 - 1


class Description(NamedTuple):
    text: str
    origin: str
    """FILE:LINE of its first line."""


class Statement(NamedTuple):
    place: str
    """Its file and line, after those that lead to that file."""

    keyword: str
    rest: str
    """Without its description, if it has one."""

    description: Description | None = None


def keyword_of(word: str) -> str | None:
    return KEYWORDS.get(word.upper().replace("-", "_"))


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//"))


def statements(text: str, file: str, via: str = "") -> Iterator[Statement]:
    """`via` starts each place. A word that is no keyword is passed on as it was typed."""
    lines = ((number, "" if is_comment(line) else line.strip()) for number, line in enumerate(text.split("\n"), 1))
    for first, line in lines:
        if not line:
            continue
        last, line = _continued(first, line, lines)
        word, rest = [*line.split(None, 1), "", ""][:2]
        statement = Statement(f"{via}{file}:{first}", keyword_of(word) or word, rest)
        if statement.keyword in _WITH_DESCRIPTIONS and (opening := _OPENING.fullmatch(rest)):
            statement = _with_description(statement, opening, lines, f"{file}:{last + 1}")
        if word:
            yield statement


def _continued(number: int, line: str, lines: Iterator[tuple[int, str]]) -> tuple[int, str]:
    parts, is_quoted = [], False
    while line.endswith("\\"):
        is_quoted ^= re.sub(r"\\.", "", line).count('"') % 2 == 1
        parts.append(line[:-1] + ("" if is_quoted else " "))
        number, line = next((each for each in lines if each[1]), (number, ""))
    return number, "".join([*parts, line]).strip()


def _with_description(
    statement: Statement, opening: re.Match[str], lines: Iterator[tuple[int, str]], origin: str
) -> Statement:
    name, tag, options = opening.groups()
    end = f"@{tag}" if tag else "}"
    body: list[str] = []
    for _, line in lines:
        if line.split(None, 1)[:1] == [end]:
            rest = f"{name} {options} {line[len(end) :]}"
            return statement._replace(rest=rest, description=Description("".join(body), origin))
        body.append(line + "\n")
    raise InvalidError(f"{statement.place}: this description never ends; put {end} at the start of a line after it")


class Words:
    """Takes what follows a keyword, word by word. Its errors show how the statement is written."""

    def __init__(self, statement: Statement) -> None:
        self._keyword = statement.keyword
        self._text = statement.rest.rstrip()
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._text)

    def error(self, message: str) -> InvalidError:
        return InvalidError(f"{message}; write {self._keyword} {FORMS[self._keyword]}")

    def word(self, what: str) -> str:
        if (found := _BARE_WORD.match(self._text, self._at)) is None:
            raise self.error(f"{what} is missing")
        self._at = found.end()
        return found[1]

    def path(self, what: str) -> str:
        """In quotes, it may have spaces."""
        if (found := _QUOTED_WORD.match(self._text, self._at)) is None or len(found[1]) == 2:
            if (word := self.word(what))[0] in "\"'":
                raise self.error(f"the quotes around {what} are empty or not closed")
            return word
        self._at = found.end()
        return _unquoted(found[1])

    def number(self, what: str, least: int = -_INT_LIMIT, most: int = _INT_LIMIT) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,30}", word := self.word(what)):
            raise self.error(f"{what} must be a whole number, not {shortened(word)!r}")
        if not least <= int(word) <= most:
            raise self.error(f"{what} must be {f'at least {least}' if int(word) < least else f'at most {most}'}")
        return int(word)

    def take(self, *choices: str) -> str | None:
        """The next word in capitals, if it is one of these."""
        found = _BARE_WORD.match(self._text, self._at)
        if found is None or found[1].upper() not in choices:
            return None
        self._at = found.end()
        return found[1].upper()

    def choice(self, *choices: str) -> str:
        if (word := self.take(*choices)) is None:
            raise self.error(f"expected {' or '.join(choices)}")
        return word

    def pair(self) -> tuple[str, str]:
        if (found := _PAIR.match(self._text, self._at)) is None:
            raise self.error(f"{shortened(self.rest())!r} lacks a name, a value or a closing quote{self._hint()}")
        self._at = found.end()
        return found[1], re.sub(_QUOTED, lambda quoted: _unquoted(quoted[0]), found[2])

    def rest(self) -> str:
        return self._text[self._at :].strip()

    def end(self) -> None:
        if self:
            raise self.error(f"{shortened(self.rest())!r} is not expected here{self._hint()}")

    def _hint(self) -> str:
        return " (a comment needs a line of its own)" if self.rest().startswith("#") else ""


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", text[1:-1])
