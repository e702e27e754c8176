"""The one module that imports rich, which is slow to load."""

import time

from rich import progress
from rich.console import Console
from rich.text import Text

from idlegrid._progress import Bar
from idlegrid_model.units import format_time_left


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


class _TimeLeftColumn(progress.ProgressColumn):
    """It counts down by itself, since a long job gives no news."""

    def render(self, task: progress.Task) -> Text:
        left = 0.0 if task.fields["ends"] is None else task.fields["ends"] - time.monotonic()
        return Text(f"{format_time_left(left)} left" if left > 0 else "", style="progress.remaining")


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """The cursor is never hidden: a signal that ends the process would leave it so."""
        return False
