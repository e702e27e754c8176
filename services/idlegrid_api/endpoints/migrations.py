from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.doctor.migrations import plan_migrations
from idlegrid_api.routing import Endpoints
from idlegrid_model import routes
from idlegrid_model.errors import ConflictError
from idlegrid_model.operations import Migrations
from idlegrid_model.presence import Migrate

endpoints = Endpoints()

_ROLL_CALL_SECONDS = 2.0


@endpoints.add("GET", "/migrations", Access.ADMINS)
async def list_migrations(call: Call) -> Migrations:
    """List the stores of the services that run, with their formats and the migrations that wait."""
    directory = call.grid.directory
    await directory.call_roll(_ROLL_CALL_SECONDS)
    return plan_migrations([each.presence for each in directory.sightings() if each.is_present])


@endpoints.add("POST", "/migrations", Access.ADMINS, status=202)
async def start_migrations(call: Call) -> Migrations:
    """Start the migrations that wait, which cannot be undone. They are done when none is listed as pending.

    It is refused while processes of an older version are present. Asking again does no harm.
    """
    migrations = await list_migrations(call)
    if migrations.refusal:
        raise ConflictError(migrations.refusal)
    for store in migrations.pending:
        await call.grid.bus.send(routes.EVERYONE, Migrate(store.instance, store.name))
    return migrations
