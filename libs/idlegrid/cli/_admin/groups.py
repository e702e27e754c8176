"""group list, set and remove."""

from collections.abc import Iterable
from typing import Any

import click
from msgspec.structs import asdict

from idlegrid._grid import Grid
from idlegrid.cli._admin.changes import read_change, warn_of_strangers
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_fields, print_json, print_json_list, print_table, printable, say
from idlegrid_model.policies import GroupStatus
from idlegrid_model.prices import Prices, format_price
from idlegrid_model.tokens import Role
from idlegrid_model.units import format_size
from idlegrid_model.words import suggestion


@click.group(epilog=examples("idlegrid group list", "idlegrid group set library --disk 50G"))
def group() -> None:
    """Groups of workers, and the rules of their administrators."""


@group.command("list", epilog=examples("idlegrid group list"))
@json_option
@local_option
def list_groups(as_json: bool, local: bool) -> None:
    """List the groups of workers."""
    groups = connect(local).admin.groups()
    if as_json:
        print_json_list(groups)
    else:
        headings = ("NAME", "WORKERS", "NOW", "HOURS", "DISK", "ALLOWED", "PREFERRED", "PRICES", "ADMINISTRATORS")
        print_table(headings, (list(_group_fields(each).values()) for each in groups))


@group.command(
    "set",
    epilog=examples(
        "idlegrid group set library --hours 'mon-fri 18:00-08:00, sat-sun' --prefer staff",
        "idlegrid group set library --hours always --price cpu=0.04,gpu=0.9",
    ),
)
@click.argument("name")
@click.option("--administrators", metavar="USER,USER|none", help="Who may set the rest, and drain its workers.")
@click.option("--hours", metavar="HOURS|always", help="When it may be used, such as 'mon-fri 18:00-08:00, sat-sun'.")
@click.option("--time-zone", metavar="ZONE", help="Such as Europe/Berlin. At first, this machine's.")
@click.option("--disk", metavar="SIZE|none", help="How much the grid may use on each worker.")
@click.option("--allow", "allowed", metavar="A,B|everyone", help="The groups of users that may use it.")
@click.option("--prefer", "preferred", metavar="A,B|none", help="The groups of users that come first, in order.")
@click.option(
    "--price",
    "prices",
    multiple=True,
    metavar="P|cpu=P,memory=P,gpu=P|default",
    help="For an hour of a CPU, a GiB and a GPU. A bare number is the CPU's.",
)
@json_option
@local_option
def set_group(name: str, as_json: bool, local: bool, **options: Any) -> None:
    """Create or change a group. Settings that are left out stay as they are.

    For the grid's administrators and, except for --administrators, the group's own. A worker joins a group with
    `idlegrid worker start --group NAME`.
    """
    options["prices"] = ",".join(options["prices"]) if options["prices"] else None
    grid = connect(local)
    changed = grid.admin.set_group(name, **read_change(options))
    if as_json:
        print_json(changed)
    else:
        print_fields(_group_fields(changed))
    if not changed.workers:
        hint = suggestion(name, {each.name for each in grid.admin.groups() if each.workers})
        say(f"warning: no connected worker is in the group {name!r}{hint}")
    if options["administrators"]:
        warn_of_strangers(grid, changed.administrators)
    if options["allowed"] or options["preferred"]:
        _warn_of_empty_groups(grid, [*(changed.allowed or ()), *changed.preferred])


@group.command(epilog=examples("idlegrid group remove library"))
@click.argument("name")
@json_option
@local_option
def remove(name: str, as_json: bool, local: bool) -> None:
    """Forget what is set for a group. For the grid's administrators."""
    groups = connect(local).admin.remove_group(name)
    if as_json:
        print_json_list(groups)
    else:
        print(printable(f"removed what was set for {name}; anyone may use its workers, at any time"))


def _warn_of_empty_groups(grid: Grid, names: Iterable[str]) -> None:
    if grid.info().role != Role.ADMIN:
        return
    known = {name for each in grid.admin.users() for name in each.groups}
    for name in dict.fromkeys(names):
        if name not in known:
            hint = suggestion(name, known) or f"; `idlegrid user set USER --groups {name}` adds one"
            say(f"warning: no user belongs to {name!r} yet{hint}")


def _group_fields(each: GroupStatus) -> dict[str, object]:
    return {
        "name": each.name,
        "workers": each.workers,
        "now": "open" if each.open else "closed",
        "hours": "always" if each.hours is None else f"{each.hours} ({each.time_zone})",
        "disk": each.disk and format_size(each.disk),
        "allowed": "everyone" if each.allowed is None else ",".join(each.allowed) or "nobody",
        "preferred": ",".join(each.preferred),
        "prices": _prices_in_words(each.prices),
        "administrators": ",".join(each.administrators),
    }


def _prices_in_words(prices: Prices | None) -> str | None:
    """As --price takes them."""
    if prices is None:
        return None
    return ",".join(f"{name}={format_price(price)}" for name, price in asdict(prices).items() if price or name == "cpu")
