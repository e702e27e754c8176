"""Tables as CSV for spreadsheets, in which no cell can become a formula."""

import codecs
import csv
import os
import secrets
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from idlegrid._errors import OVERWRITE_OPTION, FileConflictError
from idlegrid_model.cells import SEPARATORS as SEPARATORS
from idlegrid_model.cells import Cells
from idlegrid_model.errors import InvalidError
from idlegrid_model.terminals import printable

Destination = str | os.PathLike[str] | IO[bytes]
Rows = Iterable[Sequence[object]]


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
        raise FileConflictError(f"{str(to)!r} is there already; {OVERWRITE_OPTION} replaces it", [str(to)])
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
