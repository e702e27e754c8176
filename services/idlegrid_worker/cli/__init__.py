"""`idlegrid worker`."""

import click

from idlegrid_worker.cli.start import start


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def worker() -> None:
    """Lend this machine to a grid."""


worker.add_command(start)
