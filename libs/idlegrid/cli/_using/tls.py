"""tls-authority."""

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, printable


@click.command(epilog=examples("idlegrid tls-authority > grid.pem"))
@json_option
@local_option
def tls_authority(as_json: bool, local: bool) -> None:
    """Print the certificate of the grid's private authority, for `curl --cacert` and browsers."""
    certificate = connect(local).tls_authority()
    if as_json:
        print_json({"certificate": certificate})
    else:
        print("\n".join(map(printable, certificate.splitlines())))
