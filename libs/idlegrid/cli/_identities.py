"""token, machine, and user's add and remove."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, print_json_list, print_table, printable, say
from idlegrid_model.errors import UnavailableError
from idlegrid_model.states import WorkerState
from idlegrid_model.tokens import IssuedToken, Role, TokenKind
from idlegrid_model.words import count, suggestion

_expires_option = click.option("--expires", metavar="DURATION", help="How long the token lasts, such as 12h or 30d.")


@click.group(epilog=examples("idlegrid token create --role worker", "idlegrid token list"))
def token() -> None:
    """Tokens for users, and join tokens for workers."""


@token.command(
    epilog=examples(
        "idlegrid token create --role worker --group library --expires 7d",
        "idlegrid token create --role user --user ada",
    )
)
@click.option("--role", type=click.Choice([role.value for role in Role]), required=True, help="What it may do.")
@click.option("--user", metavar="NAME", help="Whom it stands for; by default, you.")
@_expires_option
@click.option("--group", metavar="NAME", help="Bind the machines that join with it to this group of workers.")
@click.option("--replaces", is_flag=True, help="Let them take the names of enrolled machines, as after reinstalling.")
@json_option
@local_option
def create(role: str, as_json: bool, local: bool, **options: Any) -> None:
    """Print a new token. It cannot be shown again."""
    grid = connect(local)
    _print_issued(issued := grid.create_token(role, **options), as_json)
    if options["user"] is not None:
        users = {each.user for each in grid.tokens() if each.id != issued.id} | {grid.info().user}
        _warn_if_new("user", issued.user, users)
    if issued.group is not None:
        _warn_if_new("group", issued.group, {each.name for each in grid.admin.groups()})


def _warn_if_new(kind: str, name: str, known: set[str]) -> None:
    if name not in known:
        say(f"warning: the {kind} {name!r} is new to this grid{suggestion(name, known)}")


@token.command("list", epilog=examples("idlegrid token list"))
@json_option
@local_option
def list_tokens(as_json: bool, local: bool) -> None:
    """List tokens by their ids."""
    tokens = connect(local).tokens()
    if as_json:
        print_json_list(tokens)
    else:
        rows = (
            (each.id, each.user, each.role, each.kind, each.group, each.created, each.expires, each.parent)
            for each in tokens
        )
        print_table(("ID", "USER", "ROLE", "KIND", "GROUP", "CREATED", "EXPIRES", "FROM"), rows)


@token.command(epilog=examples("idlegrid token revoke 3f9a61c2d07b"))
@click.argument("id", metavar="ID|TOKEN")
@json_option
@local_option
def revoke(id: str, as_json: bool, local: bool) -> None:
    """Revoke a token, by its id or by itself."""
    revoked = connect(local).revoke_token(id)
    if as_json:
        print_json(revoked)
    else:
        print(printable(f"revoked {revoked.id}, a token of {revoked.user} with the role {revoked.role}"))
    if revoked.role is Role.WORKER and revoked.kind is not TokenKind.VOLUNTEERS:
        say("machines that have enrolled with it stay; `idlegrid machine list` shows them")


@click.command("add", epilog=examples("idlegrid user add ada", "idlegrid user add grace --admin --expires 90d"))
@click.argument("name")
@click.option("--admin", is_flag=True, help="Make them an administrator of the grid.")
@_expires_option
@json_option
@local_option
def add_user(name: str, admin: bool, expires: str | None, as_json: bool, local: bool) -> None:
    """Add a user, and print their first token. For administrators."""
    grid = connect(local)
    _print_issued(grid.admin.add_user(name, admin=admin, expires=expires), as_json)
    with suppress(UnavailableError):
        connected = (each for each in grid.workers(brief=True) if each.state is not WorkerState.OFFLINE)
        if all(each.only_user not in (None, name) for each in connected):
            say(
                f"warning: no connected worker takes {name}'s jobs; those that `up` starts take only their owner's."
                " Add one with `idlegrid token create --role worker` and `idlegrid worker start --join TOKEN`"
            )


@click.command("remove", epilog=examples("idlegrid user remove ada"))
@click.argument("name")
@json_option
@local_option
def remove_user(name: str, as_json: bool, local: bool) -> None:
    """Revoke all of a user's tokens. Their applications and files stay. For administrators."""
    revoked = connect(local).admin.remove_user(name)
    if as_json:
        print_json_list(revoked)
    else:
        print(printable(f"revoked {count(len(revoked), 'token')} of {name}"))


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
    if as_json:
        print_json(revoked)
    else:
        print(printable(f"revoked {revoked.name}, the machine {revoked.id}"))
    lasting = (each for each in grid.tokens() if each.expires is None or each.expires > datetime.now(UTC))
    if any(each.id == revoked.join_token for each in lasting):
        say(f"warning: its join token can still enrol machines; `idlegrid token revoke {revoked.join_token}` ends that")


def _print_issued(issued: IssuedToken, as_json: bool) -> None:
    if as_json:
        print_json(issued)
    else:
        print(printable(issued.token))
