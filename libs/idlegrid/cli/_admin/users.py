"""user add, remove, list, set and defaults."""

from contextlib import suppress
from typing import Any

import click

from idlegrid.cli._admin.changes import read_change, read_count, warn_of_strangers
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, expires_option, json_option, local_option
from idlegrid.cli._output import print_fields, print_json, print_json_list, print_result, print_table, printable, say
from idlegrid.cli._using.quotas import limits_in_words
from idlegrid_model.errors import UnavailableError
from idlegrid_model.policies import UserStatus
from idlegrid_model.states import WorkerState
from idlegrid_model.units import format_size
from idlegrid_model.words import count


@click.group(epilog=examples("idlegrid user add ada", "idlegrid user set ada --weight 2"))
def user() -> None:
    """Users, and their shares of the grid."""


@user.command("add", epilog=examples("idlegrid user add ada", "idlegrid user add grace --admin --expires 90d"))
@click.argument("name")
@click.option("--admin", is_flag=True, help="Make them an administrator of the grid.")
@expires_option
@json_option
@local_option
def add_user(name: str, admin: bool, expires: str | None, as_json: bool, local: bool) -> None:
    """Add a user, and print their first token. For administrators."""
    grid = connect(local)
    issued = grid.admin.add_user(name, admin=admin, expires=expires)
    print_result(issued, issued.token, as_json)
    with suppress(UnavailableError):
        connected = (each for each in grid.workers(brief=True) if each.state is not WorkerState.OFFLINE)
        if all(each.only_user not in (None, name) for each in connected):
            say(
                f"warning: no connected worker takes {name}'s jobs; those that `up` starts take only their owner's."
                " Add one with `idlegrid token create --role worker` and "
                "`idlegrid worker start --join TOKEN --policy dedicated`; on a machine that somebody uses, leave out"
                " the policy, and it takes jobs only when it is idle"
            )


@user.command("remove", epilog=examples("idlegrid user remove ada"))
@click.argument("name")
@json_option
@local_option
def remove_user(name: str, as_json: bool, local: bool) -> None:
    """Revoke all of a user's tokens. Their applications and files stay. For administrators.

    Of a name that has no token, such as a mistyped one, it removes the settings.
    """
    revoked = connect(local).admin.remove_user(name)
    if as_json:
        print_json_list(revoked)
    else:
        done = f"revoked {count(len(revoked), 'token')}" if revoked else "removed the settings"
        print(printable(f"{done} of {name}"))


@user.command("list", epilog=examples("idlegrid user list"))
@json_option
@local_option
def list_users(as_json: bool, local: bool) -> None:
    """List the users that were added, or have jobs, usage or settings. All but administrators see only themselves."""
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
    change = read_change(options)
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
    change = read_change(options)
    read_count(ctx, change, "max_queued")
    admin = connect(local).admin
    quota = admin.set_default_quota(**change) if change else admin.default_quota()
    if as_json:
        print_json(quota)
    else:
        print_fields(dict(zip(("max queued", "max stored"), limits_in_words(quota), strict=True)))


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
