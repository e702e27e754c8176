"""quota."""

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import connect, json_option, local_option
from idlegrid.cli._output import print_json, print_table
from idlegrid_model.quotas import Quota
from idlegrid_model.units import format_size


@click.command(epilog=examples("idlegrid quota", "idlegrid quota ada"))
@click.argument("user", required=False)
@json_option
@local_option
def quota(user: str | None, as_json: bool, local: bool) -> None:
    """Show your quotas on queued jobs and stored bytes, and their use. An administrator may name a user."""
    found = connect(local).quota(user)
    if as_json:
        print_json(found)
    else:
        queued, stored = limits_in_words(found)
        rows = [("queued jobs", f"{found.queued:,}", queued), ("stored bytes", format_size(found.stored), stored)]
        print_table(("QUOTA", "USED", "LIMIT"), rows)


def limits_in_words(quota: Quota) -> tuple[str, str]:
    return (
        "none" if quota.max_queued is None else f"{quota.max_queued:,}",
        "none" if quota.max_stored is None else format_size(quota.max_stored),
    )
