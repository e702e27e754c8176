"""token create, list and revoke."""

from typing import Any

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, expires_option, json_option, local_option
from idlegrid.cli._output import print_json_list, print_result, print_table, say
from idlegrid_model.tokens import Role, TokenKind
from idlegrid_model.words import suggestion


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
@expires_option
@click.option("--group", metavar="NAME", help="Bind the machines that join with it to this group of workers.")
@click.option("--replaces", is_flag=True, help="Let them take the names of enrolled machines, as after reinstalling.")
@json_option
@local_option
def create(role: str, as_json: bool, local: bool, **options: Any) -> None:
    """Print a new token. It cannot be shown again."""
    grid = connect(local)
    issued = grid.create_token(role, **options)
    print_result(issued, issued.token, as_json)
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
    print_result(revoked, f"revoked {revoked.id}, a token of {revoked.user} with the role {revoked.role}", as_json)
    if revoked.role is Role.WORKER and revoked.kind is not TokenKind.VOLUNTEERS:
        say("machines that have enrolled with it stay; `idlegrid machine list` shows them")
