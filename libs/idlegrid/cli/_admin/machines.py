"""machine list and revoke."""

from datetime import UTC, datetime

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json_list, print_result, print_table, say


@click.group(epilog=examples("idlegrid machine list", "idlegrid machine revoke lab-pc-07"))
def machine() -> None:
    """The machines that have enrolled. For the grid's administrators, and those of a machine's group."""


@machine.command("list", epilog=examples("idlegrid machine list --all"))
@click.option("--all", "everything", is_flag=True, help="Also those that have been revoked.")
@json_option
@local_option
def list_machines(everything: bool, as_json: bool, local: bool) -> None:
    """List them, whether or not they are connected."""
    machines = [each for each in connect(local).admin.machines() if everything or not each.revoked]
    if as_json:
        print_json_list(machines)
    else:
        rows = ((each.name, each.id, each.group, each.join_token, each.enrolled, each.revoked) for each in machines)
        print_table(("NAME", "ID", "GROUP", "JOIN TOKEN", "ENROLLED", "REVOKED"), rows)


@machine.command("revoke", epilog=examples("idlegrid machine revoke lab-pc-07"))
@click.argument("name")
@json_option
@local_option
def revoke_machine(name: str, as_json: bool, local: bool) -> None:
    """Shut one machine out. Its jobs run elsewhere, and its name is free again."""
    grid = connect(local)
    revoked = grid.admin.revoke_machine(name)
    print_result(revoked, f"revoked {revoked.name}, the machine {revoked.id}", as_json)
    lasting = (each for each in grid.tokens() if each.expires is None or each.expires > datetime.now(UTC))
    if any(each.id == revoked.join_token for each in lasting):
        say(f"warning: its join token can still enrol machines; `idlegrid token revoke {revoked.join_token}` ends that")
