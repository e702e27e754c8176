"""Text files as people save them."""

import json
import re
from collections.abc import Callable

from idlegrid_model.errors import InvalidError

_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def decode(data: bytes, name: str, warn: Callable[[str], None]) -> str:
    """With `\\n` for every kind of line end."""
    if data.startswith(_SPREADSHEETS):
        raise InvalidError(f"{name} is a spreadsheet or an archive, not text; save it as CSV or plain text")
    # This tells UTF-8, UTF-16 and UTF-32 apart in any text, with or without a byte-order mark.
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _decode_legacy(data, error, encoding, name, warn)
    text = re.sub(r"\r\r?\n|\r", "\n", text).removesuffix("\x1a")
    if "\0" in text:
        raise InvalidError(f"{name}:{_line_of(text, text.index(chr(0)))}: this is not text: it has a NUL character")
    # Files that were joined end to end keep a byte-order mark each.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff")


def _decode_legacy(
    data: bytes, error: UnicodeDecodeError, encoding: str, name: str, warn: Callable[[str], None]
) -> str:
    line = data.count(b"\n", 0, error.start) + 1
    if encoding != "utf-8":
        raise InvalidError(f"{name}:{line}: the file starts as {encoding.upper()} but is not; save it again as UTF-8")
    # Accented letters in Windows-1252 hardly ever form UTF-8 by chance, so a line that does was written as UTF-8.
    if any(not each.isascii() and _is_utf8(each) for each in data.splitlines()):
        raise InvalidError(f"{name}:{line}: this line is not UTF-8, but others are; save the whole file as UTF-8")
    try:
        text = data.decode("cp1252")
    except UnicodeDecodeError:
        raise InvalidError(f"{name}:{line}: this is neither UTF-8, UTF-16 nor Windows-1252; save it as UTF-8") from None
    around = text[max(0, error.start - 15) : error.start + 15].strip()
    warn(f"{name}:{line}: this is not UTF-8, so it is read as Windows-1252: {around!r}")
    return text


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
