"""CSV as spreadsheets and people write it. The columns that a step uses show which row is the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from idlegrid_model.errors import InvalidError
from idlegrid_model.spec import Table
from idlegrid_workflows.text import log, warn_of_spaces

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_DECLARATION = re.compile(r'\A"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_ROWS_SAMPLED = 50


class Row(NamedTuple):
    line: int
    cells: list[str]
    after_blank: bool

    @property
    def names(self) -> list[str]:
        return [cell.strip().strip("\u200b\ufeff") for cell in self.cells]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))


class Layout(NamedTuple):
    delimiter: str
    header: Row


def read_table(text: str, name: str, used: Collection[str]) -> Table:
    """`used` holds the words that the step has in braces."""
    declared = _DECLARATION.match(text)
    if declared:
        text = text[declared.end() :]
    delimiters = [declared[1]] if declared else list(_DELIMITERS)
    samples = {each: list(islice(_rows(text, name, each, strict=False), _ROWS_SAMPLED)) for each in delimiters}
    if not all(samples.values()):
        raise InvalidError(f"{name} is empty; it needs a row of column names, then a row for each job")
    named = _layout_by_names(samples, used)
    delimiter, header = layout = named or _layout_by_shape(samples, name)
    above = ", and what is above it is left out" * (samples[delimiter][0] != header)
    if not named:
        row = delimiter.join(header.cells)[:60]
        log.warning("%s:%d: the job uses no column; %r is taken as the header%s", name, header.line, row, above)
    elif above:
        log.warning("%s:%d: this is taken as the header%s", name, header.line, above)
    return _table(text, name, layout, used)


def _rows(text: str, name: str, delimiter: str, *, strict: bool, spaced: bool = True, start: int = 1) -> Iterator[Row]:
    """The rows that are not blank, from line `start` on."""
    lines = islice(io.StringIO(text), start - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=spaced and delimiter != " ")
    line, after_blank = start, False
    try:
        for cells in reader:
            blank = not "".join(cells).strip()
            if not blank:
                yield Row(line, cells, after_blank)
            line, after_blank = start + reader.line_num, blank
    except csv.Error as error:
        raise InvalidError(
            f'{name}:{line}: cannot read this row ({error}); a value with a quote goes in quotes, as "5"" disk"'
        ) from None


def _layout_by_names(samples: dict[str, list[Row]], used: Collection[str]) -> Layout | None:
    def merit(layout: Layout) -> tuple[int, int, int, int]:
        header = layout.header
        alike = sum(len(row.cells) == len(header.cells) for row in samples[layout.delimiter])
        return len(set(used) & set(header.names)), header.filled, -header.line, alike

    layouts = [Layout(delimiter, row) for delimiter, rows in samples.items() for row in rows]
    return max((layout for layout in layouts if set(used) & set(layout.header.names)), key=merit, default=None)


def _layout_by_shape(samples: dict[str, list[Row]], name: str) -> Layout:
    """The delimiter that splits the most rows alike, and the first row that does not look like a title."""
    votes = {delimiter: _rows_split_alike(rows) for delimiter, rows in samples.items()}
    best = [delimiter for delimiter in votes if votes[delimiter] == max(votes.values())]
    rows = samples[best[0]]
    if 2 * votes[best[0]] <= len(rows) and len(rows[0].cells) == 1 and not any(row.after_blank for row in rows[1:]):
        return Layout(min(votes, key=votes.__getitem__), rows[0])
    if len(best) > 1 and votes[best[0]]:
        raise InvalidError(
            f"{name}: the columns could be separated by {' or by '.join(_DELIMITERS[each] for each in best)};"
            f" say which with a first line such as sep={best[-1]}"
        )
    return Layout(best[0], _first_below_title(rows))


def _rows_split_alike(rows: list[Row]) -> int:
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def _first_below_title(rows: list[Row]) -> Row:
    """A title has one cell, or is narrower than the table and has a blank row below it."""
    widest = max(row.filled for row in rows)
    first_full = next(at for at, row in enumerate(rows) if row.filled == widest)
    start = first_full if rows[first_full].after_blank and rows[0].filled < widest else 0
    return next(row for row in rows[start:] if row.filled >= min(2, widest))


def _data_rows(text: str, name: str, layout: Layout) -> Iterator[Row]:
    delimiter, header = layout
    # A header typed as `a, b` shows that the space belongs to the delimiter.
    typed = next(_rows(text, name, delimiter, strict=False, spaced=False, start=header.line)).cells
    spaced = len(typed) > 1 and all(cell.startswith(" ") for cell in typed[1:] if cell)
    below = header.line + 1 + "".join(header.cells).count("\n")
    return _rows(text, name, delimiter, strict=True, spaced=spaced, start=below)


def _table(text: str, name: str, layout: Layout, used: Collection[str]) -> Table:
    """Columns without a name, such as the row numbers that pandas writes, are left out."""
    names = layout.header.names
    named = [at for at, column in enumerate(names) if column]
    columns = [names[at] for at in named]
    if twice := [column for column, count in Counter(columns).items() if count > 1]:
        raise InvalidError(f"{name}:{layout.header.line}: two columns are named {twice[0]!r}; rename one")
    rows: dict[int, list[str]] = {}
    for row in _data_rows(text, name, layout):
        _check_row(row, name, layout, width=named[-1] + 1)
        rows[row.line] = [row.cells[at] for at in named]
    if not rows:
        raise InvalidError(f"{name} has the header {columns} but no rows below it, so the sweep is empty")
    _warn_of_doubts(name, columns, rows, used)
    return Table(columns, list(rows.values()))


def _warn_of_doubts(name: str, columns: list[str], rows: dict[int, list[str]], used: Collection[str]) -> None:
    """Each row is a job and each value stays as it is, but some look like what a spreadsheet adds for its readers."""
    wanted = [at for at, column in enumerate(columns) if column in used]
    for line, values in rows.items():
        if padded := [values[at] for at in wanted if values[at] != values[at].strip()]:
            warn_of_spaces(name, line, padded[0])
            break
    for line, values in rows.items():
        if empty := [columns[at] for at in wanted if not values[at]]:
            log.warning("%s:%d: this row becomes a job, although its %r is empty", name, line, empty[0])
            break
    line, values = next(reversed(rows.items()))
    if _TOTAL.fullmatch(values[0].strip()):
        log.warning("%s:%d: the row %r becomes a job like the others", name, line, values[0])


def _check_row(row: Row, name: str, layout: Layout, width: int) -> None:
    if width > 1 and row.cells == layout.header.cells:
        raise InvalidError(f"{name}:{row.line}: this repeats the header; remove the line")
    if len(row.cells) >= width and not "".join(row.cells[width:]).strip():
        return
    separators = _DELIMITERS.get(layout.delimiter, repr(layout.delimiter))
    remedy = f"put values that contain {separators} in quotes" if len(row.cells) > width else "complete or remove it"
    raise InvalidError(
        f"{name}:{row.line}: the header on line {layout.header.line} has {width} columns,"
        f" but the row {layout.delimiter.join(row.cells)[:60]!r} has {len(row.cells)}; {remedy}"
    )
