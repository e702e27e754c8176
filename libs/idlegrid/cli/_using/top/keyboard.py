"""Single key presses, with no Enter and no echo."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

KeyReader = Callable[[float], str]
"""Waits for up to so many seconds, and gives what was typed."""


@contextlib.contextmanager
def key_presses() -> Iterator[KeyReader]:
    """Ctrl-C still interrupts."""
    if sys.stdin and sys.stdin.isatty():
        with _keyboard() as read:
            yield read
    else:
        yield _nothing


def _nothing(seconds: float) -> str:
    time.sleep(seconds)
    return ""


if sys.platform == "win32":
    import msvcrt

    def _read(seconds: float) -> str:
        if not msvcrt.kbhit():
            return _nothing(seconds)
        key = msvcrt.getwch()
        if key in "\0\xe0":
            # Such as Page Down, whose second half is a Q.
            msvcrt.getwch()
            return ""
        return key

    def _keyboard() -> contextlib.AbstractContextManager[KeyReader]:
        return contextlib.nullcontext(_read)

else:
    import select
    import termios
    import tty

    def _read(seconds: float) -> str:
        if not select.select([sys.stdin], [], [], seconds)[0]:
            return ""
        if not (typed := os.read(sys.stdin.fileno(), 1024)):
            raise EOFError("the terminal has gone")
        # F2 is an escape sequence that ends in Q.
        return typed.partition(b"\x1b")[0].decode(errors="replace")

    @contextlib.contextmanager
    def _keyboard() -> Iterator[KeyReader]:
        before = termios.tcgetattr(sys.stdin)
        try:
            tty.setcbreak(sys.stdin, termios.TCSANOW)
            yield _read
        finally:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
