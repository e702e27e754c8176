"""The `queue` statement: how many jobs, and for which items."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from idlegrid_condor.language import marks
from idlegrid_condor.language.context import Context
from idlegrid_condor.language.lines import BLANKS, Lines
from idlegrid_condor.language.macros import Macros
from idlegrid_condor.language.quantities import integer_of
from idlegrid_model.errors import InvalidError
from idlegrid_model.limits import MAX_PATH_DEPTH
from idlegrid_model.paths import glob_matches, is_glob
from idlegrid_model.words import shortened

_FLAGS = re.IGNORECASE | re.ASCII | re.DOTALL
_KEYWORD = re.compile(r"(?<!\S)(in|from|matching)(?![^\s(\[])", _FLAGS)
_KIND = re.compile(r"(files?|dirs?|any)(?![^\s(\[])\s*", _FLAGS)
_BOUND = r"\s*+([-+]?\d{1,18})?\s*+"
_SLICE = re.compile(rf"\[{_BOUND}(?::{_BOUND}(?::{_BOUND})?\]|\](?![^\s(]))\s*", _FLAGS)
_WORD = re.compile(r"[^\s,]+", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_BETWEEN_FIELDS = re.compile(r"[, \t][ \t]*")
_CONTINUATION = re.compile(r"\\[ \t]*\n[ \t]*")
_UNIT_SEPARATOR = "\x1f"
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")
_MOST_VARIABLES = 1000


class Queue(NamedTuple):
    place: str
    repeats: int
    """Jobs for each item."""

    variables: tuple[str, ...] = ()
    """As they were typed."""

    items: Sequence[str] = ("",)
    rows: Sequence[int] = (0,)
    """The items' positions in the whole list, before the slice."""

    source: str = ""

    @property
    def size(self) -> int:
        return self.repeats * len(self.items)

    @property
    def keys(self) -> list[str]:
        return [name.lower() for name in self.variables]

    def fields(self, item: str) -> list[str]:
        """The last variable takes the rest of the line."""
        if (wanted := len(self.variables)) < 2:
            return [item] * wanted
        if _UNIT_SEPARATOR in item:
            fields = [field.strip(BLANKS) for field in item.split(_UNIT_SEPARATOR)[:wanted]]
        else:
            fields = _BETWEEN_FIELDS.split(item, wanted - 1)
        return fields + [""] * (wanted - len(fields))

    def jobs(self, first: int) -> Iterator[dict[str, str]]:
        """Each one's numbers and variables."""
        keys, process = self.keys, first
        for row, item in zip(self.rows, self.items, strict=True):
            values = {marks.ROW: str(row), **dict(zip(keys, self.fields(item), strict=True))}
            for step in range(self.repeats):
                yield {marks.PROCESS: str(process), marks.STEP: str(step), **values}
                process += 1


def read_queue(typed: str, place: str, lines: Lines, macros: Macros) -> Queue:
    context = macros.context
    text = marks.without_cluster(macros.expand(typed, place)).strip(BLANKS)
    if (keyword := _KEYWORD.search(text)) is None:
        return Queue(place, _count(text, context))
    count, variables = _count_and_variables(text[: keyword.start()])
    form, rest = keyword[1].lower(), text[keyword.end() :].lstrip(BLANKS)
    kind = ""
    if form == "matching" and (found := _KIND.match(rest)):
        kind, rest = found[1].lower(), rest[found.end() :]
    selection, rest = _selection(rest)
    items = _items(form, kind, rest, lines, context)
    rows = range(len(items))[selection]
    return Queue(place, _count(count, context), variables, items[selection], rows, shortened(text[keyword.start() :]))


def _count(text: str, context: Context) -> int:
    try:
        count = integer_of(text or "1", context)
    except InvalidError as error:
        raise InvalidError(f"queue takes a number of jobs, or a list after in, from or matching; {error}") from None
    if count < 0:
        raise InvalidError(f"queue cannot make {count} jobs")
    return count


