"""`idlegrid worker pause`, `resume` and `status`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from idlegrid_worker.owner.panel import Panel

_NO_WORKER = "no worker has been started or installed here; if another account started it, give its --dir"

_dir = click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    help="The worker's folder. By default, every worker that is installed here or that you have started.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON: an object with --dir, or else a list.")


@click.command()
@_dir
@_json
def pause(directory: Path | None, as_json: bool) -> None:
    """Evict this machine's jobs, and take no more until `resume`, even after a restart."""
    _switch(directory, as_json, "pause", lambda panel: panel.pause())


@click.command()
@_dir
@_json
def resume(directory: Path | None, as_json: bool) -> None:
    """Undo `pause`. The owner's policy still decides when jobs run."""
    _switch(directory, as_json, "resume", lambda panel: panel.resume())


@click.command()
@_dir
@_json
def status(directory: Path | None, as_json: bool) -> None:
    """Show what this machine's worker is doing, what it waits for, and which idle probes work."""
    from idlegrid_worker.cli import reports
    from idlegrid_worker.owner.inquiry import inquire, probe_here

    statuses = inquire(_panels(directory), probing=True)
    if as_json:
        click.echo(reports.as_json(statuses[0] if directory else statuses))
    elif statuses:
        click.echo("\n\n".join(map(reports.in_full, statuses)))
    else:
        click.echo("\n".join([f"{_NO_WORKER.capitalize()}.", *reports.probe_lines(probe_here())]))


def _switch(directory: Path | None, as_json: bool, verb: str, turn: Callable[["Panel"], None]) -> None:
    if not (panels := _panels(directory)):
        raise click.UsageError(_NO_WORKER)
    failures = {}
    for panel in panels:
        try:
            turn(panel)
        except OSError as error:
            failures[panel] = f"cannot {verb} the worker in {panel.worker_folder}: {error.strerror}"
    from idlegrid_worker.cli import reports
    from idlegrid_worker.owner.inquiry import inquire

    if statuses := inquire([panel for panel in panels if panel not in failures], probing=False):
        shown = statuses[0] if directory else statuses
        click.echo(reports.as_json(shown) if as_json else "\n".join(map(reports.in_a_line, statuses)))
    if failures:
        raise click.ClickException(f"{'; '.join(failures.values())}; try as that folder's owner, or an administrator")


def _panels(directory: Path | None) -> list["Panel"]:
    from idlegrid_worker.owner.panel import Panel, known_panels
    from idlegrid_worker.portable import real_path

    if directory is None:
        return known_panels()
    if (panel := Panel(real_path(directory))).is_a_workers:
        return [panel]
    if directory.is_dir() and not os.access(directory, os.X_OK):
        raise click.UsageError(f"{directory} is closed to your account; try as its owner, or an administrator")
    raise click.UsageError(f"{directory} is not a worker's folder; without --dir, this machine's workers are found")
