"""console."""

import os
import sys
import webbrowser
from collections.abc import Mapping

import click

from idlegrid._grid import Grid
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, printable, say
from idlegrid.cli._work.targets import look_up
from idlegrid_local.home import access_file, default_home, read_access
from idlegrid_model.addresses import CONSOLE_PATH
from idlegrid_model.errors import UnavailableError
from idlegrid_model.ids import Target, parse_target
from idlegrid_model.tokens import ConsoleLink, parse_token


@click.command(
    epilog=examples(
        "idlegrid console",
        "idlegrid console 17_3      # at that job",
        "idlegrid console --print   # for a browser on another machine",
    )
)
@click.argument("id", required=False, metavar="[APP|JOB]")
@click.option("--print", "only_print", is_flag=True, help="Print the link, and open nothing. So does --json.")
@json_option
@local_option
def console(id: str | None, only_print: bool, as_json: bool, local: bool) -> None:
    """Open the web console, signed in. Without a browser, as over ssh, print a link to it.

    The link works once, within two minutes. The browser gets a token of its own, which `token list` shows.
    """
    target = None if id is None else parse_target(id)
    grid = connect(local)
    link = _link_to(grid, target)
    if as_json:
        print_json(link)
    elif not only_print and has_browser(sys.platform, os.environ) and webbrowser.open(link.url):
        say(f"opened {link.url.partition('#')[0]}; if no browser appears, --print gives a link")
    else:
        print(printable(link.url))
        say("open that link within two minutes. It works once, and signs in as you whoever opens it")
    if grid.url.startswith("https:") and parse_token(grid._connection.token).pin:
        say(
            "this grid has its own certificate authority, which the browser must trust for files and logs to work:"
            " import the output of `idlegrid tls-authority`, best into a browser profile of its own"
        )


def has_browser(platform: str, variables: Mapping[str, str]) -> bool:
    """Without a display, `webbrowser` would start one for the terminal, which cannot show the console."""
    if any(variables.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")):
        return True
    return platform in ("darwin", "win32") and not variables.get("SSH_CONNECTION")


def _link_to(grid: Grid, target: Target | None) -> ConsoleLink:
    try:
        if target is None:
            return grid.console_link()
        look_up(grid, target)
        return grid.console_link(str(target))
    except UnavailableError as error:
        if "coordinator" not in str(error):
            raise
        local = read_access(default_home())
        where = f", which is in {access_file(default_home())}" if local and local.url == grid.url else ""
        error.add_note(
            f"meanwhile {grid.url}{CONSOLE_PATH} still shows the queues and the grid's health"
            f" to a browser that is signed in, or is given the bootstrap token{where}"
        )
        raise
