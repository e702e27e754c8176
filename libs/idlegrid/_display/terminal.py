"""Draws with rich, which is slow to load: import it only when there is a terminal."""

import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from rich import progress
from rich.console import Console
from rich.live import Live
from rich.text import Text

from idlegrid._display.progress import Bar
from idlegrid_model.units import format_time_left

_BETWEEN_DRAWINGS = 0.2


class DrawnBar(Bar):
    drawn = True

    def __init__(self, title: str, *, in_bytes: bool) -> None:
        figures = (
            (progress.DownloadColumn(binary_units=True), progress.TransferSpeedColumn(), progress.TimeRemainingColumn())
            if in_bytes
            else (progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), _TimeLeftColumn())
        )
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            *figures,
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=_Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task(title, note="", ends=None)

    def advance(self, amount: int) -> None:
        self._progress.advance(self._task, amount)

    def show(self, done: int, total: int, note: str) -> None:
        self._progress.update(self._task, completed=done, total=total, note=note)
        self._progress.start()

    def expect(self, seconds_left: float | None) -> None:
        self._progress.update(self._task, ends=None if seconds_left is None else time.monotonic() + seconds_left)

    def hide(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


class DrawnLines:
    def __init__(self) -> None:
        self._picture: Callable[[], Iterable[str]] = list
        self._shown = 0.0
        self._live = Live(
            console=_Console(),
            get_renderable=self._cut,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
            # Warnings then appear above the lines.
            redirect_stderr=sys.stderr.isatty(),
        )

    def show(self, picture: Callable[[], Iterable[str]]) -> None:
        self._picture = picture
        self._live.start()
        # What comes sooner is drawn by the next of the regular refreshes.
        if time.monotonic() - self._shown > _BETWEEN_DRAWINGS:
            self._live.refresh()
            self._shown = time.monotonic()

    def leave(self) -> None:
        last, self._picture = self._picture, list
        # After a hang-up there is no terminal.
        with suppress(OSError):
            self._live.stop()
            sys.stdout.writelines(f"{line}\n" for line in last())
            sys.stdout.flush()

    def _cut(self) -> Text:
        """A line that wraps, or one that has scrolled away, could not be drawn over."""
        lines, room = list(self._picture()), max(2, _Console().height - 1)
        if len(lines) > room:
            lines[room - 1 :] = [f"... and {len(lines) - room + 1:,} more lines"]
        # The cursor rests on a line of its own, where an echoed ^C cannot wrap.
        return Text.from_ansi("\n".join(lines), no_wrap=True, overflow="ellipsis").append("\n")


class _TimeLeftColumn(progress.ProgressColumn):
    """It counts down by itself, since a long job gives no news."""

    def render(self, task: progress.Task) -> Text:
        left = 0.0 if task.fields["ends"] is None else task.fields["ends"] - time.monotonic()
        return Text(f"{format_time_left(left)} left" if left > 0 else "", style="progress.remaining")


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """The cursor is never hidden: a signal that ends the process would leave it so."""
        return False
