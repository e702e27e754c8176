"""Tables as CSV for spreadsheets, in which no cell can become a formula."""

import codecs
import csv
import json
import os
import re
import secrets
import stat
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from idlegrid._errors import FileConflictError
from idlegrid_model.errors import InvalidError
from idlegrid_model.terminals import printable

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t"}

Destination = str | os.PathLike[str] | IO[bytes]
Rows = Iterable[Sequence[object]]

# With their full-width, small, raised and lowered forms.
_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20\ufe66\ufe62\ufe63\ufe6b\u207a-\u207c\u208a-\u208c\u2212"
# What a spreadsheet may skip before it looks for one: spaces, invisible characters and quotes.
_SKIPPED = r'[^\S\t\r\n]|[\x00-\x08\x0e-\x1f\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff"]'
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


class Cells:
    """Values as the text of cells. With semicolons a number has a decimal comma, as those who need them expect."""

    def __init__(self, separator: str) -> None:
        self._point = "," if separator == ";" else "."
        # A spreadsheet that expects another separator does not see the quotes, and starts a cell after each of these.
        breaks = r";\t\r\n" + "," * (separator != ",")
        formula = rf"(?=(?:{_SKIPPED})*+(?:[{_SIGNS}\t]|\r(?!\n)))"
        self._formula = re.compile(rf"\A(?=[\r\n])|(?<![^{breaks}]){formula}")

    def text(self, value: object) -> str:
        if value is None:
            return ""
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int) or (isinstance(value, float) and _NUMBER.fullmatch(str(value))):
            return str(value).replace(".", self._point)
        if isinstance(value, datetime):
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)
        return text if _NUMBER.fullmatch(text) else self._formula.sub("'", text)


def write_csv(
    to: Destination, headings: Sequence[str], rows: Rows, *, separator: str = ",", overwrite: bool = False
) -> int:
    """Row by row, to a path or a binary stream. Returns the number of rows.

    Let the first column be a name or an id: read with the wrong separator, a line that starts with -3 is one formula.
    """
    if separator not in SEPARATORS.values():
        raise InvalidError(f"the separator is a comma, a semicolon or a tab, not {separator!r}")
    if not isinstance(to, str | os.PathLike):
        return _write(to, headings, rows, separator)
    path = Path(os.path.realpath(to))
    if path.exists() and not path.is_file():
        raise InvalidError(f"{str(to)!r} is not a file that can be replaced; give a file's name")
    if path.exists() and not overwrite:
        raise FileConflictError(f"{str(to)!r} is there already; --overwrite replaces it", [str(to)])
    if not path.parent.is_dir():
        raise InvalidError(f"there is no folder for {str(to)!r}")
    # A table that breaks off would look like a whole one.
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            written = _write(file, headings, rows, separator)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return written


def _write(stream: IO[bytes], headings: Sequence[str], rows: Rows, separator: str) -> int:
    # Excel needs the mark to read accents, and programs at the end of a pipe trip over it.
    if _is_empty_file(stream):
        stream.write(codecs.BOM_UTF8)
    writer = csv.writer(codecs.getwriter("utf-8")(stream, "backslashreplace"), delimiter=separator)
    cell = Cells(separator).text
    shown = (lambda value: printable(cell(value))) if stream.isatty() else cell
    writer.writerow(map(shown, headings))
    written = 0
    for row in rows:
        writer.writerow(map(shown, row))
        written += 1
    return written


def _is_empty_file(stream: IO[bytes]) -> bool:
    try:
        stream.flush()
        found = os.fstat(stream.fileno())
    except OSError:
        return False
    return stat.S_ISREG(found.st_mode) and not found.st_size
