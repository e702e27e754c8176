"""retention."""

import click

from idlegrid._admin.policies import retention_for
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option, yes_option
from idlegrid.cli._output import confirm, print_json
from idlegrid_model.units import format_duration

_DAY = 86400


@click.command(epilog=examples("idlegrid retention", "idlegrid retention 30d", "idlegrid retention off"))
@click.argument("period", metavar="[DURATION|off]", required=False)
@yes_option
@json_option
@local_option
def retention(period: str | None, yes: bool, as_json: bool, local: bool) -> None:
    """Show, or as an administrator set, how long applications are kept after they end, such as 30d."""
    seconds = None if period is None or period.lower() == "off" else retention_for(period).seconds
    admin = connect(local).admin
    if seconds is not None:
        confirm(
            f"Delete every user's applications that ended over {_period(seconds)} ago, now and from now on?", yes=yes
        )
    current = admin.retention() if period is None else admin.set_retention(seconds)
    if as_json:
        print_json(current)
    elif current.seconds is None:
        print("off: applications are kept until they are deleted")
    else:
        print(f"{_period(current.seconds)}: applications are deleted this long after they end")


def _period(seconds: float) -> str:
    return format_duration(seconds) if seconds % _DAY else f"{seconds // _DAY:.0f}d"
