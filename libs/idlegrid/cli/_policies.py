"""user and group."""

from collections.abc import Iterable
from typing import Any

import click
from msgspec.structs import asdict

from idlegrid._grid import Grid
from idlegrid.cli._examples import examples
from idlegrid.cli._identities import add_user, remove_user
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_fields, print_json, print_json_list, print_table, printable, say
from idlegrid.cli._quotas import limits_in_words
from idlegrid_model.policies import GroupStatus, UserStatus
from idlegrid_model.prices import Prices, format_price
from idlegrid_model.tokens import Role
from idlegrid_model.units import format_size
from idlegrid_model.words import count, suggestion

_NONE = "none"

# The words that lift a setting, and what each stands for.
_LIFTING: dict[str, tuple[str, object]] = {
    "max_running": (_NONE, None),
    "max_queued": (_NONE, None),
    "max_stored": (_NONE, None),
    "max_reserved": (_NONE, None),
    "groups": (_NONE, []),
    "administrators": (_NONE, []),
    "hours": ("always", None),
    "disk": (_NONE, None),
    "allowed": ("everyone", None),
    "preferred": (_NONE, []),
    "prices": ("default", None),
}


@click.group(epilog=examples("idlegrid user add ada", "idlegrid user set ada --weight 2"))
def user() -> None:
    """Users, and their shares of the grid."""


user.add_command(add_user)
user.add_command(remove_user)


@user.command("list", epilog=examples("idlegrid user list"))
@json_option
@local_option
def list_users(as_json: bool, local: bool) -> None:
    """List the users that have jobs, recent usage or settings. All but administrators see only themselves."""
    users = connect(local).admin.users()
    if as_json:
        print_json_list(users)
    else:
        _print_users(users)


@user.command(
    "set",
    epilog=examples(
        "idlegrid user set ada --weight 2 --max-running 500 --groups staff", "idlegrid user set ada --max-stored none"
    ),
)
@click.argument("name")
@click.option("--weight", type=float, metavar="W", help="Twice the weight gets twice the share; 1 by default.")
@click.option("--max-running", metavar="N|none", help="The most jobs that they may run at once.")
@click.option("--groups", metavar="A,B|none", help="The groups of users that they belong to.")
@click.option("--max-queued", metavar="N|none|default", help="Their quota on jobs that have not ended.")
@click.option("--max-stored", metavar="SIZE|none|default", help="Their quota on bytes in the warehouses.")
@click.option("--max-reserved", metavar="N|N%|none|default", help="The CPUs that they may have reserved at once; 75%.")
@json_option
@local_option
@click.pass_context
def set_user(ctx: click.Context, /, name: str, as_json: bool, local: bool, **options: Any) -> None:
    """Change a user's settings. Those that are left out stay as they are. For administrators."""
    change = _change(options)
    if not change:
        ctx.fail("give --weight, --max-running, --max-queued, --max-stored, --max-reserved or --groups")
    read_count(ctx, change, "max_running")
    if change.get("max_queued") != "default":
        read_count(ctx, change, "max_queued")
    if (reserved := change.get("max_reserved")) and reserved != "default" and not reserved.endswith("%"):
        read_count(ctx, change, "max_reserved", "a whole number, a percentage")
    grid = connect(local)
    changed = grid.admin.set_user(name, **change)
    if as_json:
        print_json(changed)
    else:
        _print_users([changed])
    warn_of_strangers(grid, [name])


@user.command(epilog=examples("idlegrid user defaults --max-queued 100000 --max-stored 50G"))
@click.option("--max-queued", metavar="N|none", help="The quota on jobs that have not ended.")
@click.option("--max-stored", metavar="SIZE|none", help="The quota on bytes in the warehouses.")
@json_option
@local_option
@click.pass_context
def defaults(ctx: click.Context, /, as_json: bool, local: bool, **options: Any) -> None:
    """Show the quotas of users who have none of their own, or as an administrator, change them."""
    change = _change(options)
    read_count(ctx, change, "max_queued")
    admin = connect(local).admin
    quota = admin.set_default_quota(**change) if change else admin.default_quota()
    if as_json:
        print_json(quota)
    else:
        print_fields(dict(zip(("max queued", "max stored"), limits_in_words(quota), strict=True)))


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
    changed = grid.admin.set_group(name, **_change(options))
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


def _change(options: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value is not None}
    lifted = {key: value for key, (word, value) in _LIFTING.items() if str(given.get(key, "")).lower() == word}
    return given | lifted


def read_count(ctx: click.Context, change: dict[str, Any], key: str, forms: str = "a whole number") -> None:
    if (text := change.get(key)) is not None:
        if not (text.isdecimal() and len(text) < 20):
            ctx.fail(f"--{key.replace('_', '-')} takes {forms} or none, not {text!r}")
        change[key] = int(text)


def warn_of_strangers(grid: Grid, names: Iterable[str]) -> None:
    known = {token.user for token in grid.tokens()} | {grid.info().user}
    for name in names:
        if name not in known:
            say(f"warning: no token stands for the user {name!r} yet{suggestion(name, known)}")


def _warn_of_empty_groups(grid: Grid, names: Iterable[str]) -> None:
    if grid.info().role != Role.ADMIN:
        return
    known = {name for each in grid.admin.users() for name in each.groups}
    for name in dict.fromkeys(names):
        if name not in known:
            hint = suggestion(name, known) or f"; `idlegrid user set USER --groups {name}` adds one"
            say(f"warning: no user belongs to {name!r} yet{hint}")


def _print_users(users: list[UserStatus]) -> None:
    print_table(
        ("NAME", "WEIGHT", "USAGE", "CPUS", "RUNNING", "QUEUED", "MAX RUNNING", "GROUPS", "QUOTA"),
        map(_user_row, users),
    )


def _user_row(each: UserStatus) -> tuple[object, ...]:
    share = f"{each.weight:g}", f"{each.usage:.2f}", each.cpus
    return each.name, *share, each.running, each.queued, each.max_running, ",".join(each.groups), _own_quota(each)


def _own_quota(each: UserStatus) -> str:
    own = []
    if not isinstance(each.max_queued, str):
        own.append("any number of jobs" if each.max_queued is None else count(each.max_queued, "job"))
    if not isinstance(each.max_stored, str):
        own.append("any size" if each.max_stored is None else format_size(each.max_stored))
    if each.max_reserved != "default":
        own.append(f"{'any' if each.max_reserved is None else each.max_reserved} CPUs reserved")
    return ", ".join(own)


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
