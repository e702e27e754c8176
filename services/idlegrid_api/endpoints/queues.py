from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.queues import census, parked
from idlegrid_api.routing import Endpoints
from idlegrid_model.operations import MAX_PEEKED, Cleared, ParkedMessage, Portion, QueueStatus

endpoints = Endpoints()


class PeekQuery(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=MAX_PEEKED)] = 20


@endpoints.add("GET", "/queues", Access.ADMINS)
async def list_queues(call: Call) -> list[QueueStatus]:
    """List the broker's queues. Without its management API, only the lasting ones."""
    return await census.list_queues(call.grid.broker, call.grid.directory)


@endpoints.add("GET", "/queues/{name}/messages", Access.ADMINS, audited=True)
async def peek_queue(call: Call, name: str, query: PeekQuery) -> list[ParkedMessage]:
    """Get the oldest messages of a parked queue, and leave them as they are."""
    parked.check_parked(name)
    return await parked.peek(call.grid.broker, query.limit, call.grid.warehouses.collect)


@endpoints.add("POST", "/queues/{name}/replay", Access.ADMINS, audits_body=True)
async def replay_queue(call: Call, name: str, body: Portion | None) -> Cleared:
    """Send the oldest messages of a parked queue back to the queues that they came from."""
    parked.check_parked(name)
    return await parked.replay(call.grid.broker, body.limit if body else None)


@endpoints.add("POST", "/queues/{name}/purge", Access.ADMINS, audits_body=True)
async def purge_queue(call: Call, name: str, body: Portion | None) -> Cleared:
    """Destroy the oldest messages of a parked queue."""
    parked.check_parked(name)
    return await parked.purge(call.grid.broker, body.limit if body else None)
