"""Users' text, on its way to a terminal or a chart."""

import unicodedata

from idlegrid_model.terminals import printable as printable


def width_of(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))
