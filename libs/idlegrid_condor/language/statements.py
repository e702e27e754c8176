"""Goes through a submit description from the top: it sets macros, and stops at each `queue`."""

import re
from collections.abc import Iterator, Mapping

from idlegrid_condor.folders import MissingError
from idlegrid_condor.language import marks
from idlegrid_condor.language.commands import key_of
from idlegrid_condor.language.conditionals import Branches
from idlegrid_condor.language.context import at
from idlegrid_condor.language.lines import BLANKS, Lines
from idlegrid_condor.language.macros import Macros
from idlegrid_condor.language.queues import Queue, read_queue
from idlegrid_model.errors import InvalidError
from idlegrid_model.words import shortened

MAX_INCLUDE_DEPTH = 20

_FLAGS = re.IGNORECASE | re.ASCII | re.DOTALL
_BRANCH = re.compile(r"(if|elif|else|endif)(?:\s++(?![=:])(.*))?", _FLAGS)
_QUEUE = re.compile(r"queue(?:\s++(.*))?", _FLAGS)
_DIRECTIVE = re.compile(r"(include|use|error|warning)(\s[^:=]*+)?:(.*)", _FLAGS)
_ASSIGNMENT = re.compile(r"([^\s=@]++)\s*+(@?)=(.*)", _FLAGS)
_NAME = re.compile(r"\+?[\w./]+", re.ASCII)
_UNITS_PER_LINE = 3


def queues_in(lines: Lines, macros: Macros, appended: Mapping[str, str], origin: str) -> Iterator[Queue]:
    """While each is yielded, the macros are as they stand at that statement."""
    for number, (arguments, place) in enumerate(_follow(lines, macros, 0)):
        with at(place):
            for name, text in appended.items():
                # One that adds to its own old value must not do so at every statement.
                if not number or macros.definitions[key_of(name)].place != origin:
                    macros.define(name, text, origin)
            queue = read_queue(arguments, place, lines, macros)
        macros.since_queue.clear()
        yield queue


def _follow(lines: Lines, macros: Macros, depth: int) -> Iterator[tuple[str, str]]:
    branches = Branches(macros)
    for line in lines:
        place = lines.place
        with at(place):
            macros.context.spend(_UNITS_PER_LINE)
            arguments = _take(line, place, lines, branches, macros, depth)
        if arguments is not None:
            yield arguments, place
    branches.close()


def _take(line: str, place: str, lines: Lines, branches: Branches, macros: Macros, depth: int) -> str | None:
    """The arguments of a queue statement, if that is what the line is."""
    if found := _BRANCH.fullmatch(line):
        branches.take(found[1].lower(), found[2] or "", place)
    elif found := _QUEUE.fullmatch(line):
        return (found[1] or "") if branches.is_active else None
    elif found := _DIRECTIVE.fullmatch(line):
        if branches.is_active:
            text = marks.without_cluster(macros.expand(found[3], place)).strip(BLANKS)
            _direct(found[1].lower(), (found[2] or "").lower().split(), text, place, macros, depth)
    elif found := _ASSIGNMENT.fullmatch(line):
        text = found[3].strip(BLANKS)
        text = lines.until_tag(text) if found[2] else text
        if branches.is_active:
            macros.define(_name(found[1], place, macros), text, place)
    elif branches.is_active:
        raise InvalidError(f"{shortened(line)!r} is neither NAME = VALUE nor a statement such as queue")
    return None


def _name(typed: str, place: str, macros: Macros) -> str:
    name = marks.without_cluster(macros.expand(typed, place))
    if name.lower() == "queue":
        raise InvalidError("queue is a statement, and takes no =")
    if not _NAME.fullmatch(name):
        raise InvalidError(f"{shortened(name)!r} cannot be a name: use letters, digits, _ and .")
    return name


def _direct(keyword: str, options: list[str], text: str, place: str, macros: Macros, depth: int) -> None:
    if keyword == "warning":
        macros.context.warn(place, text)
    elif keyword == "error":
        raise InvalidError(text)
    elif keyword == "use":
        raise InvalidError("use is not supported: its templates are in a pool's configuration; write the commands out")
    elif "command" in options or text.endswith("|"):
        raise InvalidError("include command is not supported: run the command yourself, and include its output")
    elif options not in ([], ["ifexist"], ["ifexists"]) or not text:
        raise InvalidError("write include : FILE, or include ifexist : FILE")
    else:
        _include(text, macros, depth + 1, is_optional=bool(options))


def _include(file: str, macros: Macros, depth: int, is_optional: bool) -> None:
    if depth > MAX_INCLUDE_DEPTH:
        raise InvalidError(f"the limit on files that include each other is {MAX_INCLUDE_DEPTH}")
    context = macros.context
    try:
        text = context.text_of(file)
    except MissingError:
        if is_optional:
            return
        raise
    context.spend(text.count("\n") // 10)
    for _, place in _follow(Lines(text, context.name_of(file)), macros, depth):
        raise InvalidError(f"{place}: an included file cannot have a queue statement")
