"""Lines on standard output that are drawn again in place."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from idlegrid_model.terminals import can_draw

Picture = Callable[[], Iterable[str]]
"""Asked again twice a second, so that a time in it can count down. Its lines must be printable, but for colours."""


def has_screen() -> bool:
    return can_draw(sys.stdout, os.environ)


@contextmanager
def screen() -> Iterator[Callable[[Picture], None]]:
    """Gives the function that shows a picture, cut to the terminal's size. The last one stays, whole."""
    from idlegrid._display.terminal import DrawnLines

    lines = DrawnLines()
    try:
        yield lines.show
    finally:
        lines.leave()
