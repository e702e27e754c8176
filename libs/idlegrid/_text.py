"""Users' text, on its way to a terminal or a chart."""

import unicodedata


def printable(text: object) -> str:
    """Escapes control characters, and the invisible ones that reorder text."""
    plain = str(text)
    return (
        plain if plain.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in plain)
    )


def width_of(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))
