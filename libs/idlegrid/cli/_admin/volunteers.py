"""volunteers link, list and revoke."""

from urllib.parse import urlsplit

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, expires_option, json_option, local_option
from idlegrid.cli._output import print_json_list, print_result, print_table, say
from idlegrid_model.addresses import is_loopback


@click.group(epilog=examples("idlegrid volunteers link --expires 7d", "idlegrid volunteers list"))
def volunteers() -> None:
    """Links that let anyone's browser work for the grid. For administrators."""


@volunteers.command(
    epilog=examples("idlegrid volunteers link", "idlegrid volunteers link --expires 2h --separate-tabs")
)
@expires_option
@click.option(
    "--separate-tabs",
    is_flag=True,
    help="Count each tab as a machine in a quorum, even at one address. One person can then outvote the rest.",
)
@json_option
@local_option
def link(expires: str | None, separate_tabs: bool, as_json: bool, local: bool) -> None:
    """Print a new link. It cannot be shown again. Its tabs get only jobs that are submitted with --volunteers."""
    issued = connect(local).admin.create_volunteer_link(expires=expires, separate_tabs=separate_tabs)
    print_result(issued, issued.url, as_json)
    if is_loopback(urlsplit(issued.url).hostname or ""):
        say("warning: only this machine can open it; `idlegrid up --listen ADDRESS` lets others reach the grid")


@volunteers.command("list", epilog=examples("idlegrid volunteers list"))
@json_option
@local_option
def list_links(as_json: bool, local: bool) -> None:
    """List the links by their ids. `idlegrid workers` shows the tabs."""
    links = connect(local).admin.volunteer_links()
    if as_json:
        print_json_list(links)
    else:
        rows = (
            (each.id, each.user, each.created, each.expires, "each tab" if each.separate_tabs else "each address")
            for each in links
        )
        print_table(("ID", "MADE BY", "CREATED", "EXPIRES", "A VOTE FOR"), rows)


@volunteers.command(epilog=examples("idlegrid volunteers revoke 3f9a61c2d07b"))
@click.argument("id")
@json_option
@local_option
def revoke(id: str, as_json: bool, local: bool) -> None:
    """Revoke a link. Its tabs are turned away at once, and their jobs run elsewhere."""
    revoked = connect(local).admin.revoke_volunteer_link(id)
    print_result(revoked, f"revoked the volunteer link {revoked.id}", as_json)
