"""The one module that imports rich, which is slow to load."""

from rich import progress
from rich.console import Console

from idlegrid._progress import Bar


class DrawnBar(Bar):
    drawn = True

    def __init__(self, title: str, *, in_bytes: bool) -> None:
        figures = (
            (progress.DownloadColumn(binary_units=True), progress.TransferSpeedColumn(), progress.TimeRemainingColumn())
            if in_bytes
            else (progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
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
        self._task = self._progress.add_task(title, note="")

    def advance(self, amount: int) -> None:
        self._progress.advance(self._task, amount)

    def show(self, done: int, total: int, note: str) -> None:
        self._progress.update(self._task, completed=done, total=total, note=note)
        self._progress.start()

    def hide(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


class _Console(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """The cursor is never hidden: a signal that ends the process would leave it so."""
        return False
