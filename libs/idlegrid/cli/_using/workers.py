"""workers, and its show, drain, resume, promote and demote."""

from collections.abc import Callable

import click

from idlegrid._admin import workers as waiting
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, constraint_option, inherited, json_option, local_option, timeout_option
from idlegrid.cli._output import exiting_on_timeout, print_json_list, print_table, printable, say
from idlegrid.cli._using.worker_tree import as_tree, message_of, role_of
from idlegrid_model.errors import NotFoundError
from idlegrid_model.units import format_size
from idlegrid_model.views import WorkerStatus
from idlegrid_model.words import suggestion

_COLUMNS: dict[str, Callable[[WorkerStatus], object]] = {
    "NAME": lambda each: each.name,
    "STATE": lambda each: each.state,
    "ROLE": role_of,
    "GROUP": lambda each: each.group,
    "PLATFORM": lambda each: each.platform,
    "CPUS": lambda each: each.cpus,
    "GPUS": lambda each: each.gpus,
    "MEMORY": lambda each: format_size(each.memory),
    "ONLY USER": lambda each: each.only_user,
    "RUNNING": lambda each: each.running,
    "LAST SEEN": lambda each: each.last_seen,
    "FLAG": lambda each: each.flag,
    "MESSAGE": message_of,
}
_IF_ANY_HAS = ("ROLE", "GROUP", "GPUS", "FLAG")


@click.group(
    invoke_without_command=True,
    epilog=examples("idlegrid workers", "idlegrid workers --constraint 'Memory >= 16384' -a Memory,LoadAvg"),
)
@constraint_option
@click.option("-a", "--attributes", metavar="NAME,NAME", multiple=True, help="Show these attributes of their ads.")
@json_option
@local_option
@click.pass_context
def workers(
    ctx: click.Context, constraint: str | None, attributes: tuple[str, ...], as_json: bool, local: bool
) -> None:
    """List the grid's workers, with recruits below their masters."""
    if ctx.invoked_subcommand is not None:
        if constraint is not None or attributes:
            ctx.fail(f"--constraint and --attributes are for the list; {ctx.invoked_subcommand} takes one name")
        return
    found = connect(local).workers(constraint)
    if attributes and not as_json:
        _print_attributes(found, ",".join(attributes).replace(",", " ").split())
    else:
        _print_workers(found, as_json)


@workers.command(epilog=examples("idlegrid workers show lab-pc-07"))
@click.argument("name")
@json_option
@local_option
@click.pass_context
def show(ctx: click.Context, /, name: str, **_: bool) -> None:
    """Print a worker's whole ClassAd."""
    everyone = connect(inherited(ctx, "local")).workers()
    found = [each for each in everyone if each.name == name]
    if not found:
        raise NotFoundError(f"there is no worker {name!r}{suggestion(name, {each.name for each in everyone})}")
    if inherited(ctx, "as_json"):
        print_json_list(found)
        return
    print("\n\n".join(map(_ad_lines, found)))
    for each in found:
        if each.promotion and each.promotion.message:
            say(f"its promotion is {each.promotion.state}: {each.promotion.message}")


@workers.command(epilog=examples("idlegrid workers drain lab-pc-07 --wait --timeout 1h"))
@click.argument("name")
@click.option("--wait", is_flag=True, help="Return only when it runs no job.")
@timeout_option
@json_option
@local_option
@click.pass_context
def drain(ctx: click.Context, /, name: str, wait: bool, timeout: float | None, **_: bool) -> None:
    """Give a worker no more jobs, and let it finish those that it runs.

    For the grid's administrators, and those of its group.
    """
    if timeout is not None and not wait:
        ctx.fail("--timeout goes with --wait")
    with exiting_on_timeout():
        drained = connect(inherited(ctx, "local")).admin.drain(name, wait=wait, timeout=timeout)
    _print_workers(drained, inherited(ctx, "as_json"))