def _count_and_variables(text: str) -> tuple[str, tuple[str, ...]]:
    words, end = list(_WORD.finditer(text)), len(text)
    variables: list[str] = []
    while words and _VARIABLE.fullmatch(words[-1][0]):
        end = words[-1].start()
        variables.append(words.pop()[0])
    if len(variables) > _MOST_VARIABLES:
        raise InvalidError(f"the limit on a queue statement's variables is {_MOST_VARIABLES:,}")
    if len({name.lower() for name in variables}) < len(variables):
        raise InvalidError("two of the queue statement's variables have one name")
    return text[:end].strip(BLANKS + ","), tuple(reversed(variables)) or ("Item",)


def _selection(text: str) -> tuple[slice, str]:
    if (found := _SLICE.match(text)) is None:
        return slice(None), text
    start, stop, step = (None if bound is None else int(bound) for bound in found.groups())
    if step is not None and step < 1:
        raise InvalidError("a slice's step must be 1 or more")
    return slice(start, stop, step), text[found.end() :]


def _items(form: str, kind: str, text: str, lines: Lines, context: Context) -> list[str]:
    if not text:
        raise InvalidError(f"nothing follows {form}; a list of several lines starts with ( on this line")
    if text.startswith("("):
        listed = [text[1:-1]] if text.endswith(")") else [text[1:], *lines.until_parenthesis()]
    else:
        listed = _lines_of(text, context) if form == "from" else [text]
    context.spend(len(listed) // 4)
    if form == "from":
        return [item for line in listed if (item := line.strip(BLANKS))]
    words = [word for line in listed for word in _WORD.findall(line)]
    context.spend(len(words) // 4)
    return words if form == "in" else _matches(words, kind, context)


def _lines_of(file: str, context: Context) -> list[str]:
    if file.endswith("|"):
        raise InvalidError("queue from a command is not supported: run it yourself, and queue from its output")
    if file == "-":
        raise InvalidError("queue from standard input is not supported: put the items in a file")
    context.found[context.path(file)] = False
    return _CONTINUATION.sub("", context.text_of(file)).split("\n")


def _matches(patterns: list[str], kind: str, context: Context) -> list[str]:
    """Each pattern's in order, and none twice. A folder's name ends in a slash."""
    matches: dict[str, None] = {}
    for pattern in patterns:
        found = sorted((path + "/" * is_folder, is_folder) for path, is_folder in _glob(pattern, context))
        for path, is_folder in found:
            if not kind.startswith("file" if is_folder else "dir") and (is_folder or not pattern.endswith("/")):
                if _NOT_UTF8.search(path):
                    raise InvalidError(f"the name {path.encode(errors='replace').decode()!r} is not UTF-8; rename it")
                matches[path], context.found[context.path(path)] = None, is_folder
    return list(matches)


def _glob(pattern: str, context: Context) -> list[tuple[str, bool]]:
    """Paths as the pattern writes them, each with whether it is a folder."""
    names = [name for name in pattern.split("/") if name]
    if len(names) > MAX_PATH_DEPTH:
        raise InvalidError(f"the limit on path depth is {MAX_PATH_DEPTH} names")
    found = [("/" * pattern.startswith("/"), True)]
    for number, name in enumerate(names, start=1):
        folders = [path for path, is_folder in found if is_folder]
        if name in (".", "..") or (number < len(names) and not is_glob(name)):
            found = [(posixpath.join(folder, name), True) for folder in folders]
            context.spend(len(found))
        else:
            found = [each for folder in folders for each in _named(folder, name, context)]
    return found


def _named(folder: str, pattern: str, context: Context) -> list[tuple[str, bool]]:
    entries = context.folder.entries(context.path(folder)) or {}
    context.spend(20 + len(entries) + 10 * len(pattern))
    # To HTCondor `**` is no more than `*`, and `[^a]` is `[!a]`.
    pattern = re.sub(r"\*+", "*", pattern).replace("[^", "[!")
    return [(posixpath.join(folder, name), entries[name]) for name in entries if glob_matches(pattern, name)]
