"""Results go to standard output and all else to standard error. No name or message can steer the terminal."""

import contextlib
import io
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice

import click

from idlegrid._display.text import printable as printable
from idlegrid._display.text import width_of
from idlegrid.cli._colours import painted
from idlegrid.cli._exits import NOT_SUCCEEDED, TIMED_OUT
from idlegrid_model.errors import InvalidError
from idlegrid_model.terminals import printable_lines
from idlegrid_model.words import count as count

_ROWS_MEASURED = 1000
# JSON lets these control characters stand as they are, and some terminals obey them.
_HIGH_CONTROLS = re.compile(rb"\xc2([\x80-\x9f])")
# One in quotes is what the user typed.
_UTC_TIME = re.compile(r"(?<= )(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC")


def in_local_time(message: str) -> str:
    """The grid's messages give times in UTC, and tables give the user's own."""

    def local(found: re.Match[str]) -> str:
        try:
            return _cell(datetime.fromisoformat(f"{found[1]}Z"))
        except (ValueError, OverflowError, OSError):
            return found[0]

    return _UTC_TIME.sub(local, message)


def say(message: str) -> None:
    # After a hang-up there is nobody to tell.
    with contextlib.suppress(OSError):
        print("idlegrid:", printable_lines(in_local_time(message)), file=sys.stderr, flush=True)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


_WARNINGS = _Warnings(logging.WARNING)


def set_up_streams() -> None:
    logging.getLogger("idlegrid").addHandler(_WARNINGS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_json(value: object) -> None:
    sys.stdout.buffer.write(_encode(value) + b"\n")


def print_result(value: object, in_words: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(printable(in_words))


def print_json_list(values: Iterable[object]) -> None:
    """An item to a line, as they come, so that a million jobs need no more memory than one page."""
    opening = b"["
    for value in values:
        sys.stdout.buffer.write(opening + _encode(value))
        opening = b",\n "
    sys.stdout.buffer.write(b"[]\n" if opening == b"[" else b"]\n")


def _encode(value: object) -> bytes:
    import msgspec

    encoded = msgspec.json.format(msgspec.json.encode(value), indent=0)
    return _HIGH_CONTROLS.sub(lambda found: b"\\u%04x" % found[1][0], encoded)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for line in table_lines(headings, rows):
        print(line)


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = ([_cell(value) for value in row] for row in chain([headings], rows))
    first = list(islice(lines, _ROWS_MEASURED))
    widths = [max(map(_width, column)) for column in zip(*first, strict=True)]
    for line in chain(first, lines):
        yield "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()


def print_fields(fields: dict[str, object]) -> None:
    for line in field_lines(fields):
        print(line, flush=True)


def field_lines(fields: dict[str, object]) -> list[str]:
    return [f"{name}: {_cell(value)}" for name, value in fields.items() if value not in (None, "")]


class Styled(str):
    """A cell that is printable already, but for its colours."""


def confirm(question: str, *, yes: bool) -> None:
    """Before something is destroyed. A script must say --yes: what it pipes in is no answer."""
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise InvalidError(f"there is no terminal on which to ask {question!r}, so nothing was done; add --yes")
    if not click.confirm(printable(question), err=True):
        say("nothing was done")
        raise click.exceptions.Exit(NOT_SUCCEEDED)


@contextlib.contextmanager
def exiting_on_timeout() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        say(str(error))
        raise click.exceptions.Exit(TIMED_OUT) from None


def read_token(prompt: str, otherwise: str) -> str:
    """From standard input, unseen if that is a terminal. `otherwise` says how else it can be given."""
    from idlegrid_model.text import decode

    if sys.stdin.isatty():
        token: str = click.prompt(prompt, hide_input=True, err=True)
    else:
        token = decode(sys.stdin.buffer.read(), "standard input", say)
    if not token.strip():
        raise InvalidError(f"no token was given: use {otherwise} or standard input")
    return token


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if value in (None, ""):
        return "-"
    return value if isinstance(value, Styled) else painted(printable(value), value)


def _width(cell: str) -> int:
    return width_of(click.unstyle(cell) if "\x1b" in cell else cell)
