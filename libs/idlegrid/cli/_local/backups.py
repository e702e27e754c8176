"""The commands backup and restore."""

import signal
from pathlib import Path

import click

from idlegrid.cli import _exits
from idlegrid.cli._examples import examples
from idlegrid.cli._options import json_option
from idlegrid.cli._output import print_fields, print_json, say
from idlegrid_local import backups
from idlegrid_local.grid import LocalGrid
from idlegrid_local.home import default_home
from idlegrid_local.manifest import Manifest
from idlegrid_model.storage import OMITTED_FROM_BACKUP

_folder_argument = click.argument("folder", type=click.Path(path_type=Path))
_service_option = click.option(
    "--service",
    type=click.Choice(["coordinator", "warehouse"]),
    help="Only this service, of any grid, set up by IDLEGRID_* variables as for `serve`.",
)


@click.command(epilog=examples("idlegrid backup /mnt/backups/monday"))
@_folder_argument
@_service_option
@json_option
def backup(folder: Path, service: str | None, as_json: bool) -> None:
    """Copy the data of the grid on this machine to a new folder.

    The grid may be up or down. The copy holds the administrator's token, so only you can read it.
    Exits with 1, and keeps the copy, if it lacks files that are lost or damaged.
    """
    _clean_up_on_sigterm()
    made = backups.back_up_service(service, folder) if service else backups.back_up(LocalGrid(default_home()), folder)
    _describe(folder, made, as_json)
    if lacking := backups.lacking(folder):
        say(
            f"the backup is kept, but lacks {len(lacking):,} of the grid's files, such as {lacking[0]}, which are lost "
            f"or damaged; {folder / 'warehouses' / '*' / OMITTED_FROM_BACKUP} lists them"
        )
        click.get_current_context().exit(_exits.NOT_SUCCEEDED)


@click.command(epilog=examples("idlegrid restore /mnt/backups/monday"))
@_folder_argument
@_service_option
@json_option
def restore(folder: Path, service: str | None, as_json: bool) -> None:
    """Make a grid on this machine from a backup.

    IDLEGRID_HOME must have no grid yet. Afterwards, `idlegrid up` starts it.
    """
    _clean_up_on_sigterm()
    used = backups.restore_service(service, folder) if service else backups.restore(LocalGrid(default_home()), folder)
    _describe(folder, used, as_json)
    if not service:
        say(f"the grid in {default_home()} is restored; `idlegrid up` starts it")
        if backups.has_moved(LocalGrid(default_home()), folder):
            say("warning: it has new ports, since the old home still has a grid or they are taken")


def _clean_up_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _describe(folder: Path, manifest: Manifest, as_json: bool) -> None:
    fields: dict[str, object] = {
        "folder": str(folder.absolute()),
        "started": manifest.started,
        "version": manifest.version,
        "files": len(manifest.files),
        "bytes": manifest.bytes,
    }
    (print_json if as_json else print_fields)(fields)
