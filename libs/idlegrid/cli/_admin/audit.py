"""audit."""

from itertools import islice
from typing import Any

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json_list, print_table, say
from idlegrid_model.audit import AuditEntry, Ending

_ENTRIES_IN_A_TABLE = 50


@click.command(
    epilog=examples("idlegrid audit --since 2h --outcome refused", "idlegrid audit --user ada --action token")
)
@click.option("--user", metavar="NAME", help="Only what this user did, or what was done to their things.")
@click.option("--action", metavar="TEXT", help="Only actions with this in their name, such as token.")
@click.option("--subject", metavar="NAME", help="Only what was done to this user, worker, application or the like.")
@click.option("--outcome", type=click.Choice([each.value for each in Ending]), help="Only what ended so.")
@click.option("--since", metavar="TIME", help="From this time on: 2030-01-31, '2030-01-31 14:00', or so long ago, 2h.")
@click.option("--until", metavar="TIME", help="Before this time.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="List the newest N: 50, or as JSON all.")
@json_option
@local_option
def audit(limit: int | None, as_json: bool, local: bool, **filters: Any) -> None:
    """List administrative acts and refusals, newest first. For administrators."""
    entries = connect(local).admin.audit(**filters)
    if as_json:
        print_json_list(islice(entries, limit))
        return
    rows = map(_row, islice(entries, limit or _ENTRIES_IN_A_TABLE))
    print_table(("TIME", "USER", "FROM", "ACTION", "SUBJECT", "OUTCOME", "DETAILS"), rows)
    if limit is None and next(entries, None):
        say("there are older entries; --limit shows more")


def _row(entry: AuditEntry) -> tuple[object, ...]:
    subject = f"{entry.subject} ({entry.owner}'s)".strip() if entry.owner else entry.subject
    details = "; ".join(filter(None, (entry.details, entry.cause)))
    return entry.time, entry.user, entry.address, entry.action, subject, entry.outcome, details
