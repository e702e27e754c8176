"""workers, workers drain and workers resume."""

import click

from idlegrid.cli._admin import exiting_on_timeout, inherited, timeout_option
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json_list, print_table
from idlegrid_model.units import format_size
from idlegrid_model.views import WorkerStatus


@click.group(invoke_without_command=True)
@json_option
@local_option
@click.pass_context
def workers(ctx: click.Context, as_json: bool, local: bool) -> None:
    """List the grid's workers."""
    if ctx.invoked_subcommand is None:
        _print_workers(connect(local).workers(), as_json)


@workers.command()
@click.argument("name")
@click.option("--wait", is_flag=True, help="Return only when it runs no job.")
@timeout_option
@json_option
@local_option
@click.pass_context
def drain(ctx: click.Context, /, name: str, wait: bool, timeout: float | None, **_: bool) -> None:
    """Give a worker no more jobs, and let it finish those that it runs. For administrators."""
    if timeout is not None and not wait:
        ctx.fail("--timeout goes with --wait")
    with exiting_on_timeout():
        drained = connect(inherited(ctx, "local")).admin.drain(name, wait=wait, timeout=timeout)
    _print_workers(drained, inherited(ctx, "as_json"))


@workers.command()
@click.argument("name")
@json_option
@local_option
@click.pass_context
def resume(ctx: click.Context, /, name: str, **_: bool) -> None:
    """Let a drained or quarantined worker take jobs again. For administrators."""
    _print_workers(connect(inherited(ctx, "local")).admin.resume(name), inherited(ctx, "as_json"))


def _print_workers(found: list[WorkerStatus], as_json: bool) -> None:
    if as_json:
        print_json_list(found)
    else:
        headings = ("NAME", "STATE", "PLATFORM", "CPUS", "MEMORY", "ONLY USER", "RUNNING", "LAST SEEN", "MESSAGE")
        print_table(headings, map(_row, found))


def _row(each: WorkerStatus) -> tuple[object, ...]:
    machine = each.platform, each.cpus, format_size(each.memory)
    return each.name, each.state, *machine, each.only_user, each.running, each.last_seen, each.message
