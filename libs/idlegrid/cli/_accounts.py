"""login, logout and info."""

import os
import sys

import click
import msgspec

from idlegrid._access import clean_url, forget_login, token_from_variables
from idlegrid._grid import Grid
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_fields, print_json, printable, say
from idlegrid_model.errors import InvalidError


@click.command()
@click.argument("url")
@click.option("--token", metavar="TOKEN", help="By default IDLEGRID_TOKEN, or else standard input or a prompt.")
@json_option
def login(url: str, token: str | None, as_json: bool) -> None:
    """Check a token, and use that grid from now on. --local still means the grid on this machine."""
    url = clean_url(url)
    token = token or token_from_variables(url, os.environ) or _ask_for_token()
    grid_info = Grid(url, token).login()
    if as_json:
        print_json(grid_info)
    else:
        print(printable(f"logged in to {url} as {grid_info.user}"))
    if clean_url(os.environ.get("IDLEGRID_URL") or url) != url:
        say("warning: IDLEGRID_URL names another grid, which is used for as long as it is set")


@click.command()
def logout() -> None:
    """Forget the saved login, and use the local grid again. The token stays valid until it is revoked."""
    say("logged out" if forget_login() else "there was no saved login")


def _ask_for_token() -> str:
    token: str = click.prompt("Token", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not token.strip():
        raise InvalidError("no token was given: use --token, IDLEGRID_TOKEN or standard input")
    return token.strip().removeprefix("\ufeff")


@click.command()
@json_option
@local_option
def info(as_json: bool, local: bool) -> None:
    """Show the grid's addresses and version, and who you are to it."""
    grid_info = connect(local).info()
    if as_json:
        print_json(grid_info)
    else:
        print_fields(msgspec.structs.asdict(grid_info))
