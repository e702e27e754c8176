"""doctor."""

import click

from idlegrid.cli import _exits
from idlegrid.cli._colours import painted
from idlegrid.cli._examples import examples
from idlegrid.cli._options import as_it_is_option, grid_as_it_is, json_option
from idlegrid.cli._output import print_json, printable
from idlegrid_model.operations import Finding


@click.command(epilog=examples("idlegrid doctor", "idlegrid doctor --local --json"))
@json_option
@as_it_is_option
@click.pass_context
def doctor(ctx: click.Context, as_json: bool, local: bool) -> None:
    """Check every part of the grid, and say what to do about each fault. For administrators.

    Exits with 0 if nothing is broken, 1 if something is, and 3 if the API cannot be reached.
    """
    diagnosis = grid_as_it_is(local).admin.doctor()
    if as_json:
        print_json(diagnosis)
    else:
        _print_findings(diagnosis.findings)
    ctx.exit(_exits.DONE if diagnosis.healthy else _exits.NOT_SUCCEEDED if diagnosis.reached else _exits.GRID_FAULT)


def _print_findings(findings: list[Finding]) -> None:
    width = max((len(each.part) for each in findings), default=0)
    for each in findings:
        print(painted(f"{each.severity:<7}", each.severity), printable(f" {each.part:<{width}}  {each.message}"))
        if each.remedy:
            print(printable(f"{'':<7}  {'':<{width}}  -> {each.remedy}"))
