"""Progress bars, and work in parallel that reports to one."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

from idlegrid_model.limits import MIB
from idlegrid_model.terminals import can_draw

T = TypeVar("T")
Advance = Callable[[int], None]

_THREADS = 4
_SECONDS_TO_TIDY_UP = 2.0


class Bar:
    """A bar that draws nothing."""

    drawn = False

    def advance(self, amount: int) -> None:
        pass

    def show(self, done: int, total: int, note: str) -> None:
        pass

    def expect(self, seconds_left: float | None) -> None:
        pass

    def hide(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hide()


def bytes_bar(wanted: bool, title: str, total: int) -> Bar:
    if not (wanted and total >= MIB and _on_terminal()):
        return Bar()
    from idlegrid._display.terminal import DrawnBar

    bar = DrawnBar(title, in_bytes=True)
    bar.show(0, total, "")
    return bar


def jobs_bar(wanted: bool, title: str) -> Bar:
    if not (wanted and _on_terminal()):
        return Bar()
    from idlegrid._display.terminal import DrawnBar

    return DrawnBar(title, in_bytes=False)


def _on_terminal() -> bool:
    return can_draw(sys.stderr, os.environ)


class _StoppedError(Exception):
    """Unwinds a thread whose work is no longer wanted."""


def in_parallel(work: Callable[[T, Advance], None], items: Sequence[T], bar: Bar) -> None:
    """Does all the work, or raises its first error. After an error or Ctrl-C, `advance` stops the other threads."""
    if len(items) <= 1:
        for item in items:
            work(item, bar.advance)
        return
    pending = list(reversed(items))
    errors: list[BaseException] = []
    finished = threading.Semaphore(0)

    def advance(amount: int) -> None:
        if errors:
            raise _StoppedError
        bar.advance(amount)

    def serve() -> None:
        try:
            while not errors and (taken := _take(pending)):
                work(taken[0], advance)
        except BaseException as error:
            errors.append(error)
        finished.release()

    # Unlike an executor's, these threads cannot keep the process alive while they wait on a dead socket.
    threads = [threading.Thread(target=serve, daemon=True) for _ in items[:_THREADS]]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            finished.acquire()
            if errors:
                raise errors[0]
    except BaseException as error:
        errors.append(error)
        deadline = time.monotonic() + _SECONDS_TO_TIDY_UP
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0.0, deadline - time.monotonic()))
        raise


def _take(pending: list[T]) -> list[T]:
    try:
        return [pending.pop()]
    except IndexError:
        return []
