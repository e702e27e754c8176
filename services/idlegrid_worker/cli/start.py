"""`idlegrid worker start`."""

from typing import Any

import click

from idlegrid_model.errors import InvalidError
from idlegrid_worker.cli.footprint import slim_down
from idlegrid_worker.cli.options import Options, worker_options
from idlegrid_worker.cli.plan import check


@click.command()
@worker_options
def start(**values: Any) -> None:
    """Run a worker in the foreground, until Ctrl-C. It dials out, and opens a port only for MPI or as a master."""
    options = Options(**values)
    plan = check(options)
    slim_down()
    # Imported late, so that help and usage errors come at once.
    from idlegrid_worker.cli.launch import launch

    try:
        launch(options, plan)
    except InvalidError as error:
        raise click.UsageError(str(error)) from None