@workers.command(epilog=examples("idlegrid workers resume lab-pc-07"))
@click.argument("name")
@json_option
@local_option
@click.pass_context
def resume(ctx: click.Context, /, name: str, **_: bool) -> None:
    """Let a drained or quarantined worker take jobs again.

    For the grid's administrators, and those of its group.
    """
    _print_workers(connect(inherited(ctx, "local")).admin.resume(name), inherited(ctx, "as_json"))


_no_wait_option = click.option("--no-wait", is_flag=True, help="Return at once; `idlegrid workers` shows how it goes.")


@workers.command(
    epilog=examples("idlegrid workers promote lab-server", "idlegrid workers promote hub --recruit 'Site == \"north\"'")
)
@click.argument("name")
@click.option("--recruit", metavar="EXPR", help="Which workers it recruits. By default, those on its subnet.")
@_no_wait_option
@timeout_option
@json_option
@local_option
@click.pass_context
def promote(
    ctx: click.Context, /, name: str, recruit: str | None, no_wait: bool, timeout: float | None, **_: bool
) -> None:
    """Make a worker the master of nearby ones, so that a shared input goes to them only once.

    Its owner must allow it. It returns when the master's grid is up. For the grid's administrators.
    """
    _check_waits(ctx, no_wait, timeout)
    admin = connect(inherited(ctx, "local")).admin
    with exiting_on_timeout():
        promoted = waiting.promote(
            admin._connection, name, recruit=recruit, wait=not no_wait, timeout=timeout, on_progress=say
        )
    _print_workers(promoted, inherited(ctx, "as_json"))
    if not (no_wait or inherited(ctx, "as_json")):
        say("Its recruits join as they finish their jobs; `idlegrid workers` shows the tree.")


@workers.command(epilog=examples("idlegrid workers demote lab-server"))
@click.argument("name")
@_no_wait_option
@timeout_option
@json_option
@local_option
@click.pass_context
def demote(ctx: click.Context, /, name: str, no_wait: bool, timeout: float | None, **_: bool) -> None:
    """End a promotion. The master's jobs are queued again, and its recruits come back.

    To let the jobs finish, first `drain --wait` it. For the grid's administrators.
    """
    _check_waits(ctx, no_wait, timeout)
    admin = connect(inherited(ctx, "local")).admin
    with exiting_on_timeout():
        demoted = waiting.demote(admin._connection, name, wait=not no_wait, timeout=timeout, on_progress=say)
    _print_workers(demoted, inherited(ctx, "as_json"))


def _check_waits(ctx: click.Context, no_wait: bool, timeout: float | None) -> None:
    if no_wait and timeout is not None:
        ctx.fail("--timeout and --no-wait exclude each other")


def _print_workers(found: list[WorkerStatus], as_json: bool) -> None:
    if as_json:
        print_json_list(found)
        return
    columns = {
        heading: cell for heading, cell in _COLUMNS.items() if heading not in _IF_ANY_HAS or any(map(cell, found))
    }
    after_the_name = list(columns.values())[1:]
    rows = (["  " * depth + each.name, *(cell(each) for cell in after_the_name)] for depth, each in as_tree(found))
    print_table(list(columns), rows)


def _print_attributes(found: list[WorkerStatus], names: list[str]) -> None:
    ads = [{name.lower(): value for name, value in each.attributes.items()} for each in found]
    rows = (
        [each.name, *(_as_text(ad[name.lower()]) if name.lower() in ad else None for name in names)]
        for each, ad in zip(found, ads, strict=True)
    )
    print_table(["NAME", *names], rows)
    for name in names:
        if found and not any(name.lower() in ad for ad in ads):
            hint = suggestion(name, {known for each in found for known in each.attributes})
            say(f"warning: none of them has an attribute {name!r}{hint}")


def _ad_lines(worker: WorkerStatus) -> str:
    names = sorted(worker.attributes, key=str.lower)
    return "\n".join(printable(f"{name}: {_as_text(worker.attributes[name])}") for name in names)


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
