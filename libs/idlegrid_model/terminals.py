"""What may be written to a terminal."""

import sys
from collections.abc import Mapping
from typing import IO, Any

# Of Windows' consoles, only those that set one of these are sure to understand escape sequences.
_MODERN_CONSOLES = ("WT_SESSION", "TERM", "TERM_PROGRAM")


def can_draw(stream: IO[Any] | None, variables: Mapping[str, str]) -> bool:
    """Whether the cursor may be moved, as for a progress bar."""
    return stream is not None and stream.isatty() and variables.get("TERM", "").lower() not in ("dumb", "unknown")


def can_colour(stream: IO[Any] | None, variables: Mapping[str, str]) -> bool:
    """As no-color.org has it, an empty NO_COLOR does not count."""
    is_understood = sys.platform != "win32" or any(map(variables.get, _MODERN_CONSOLES))
    return is_understood and can_draw(stream, variables) and not variables.get("NO_COLOR")


def printable(text: object) -> str:
    """Escapes control characters, and the invisible ones that reorder text."""
    plain = str(text)
    return (
        plain if plain.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in plain)
    )


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
