"""doctor, migrate, retention and warehouses."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from idlegrid._admin import Admin, retention_for
from idlegrid._grid import Grid
from idlegrid.cli import _exits
from idlegrid.cli._colours import painted
from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import confirm, print_json, print_json_list, print_table, printable, say
from idlegrid_local.home import default_home, read_access
from idlegrid_model.errors import ConflictError, UnavailableError
from idlegrid_model.operations import Finding, KeptStore, Migrations
from idlegrid_model.storage import WarehouseStatus
from idlegrid_model.units import format_duration, format_size, parse_duration

_DAY = 86400

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
as_it_is_option = click.option("--local", is_flag=True, help="Use the grid on this machine, without starting it.")
timeout_option = click.option(
    "--timeout",
    metavar="DURATION",
    callback=lambda _, __, text: None if text is None else parse_duration(text),
    help="Stop waiting after this long, such as 10m, with exit status 124.",
)


def admin_of(local: bool) -> Admin:
    return grid_as_it_is(local).admin


def grid_as_it_is(local: bool) -> Grid:
    """For commands that must work on a broken grid, which starting it would wait for."""
    if not local:
        return connect(local)
    if (access := read_access(default_home())) is None:
        raise UnavailableError(f"there is no grid in {default_home()}; `idlegrid up` starts one")
    return Grid(access.url, access.token)


@contextmanager
def exiting_on_timeout() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        say(str(error))
        raise click.exceptions.Exit(_exits.TIMED_OUT) from None


def inherited(ctx: click.Context, name: str) -> bool:
    """A flag that may stand before or after the subcommand."""
    return bool(ctx.params[name] or (ctx.parent and ctx.parent.params.get(name)))


@click.command(epilog=examples("idlegrid doctor", "idlegrid doctor --local --json"))
@json_option
@as_it_is_option
@click.pass_context
def doctor(ctx: click.Context, as_json: bool, local: bool) -> None:
    """Check every part of the grid, and say what to do about each fault. For administrators.

    Exits with 0 if nothing is broken, 1 if something is, and 3 if the API cannot be reached.
    """
    diagnosis = admin_of(local).doctor()
    if as_json:
        print_json(diagnosis)
    else:
        _print_findings(diagnosis.findings)
    ctx.exit(_exits.DONE if diagnosis.healthy else _exits.NOT_SUCCEEDED if diagnosis.reached else _exits.GRID_FAULT)


@click.command(epilog=examples("idlegrid migrate", "idlegrid migrate --yes --timeout 30m"))
@yes_option
@timeout_option
@json_option
@as_it_is_option
def migrate(yes: bool, timeout: float | None, as_json: bool, local: bool) -> None:
    """List the formats of the grid's stores, and apply the migrations that cannot be undone. For administrators."""
    admin = admin_of(local)
    migrations = admin.migrations()
    if not as_json:
        print_table(("STORE", "SERVICE", "FORMAT", "PENDING"), map(_store_row, migrations.stores))
    for service in sorted({"coordinator", "warehouse"} - {store.service for store in migrations.stores}):
        say(f"warning: no {service} has its store open, so that is not listed; `idlegrid doctor` says why")
    if migrations.refusal:
        raise ConflictError(migrations.refusal)
    done = []
    if pending := migrations.pending:
        names = ", ".join(store.title for store in pending)
        confirm(f"Migrate {names}? The previous release will refuse the data afterwards.", yes=yes)
        say("migrating; if this does not end, read the log of " + ", ".join(map(_keeper, pending)))
        with exiting_on_timeout():
            done = admin.migrate(timeout)
    if as_json:
        print_json(Migrations(stores=admin.migrations().stores) if done else migrations)
    else:
        lines = [printable(f"migrated {store.title} to format {store.format}") for store in done]
        print("\n".join(lines) or "no migration is pending")


@click.command(epilog=examples("idlegrid retention", "idlegrid retention 30d", "idlegrid retention off"))
@click.argument("period", metavar="[DURATION|off]", required=False)
@yes_option
@json_option
@local_option
def retention(period: str | None, yes: bool, as_json: bool, local: bool) -> None:
    """Show, or as an administrator set, how long applications are kept after they end, such as 30d."""
    seconds = None if period is None or period.lower() == "off" else retention_for(period).seconds
    admin = connect(local).admin
    if seconds is not None:
        confirm(
            f"Delete every user's applications that ended over {_period(seconds)} ago, now and from now on?", yes=yes
        )
    current = admin.retention() if period is None else admin.set_retention(seconds)
    if as_json:
        print_json(current)
    elif current.seconds is None:
        print("off: applications are kept until they are deleted")
    else:
        print(f"{_period(current.seconds)}: applications are deleted this long after they end")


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


def _print_findings(findings: list[Finding]) -> None:
    width = max((len(each.part) for each in findings), default=0)
    for each in findings:
        print(painted(f"{each.severity:<7}", each.severity), printable(f" {each.part:<{width}}  {each.message}"))
        if each.remedy:
            print(printable(f"{'':<7}  {'':<{width}}  -> {each.remedy}"))


def _store_row(store: KeptStore) -> tuple[object, ...]:
    return store.title, store.service, store.format, "; ".join(store.pending)


def _keeper(store: KeptStore) -> str:
    return f"the {store.service} at {store.instance}"


def _period(seconds: float) -> str:
    return format_duration(seconds) if seconds % _DAY else f"{seconds // _DAY:.0f}d"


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
