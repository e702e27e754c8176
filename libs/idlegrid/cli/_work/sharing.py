"""share, unshare and shared."""

from collections.abc import Callable
from typing import Any

import click

from idlegrid._watching.counts import describe_counts
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, print_result, print_table
from idlegrid_model.shares import Shared


def _what_and_whom(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        local_option,
        json_option,
        click.option("--everyone", is_flag=True, help="Every user of the grid."),
        click.option("--group", "groups", multiple=True, metavar="NAME[,NAME]", help="These groups of users."),
        click.option("--user", "users", multiple=True, metavar="NAME[,NAME]", help="These users."),
        click.option("--hosted", metavar="NAME", help="Every version of this hosted application, in place of APP."),
        click.option("--module", metavar="NAME", help="Every version of this module, in place of APP."),
        click.argument("application", metavar="[APP]", required=False),
    ):
        command = option(command)
    return command


@click.command(epilog=examples("idlegrid share 17 --user ada,grace", "idlegrid share --module align --everyone"))
@_what_and_whom
@click.pass_context
def share(ctx: click.Context, /, as_json: bool, local: bool, **options: Any) -> None:
    """Let others read an application and fetch its results, use a module, or run a hosted application."""
    _check_one_thing(ctx, options)
    if not (options["users"] or options["groups"] or options["everyone"]):
        ctx.fail("say with whom: --user, --group or --everyone")
    _print(connect(local).share(**options), as_json)


@click.command(epilog=examples("idlegrid unshare 17 --user ada", "idlegrid unshare --hosted blast"))
@_what_and_whom
@click.pass_context
def unshare(ctx: click.Context, /, as_json: bool, local: bool, **options: Any) -> None:
    """Stop sharing something with those named, or if none is named, with all."""
    _check_one_thing(ctx, options)
    _print(connect(local).unshare(**options), as_json)


@click.command(epilog=examples("idlegrid shared"))
@json_option
@local_option
def shared(as_json: bool, local: bool) -> None:
    """List the applications, modules and hosted applications that others have shared with you."""
    found = connect(local).shared_with_me()
    if as_json:
        print_json(found)
        return
    rows = [
        *(
            ("application", each.id, each.owner, f"{each.name}: {describe_counts(each.counts)}")
            for each in found.applications
        ),
        *(("module", each.full_reference, each.owner, ", ".join(each.builds)) for each in found.modules),
        *(
            ("hosted", each.full_reference, each.owner, each.description.strip().partition("\n")[0])
            for each in found.hosted
        ),
    ]
    print_table(("KIND", "NAME", "OWNER", "ABOUT"), rows)


def _check_one_thing(ctx: click.Context, options: dict[str, Any]) -> None:
    if sum(options[key] is not None for key in ("application", "module", "hosted")) != 1:
        ctx.fail("give one of APP, --module NAME and --hosted NAME")


def _print(changed: Shared, as_json: bool) -> None:
    print_result(changed, f"{changed.subject} is shared with {changed.shared_with or 'nobody'}", as_json)
