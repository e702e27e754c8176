"""usage and prices."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from idlegrid._admin.policies import price_change
from idlegrid.cli._examples import examples
from idlegrid.cli._options import check_csv_options, connect, csv_options, json_option, local_option
from idlegrid.cli._output import print_json, print_table, say
from idlegrid_model.accounts import MAX_USAGE_ROWS, NO_GROUP, UsageReport, UsageRow, UsageTotal, label_names, labels
from idlegrid_model.cells import SEPARATORS
from idlegrid_model.limits import GIB
from idlegrid_model.prices import HOUR, format_price
from idlegrid_model.words import count

_COLUMNS: dict[str, Callable[[UsageTotal], float]] = {
    "CPU HOURS": lambda each: each.cpu_seconds / HOUR,
    "MEASURED": lambda each: each.measured_cpu_seconds / HOUR,
    "GIB HOURS": lambda each: each.memory_byte_seconds / GIB / HOUR,
    "GPU HOURS": lambda each: each.gpu_seconds / HOUR,
    "RESERVED HOURS": lambda each: each.reserved_cpu_seconds / HOUR,
    "FOR ATTEMPTS": lambda each: each.attempt_cost,
    "FOR RESERVATIONS": lambda each: each.reservation_cost,
    "COST": lambda each: each.cost,
}


@click.command(
    epilog=examples(
        "idlegrid usage --by application --since 7d",
        "idlegrid usage --by user,group,month --since 2030-01-01 --until 2031-01-01 --csv --to 2030.csv",
    )
)
@click.option(
    "--by",
    multiple=True,
    metavar="A,B",
    help="Any of user, application and group, and one of hour, day, week and month. By default, user.",
)
@click.option("--since", metavar="TIME", help="From 2030-01-31, '2030-01-31 14:00', today, or so long ago, 7d.")
@click.option("--until", metavar="TIME", help="Before this time.")
@click.option("--time-zone", metavar="ZONE", help="Of those times and of the periods. By default, this machine's.")
@click.option("--user", metavar="NAME", help="Only this user's.")
@click.option("--application", metavar="APP", help="Only this application's.")
@click.option("--group", metavar="NAME", help=f"Only on this group of workers; {NO_GROUP} is those in none.")
@click.option("--limit", type=click.IntRange(1, MAX_USAGE_ROWS), metavar="N", help="Only the N costliest rows.")
@csv_options("Print CSV, with times in seconds and no row for the total.")
@json_option
@local_option
@click.pass_context
def usage(
    ctx: click.Context,
    /,
    by: tuple[str, ...],
    as_csv: bool,
    separator: str | None,
    to: Path | None,
    overwrite: bool,
    as_json: bool,
    local: bool,
    **filters: Any,
) -> None:
    """Report what ended attempts and reservations have used and cost.

    You see your own, and what ran on the groups that you administer. An administrator sees everyone's.
    """
    check_csv_options(ctx)
    report = connect(local).usage(by or "user", **filters)
    if as_json:
        print_json(report)
    elif as_csv:
        rows = report.write_csv(
            to or sys.stdout.buffer, separator=SEPARATORS[separator or "comma"], overwrite=overwrite
        )
        if to:
            say(f"wrote {count(rows, 'row')} to {to}")
    else:
        _print_report(report)
    if report.omitted_rows:
        say(f"--limit left out {count(report.omitted_rows, 'row')}")


@click.command(epilog=examples("idlegrid prices", "idlegrid prices --set cpu=0.04,memory=0.005,gpu=0.9"))
@click.option("--set", "given", multiple=True, metavar="cpu=P,memory=P,gpu=P", help="Change the default ones.")
@json_option
@local_option
def prices(given: tuple[str, ...], as_json: bool, local: bool) -> None:
    """Show what an hour of a CPU, a GiB of memory and a GPU costs, or as an administrator, set the default.

    A group of workers gets its own with `idlegrid group set NAME --price`.
    """
    change = price_change(",".join(given)) if given else None
    grid = connect(local)
    found = (
        grid.prices() if change is None else grid.admin.set_prices(cpu=change.cpu, memory=change.memory, gpu=change.gpu)
    )
    if as_json:
        print_json(found)
    else:
        named = [("(default)", found.default), *found.groups.items()]
        rows = ([name, *map(format_price, (each.cpu, each.memory, each.gpu))] for name, each in named)
        print_table(("GROUP", "CPU HOUR", "GIB HOUR", "GPU HOUR"), rows)


def _print_report(report: UsageReport) -> None:
    hidden = [] if report.total.gpu_seconds else ["GPU HOURS"]
    hidden += [] if report.total.reserved_cpu_seconds else ["RESERVED HOURS", "FOR ATTEMPTS", "FOR RESERVATIONS"]
    columns = {name: amount for name, amount in _COLUMNS.items() if name not in hidden}

    def figures(each: UsageTotal) -> list[str]:
        return [f"{each.attempts:,}", *(_figure(amount(each), amount(report.total)) for amount in columns.values())]

    names = [name.upper() for name in label_names(report)]
    total = [*["total", *[" "] * len(names)][: len(names)], *figures(report.total)]
    print_table(
        [*names, "ATTEMPTS", *columns], [*([*_labels(report, row), *figures(row)] for row in report.rows), total]
    )


def _labels(report: UsageReport, row: UsageRow) -> list[str | None]:
    cells = dict(zip(label_names(report), labels(report, row), strict=True))
    if "application" in cells and row.application is None:
        cells["name"] = "(reservations)"
    return list(cells.values())


def _figure(amount: float, total: float) -> str:
    """A whole column has the same decimals: two, or as many as show three digits of its total."""
    decimals = min(max(2, 2 - math.floor(math.log10(total))), 9) if total > 0 else 2
    least = 10**-decimals
    return f"<{least:.{decimals}f}" if 0 < amount < least / 2 else f"{amount:,.{decimals}f}"
