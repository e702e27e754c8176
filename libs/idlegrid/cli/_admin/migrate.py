"""migrate."""

import click

from idlegrid.cli._examples import examples
from idlegrid.cli._options import as_it_is_option, grid_as_it_is, json_option, timeout_option, yes_option
from idlegrid.cli._output import confirm, exiting_on_timeout, print_json, print_table, printable, say
from idlegrid_model.errors import ConflictError
from idlegrid_model.operations import KeptStore, Migrations


@click.command(epilog=examples("idlegrid migrate", "idlegrid migrate --yes --timeout 30m"))
@yes_option
@timeout_option
@json_option
@as_it_is_option
def migrate(yes: bool, timeout: float | None, as_json: bool, local: bool) -> None:
    """List the formats of the grid's stores, and apply the migrations that cannot be undone. For administrators."""
    admin = grid_as_it_is(local).admin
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
            done = admin.migrate(timeout=timeout)
    if as_json:
        print_json(Migrations(stores=admin.migrations().stores) if done else migrations)
    else:
        lines = [printable(f"migrated {store.title} to format {store.format}") for store in done]
        print("\n".join(lines) or "no migration is pending")


def _store_row(store: KeptStore) -> tuple[object, ...]:
    return store.title, store.service, store.format, "; ".join(store.pending)


def _keeper(store: KeptStore) -> str:
    return f"the {store.service} at {store.instance}"
