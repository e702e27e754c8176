"""warehouses, and its repair and forget."""

import click

from idlegrid.cli import _exits
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, inherited, json_option, local_option, timeout_option
from idlegrid.cli._output import exiting_on_timeout, print_json_list, print_table, say
from idlegrid_model.storage import WarehouseStatus
from idlegrid_model.units import format_size


@click.group(invoke_without_command=True, epilog=examples("idlegrid warehouses", "idlegrid warehouses repair"))
@json_option
@local_option
@click.pass_context
def warehouses(ctx: click.Context, as_json: bool, local: bool) -> None:
    """List the warehouses: what each holds, and whether its files have their copies."""
    if ctx.invoked_subcommand is None:
        _print_warehouses(connect(local).admin.warehouses(), as_json)


@warehouses.command(
    epilog=examples("idlegrid warehouses repair", "idlegrid warehouses repair --without old-nas --timeout 2h")
)
@click.option("--without", metavar="NAME", help="Do not count this warehouse's copies, so that it can be retired.")
@timeout_option
@json_option
@local_option
@click.pass_context
def repair(ctx: click.Context, /, without: str | None, timeout: float | None, **_: bool) -> None:
    """Check every file and make every missing copy now. For administrators.

    Exits with 1 if files are still lost or short of copies afterwards.
    """
    with exiting_on_timeout():
        found = connect(inherited(ctx, "local")).admin.repair_warehouses(without=without, timeout=timeout)
    _print_warehouses(found, inherited(ctx, "as_json"))
    if without and (short := max(each.left_short for each in found)):
        say(f"without {without}, {short:,} or more files would have too few copies; do not retire it")
        ctx.exit(_exits.NOT_SUCCEEDED)
    if any(each.lost or each.short_of_copies for each in found):
        say("some files still lack copies; `idlegrid doctor` says what to do")
        ctx.exit(_exits.NOT_SUCCEEDED)


@warehouses.command(epilog=examples("idlegrid warehouses forget old-nas"))
@click.argument("name")
@json_option
@local_option
@click.pass_context
def forget(ctx: click.Context, /, name: str, **_: bool) -> None:
    """Stop waiting for a warehouse that will not come back. Its files are left as they are. For administrators."""
    _print_warehouses(connect(inherited(ctx, "local")).admin.forget_warehouse(name), inherited(ctx, "as_json"))


def _print_warehouses(found: list[WarehouseStatus], as_json: bool) -> None:
    if as_json:
        print_json_list(found)
    else:
        headings = ("NAME", "STORAGE", "FILES", "SIZE", "FREE", "SHORT OF COPIES", "LOST", "NOTE")
        print_table(headings, map(_warehouse_row, found))


def _warehouse_row(each: WarehouseStatus) -> tuple[object, ...]:
    sizes = format_size(each.bytes), format_size(each.free_bytes)
    figures = each.storage, each.files, *sizes, each.short_of_copies, each.lost
    return (
        each.name,
        *(figures if each.answers else [None] * len(figures)),
        each.problem or "full" * each.full or "repairing" * each.repairing,
    )
