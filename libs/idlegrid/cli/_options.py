"""Options that many commands share, and the grid that they choose."""

import os
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from idlegrid._grid import Grid
from idlegrid._network.access import saved_login
from idlegrid._submission.origins import option_name
from idlegrid.cli._output import say
from idlegrid_local.home import default_home, read_access
from idlegrid_model.errors import UnavailableError
from idlegrid_model.units import parse_duration

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
local_option = click.option("--local", is_flag=True, help="Use the grid on this machine, starting it if it is not up.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace files that differ from the outputs.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
as_it_is_option = click.option("--local", is_flag=True, help="Use the grid on this machine, without starting it.")
timeout_option = click.option(
    "--timeout",
    metavar="DURATION",
    callback=lambda _, __, text: None if text is None else parse_duration(text),
    help="Stop waiting after this long, such as 10m, with exit status 124.",
)
expires_option = click.option("--expires", metavar="DURATION", help="How long it lasts, such as 12h or 30d.")
constraint_option = click.option(
    "--constraint", metavar="EXPR", help="Only those that satisfy this ClassAd expression."
)
to_option = click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Put outputs here, not in the current folder or an HTCondor file's submit folder.",
)


def csv_options(help: str) -> Decorator:
    """With `check_csv_options`."""
    options = (
        click.option("--csv", "as_csv", is_flag=True, help=help),
        click.option(
            "--separator", type=click.Choice(["comma", "semicolon", "tab"]), help="Of the CSV; by default, comma."
        ),
        click.option(
            "--to", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write the CSV here."
        ),
        click.option("--overwrite", is_flag=True, help="Replace that file, if it exists."),
    )
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def check_csv_options(ctx: click.Context) -> None:
    if ctx.params["as_csv"] and ctx.params["as_json"]:
        ctx.fail("give --csv or --json, not both")
    stray = next((name for name in ("separator", "to", "overwrite") if ctx.params[name]), None)
    if stray and not ctx.params["as_csv"]:
        ctx.fail(f"--{stray} goes with --csv")


def connect(local: bool, *, patient: bool = False) -> Grid:
    """A `patient` client reconnects for as long as it takes."""
    grid = Grid.local(progress=True) if local else Grid(progress=True)
    login = saved_login() if local and not os.environ.get("IDLEGRID_URL") else None
    if login and (login.url, login.token) != (grid.url, grid._connection.token):
        whose = f"for {login.url}" if login.url != grid.url else "which has another token"
        say(f"warning: commands without --local use your saved login, {whose}; `idlegrid logout` forgets it")
    if patient:
        grid._connection = grid._connection.patient()
    return grid


def grid_as_it_is(local: bool) -> Grid:
    """For commands that must work on a broken grid, which starting it would wait for."""
    if not local:
        return connect(local)
    if (access := read_access(default_home())) is None:
        raise UnavailableError(f"there is no grid in {default_home()}; `idlegrid up` starts one")
    return Grid(access.url, access.token)


def inherited(ctx: click.Context, name: str) -> bool:
    """A flag that may stand before or after the subcommand."""
    return bool(ctx.params[name] or (ctx.parent and ctx.parent.params.get(name)))


def key_option(key: str, metavar: str, help: str, *, many: bool = False) -> Decorator:
    """The option for one of a step's keys. Its value stays text, and is None if it was not given."""
    short = option_name(key)
    names = [short] if short.startswith("--") else [short, f"--{key.removesuffix('s')}"]
    return click.option(*names, key, metavar=metavar, help=help, multiple=True, callback=_all if many else _one)


def key_switch(key: str, help: str) -> Decorator:
    """Likewise for a key that is true or false."""
    return click.option(option_name(key), key, is_flag=True, help=help, callback=lambda _, __, value: value or None)


def _all(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Any:
    return list(values) or None


def _one(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> Any:
    if len(values) > 1:
        raise click.UsageError(f"{parameter.opts[0]} can be given only once", ctx)
    return values[0] if values else None
