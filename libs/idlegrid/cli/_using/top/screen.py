"""The whole terminal, for as long as `top` runs. However that ends, the terminal is left as it was."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from rich.console import Console
from rich.control import Control
from rich.text import Text

from idlegrid.cli._using.top.keyboard import key_presses

Picture = Callable[[int, int], list[str]]
"""Gives the lines for a width and a height. They must be printable, but for colours."""

_LOOK_SECONDS = 0.25
_CAUGHT = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP") if hasattr(signal, name)]


def show_until_quit(picture: Picture) -> None:
    while caught := _show(picture):
        # With the terminal put back, the signal does what it always does. After Ctrl-Z, `fg` goes on from here.
        signal.raise_signal(caught)


def _show(picture: Picture) -> int | None:
    """Until q is pressed, or a signal comes, which it returns."""
    console = Console(force_terminal=True)
    with _signals() as caught, suppress(EOFError), key_presses() as read_keys, _own_screen(console) as draw:
        drawn = None
        while not caught:
            columns, rows = os.get_terminal_size(sys.stdout.fileno())
            console.size = (columns or 80, rows or 24)
            if (wanted := (console.size, picture(*console.size))) != drawn:
                draw(Text.from_ansi("\n".join(wanted[1]), no_wrap=True, overflow="crop"))
                drawn = wanted
            if "q" in read_keys(_LOOK_SECONDS).lower():
                break
    return caught[0] if caught else None


@contextmanager
def _own_screen(console: Console) -> Iterator[Callable[[Text], None]]:
    screen = console.screen().__enter__()
    if not console.is_alt_screen:
        # An old Windows console has only the one.
        console.clear()

    def draw(text: Text) -> None:
        with console:
            console.control(Control.home())
            screen.update(text)

    try:
        yield draw
    finally:
        # After a hang-up there is no terminal.
        with suppress(OSError):
            screen.__exit__(None, None, None)


@contextmanager
def _signals() -> Iterator[list[int]]:
    caught: list[int] = []
    with ExitStack() as restoring:
        for number in _CAUGHT:
            restoring.callback(signal.signal, number, signal.signal(number, lambda which, _: caught.append(which)))
        yield caught
