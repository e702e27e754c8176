"""flock allow, deny and guests."""

from typing import Any

import click

from idlegrid._grid import Grid
from idlegrid.cli._admin.changes import read_count, warn_of_strangers
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, print_json_list, print_table, say
from idlegrid_model.policies import UserStatus
from idlegrid_model.words import suggestion

_LIFTING = {"users": "everyone", "groups": "all", "requirements": "none", "max_running": "none"}


@click.command(
    epilog=examples(
        "idlegrid flock allow physics --users ada,grace --groups library --max-running 200",
        "idlegrid flock allow physics --users everyone --requirements 'Gpus == 0'",
        "idlegrid flock allow physics --users everyone --groups all --requirements none --max-running none",
    )
)
@click.argument("user")
@click.option("--users", metavar="NAME,NAME|everyone", help="The other grid's users whose jobs may come.")
@click.option("--groups", metavar="A,B|all", help="The groups of workers that they may use.")
@click.option("--requirements", metavar="EXPR|none", help="A ClassAd expression that their workers must meet.")
@click.option("--max-running", metavar="N|none", help="No guest starts while USER has so many jobs running.")
@json_option
@local_option
@click.pass_context
def allow(ctx: click.Context, /, user: str, as_json: bool, local: bool, **options: str | None) -> None:
    """Choose which jobs another grid may bring with the token of USER, and where they run.

    At first every user's token may bring any. Settings that are left out stay as they are. To remove a policy, lift
    all four limits, as in the last example. For administrators.
    """
    change: dict[str, Any] = {
        key: None if text.lower() == _LIFTING[key] else text for key, text in options.items() if text is not None
    }
    read_count(ctx, change, "max_running")
    grid = connect(local)
    changed = grid.flocks.allow(user, **change)
    _show(grid, changed, as_json)
    known = {each.name for each in grid.admin.groups() if each.workers} if change.get("groups") else None
    for name in changed.guests.groups or ():
        if known is not None and name not in known:
            say(f"warning: no connected worker is in the group {name!r}{suggestion(name, known)}")


@click.command(epilog=examples("idlegrid flock deny physics"))
@click.argument("user")
@json_option
@local_option
def deny(user: str, as_json: bool, local: bool) -> None:
    """Take no jobs that another grid brings with the token of USER, and evict those that are running.

    The token can still submit jobs of its own, until it is revoked. For administrators.
    """
    grid = connect(local)
    _show(grid, grid.flocks.deny(user), as_json)


@click.command(epilog=examples("idlegrid flock guests"))
@json_option
@local_option
def guests(as_json: bool, local: bool) -> None:
    """List the users whose tokens have brought other grids' jobs here, or have a policy for those."""
    users = connect(local).flocks.guests()
    if as_json:
        print_json_list(users)
    elif users:
        _print_policies(users)
    else:
        say("no guest is running, and every user's token may bring any")


def _show(grid: Grid, user: UserStatus, as_json: bool) -> None:
    if as_json:
        print_json(user)
    else:
        _print_policies([user])
    warn_of_strangers(grid, [user.name])


def _print_policies(users: list[UserStatus]) -> None:
    print_table(("USER", "GUESTS", "RUNNING", "MAX RUNNING", "USERS", "GROUPS", "REQUIREMENTS"), map(_row, users))


def _row(user: UserStatus) -> tuple[object, ...]:
    policy = user.guests
    return (
        user.name,
        "allowed" if policy.allowed else "denied",
        user.running_guests,
        policy.max_running,
        "everyone" if policy.users is None else ",".join(policy.users) or "nobody",
        "all" if policy.groups is None else ",".join(policy.groups) or "none",
        policy.requirements,
    )
