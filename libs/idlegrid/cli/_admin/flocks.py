"""flock add, list and remove."""

import click

from idlegrid.cli._admin.guests import allow, deny, guests
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, print_json_list, print_result, print_table, printable, read_token, say


@click.group(epilog=examples("idlegrid flock add physics https://grid.physics.example.org", "idlegrid flock list"))
def flock() -> None:
    """Run jobs in other grids when they cannot start here, and choose whose jobs this grid takes."""


flock.add_command(allow)
flock.add_command(deny)
flock.add_command(guests)


@flock.command(
    epilog=examples(
        "idlegrid flock add physics https://grid.physics.example.org --token TOKEN",
        "idlegrid flock add physics https://grid.physics.example.org --users ada,grace < token.txt",
    )
)
@click.argument("name")
@click.argument("url")
@click.option("--token", metavar="TOKEN", help="Of a user of that grid; by default, standard input or a prompt.")
@click.option("--users", metavar="NAME,NAME", multiple=True, help="Send only these users' jobs.")
@click.option("--plain-http", is_flag=True, help="Allow http:// to other machines, which the network can read.")
@json_option
@local_option
def add(
    name: str, url: str, token: str | None, users: tuple[str, ...], plain_http: bool, as_json: bool, local: bool
) -> None:
    """Let jobs that cannot start here run in the grid at URL.

    That grid's workers and administrators can read those jobs' files. Adding a name again replaces its address, token
    and users.
    """
    flocks = connect(local).flocks
    # IDLEGRID_TOKEN is this grid's, and must not go to the other.
    token = read_token("The other grid's token", "--token,") if token is None else token
    added = flocks.add(name, url, token, users=",".join(users) if users else None, plain_http=plain_http)
    print_result(
        added, f"jobs that cannot start here may now run in {added.name}, as its user {added.host_user}", as_json
    )
    if added.message:
        say(printable(f"warning: {added.name}: {added.message}"))


@flock.command("list", epilog=examples("idlegrid flock list"))
@json_option
@local_option
def list_flocks(as_json: bool, local: bool) -> None:
    """List the grids that jobs may go to, and say why a link is broken."""
    flocks = connect(local).flocks.list()
    if as_json:
        print_json_list(flocks)
        return
    rows = (
        (
            each.name,
            each.state,
            each.url,
            each.host_user,
            ",".join(each.users or ["everyone"]),
            each.running,
            each.message,
        )
        for each in flocks
    )
    print_table(("NAME", "STATE", "URL", "AS", "FOR", "RUNNING", "MESSAGE"), rows)


@flock.command(epilog=examples("idlegrid workers drain physics --wait", "idlegrid flock remove physics"))
@click.argument("name")
@json_option
@local_option
def remove(name: str, as_json: bool, local: bool) -> None:
    """Send no more jobs to a grid. Those that are there are evicted, and queued here again.

    To let them finish, drain it first.
    """
    removed = connect(local).flocks.remove(name)
    if as_json:
        print_json(removed)
    else:
        print(f"removed {printable(removed.name)}")
