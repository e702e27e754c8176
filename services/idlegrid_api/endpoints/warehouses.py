import asyncio
import time
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.limits import MAX_WAIT_SECONDS
from idlegrid_model.storage import WarehouseStatus

endpoints = Endpoints()

_LOOK_EVERY = 0.25


class RepairQuery(Struct, forbid_unknown_fields=True):
    without: Annotated[str, Meta(description="A warehouse about to be retired, whose copies are not to count")] = ""
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the repair to end")] = 30


@endpoints.add("GET", "/warehouses", Access.ADMINS)
async def list_warehouses(call: Call) -> list[WarehouseStatus]:
    """List the warehouses: what each holds, and whether its files have their copies."""
    return await call.grid.warehouses.describe()


@endpoints.add("POST", "/warehouses/repair", Access.ADMINS)
async def repair_warehouses(call: Call, query: RepairQuery) -> list[WarehouseStatus]:
    """Check every file by its hash, and restore every copy that is lost or damaged.

    A repair that outlasts the wait goes on, and `repairing` says so.
    """
    deadline = time.monotonic() + query.wait
    await call.grid.warehouses.begin_repair(query.without)
    while any(each.repairing for each in await list_warehouses(call)) and time.monotonic() < deadline:
        await asyncio.sleep(_LOOK_EVERY)
    return await list_warehouses(call)


@endpoints.add("DELETE", "/warehouses/{name}", Access.ADMINS)
async def forget_warehouse(call: Call, name: str) -> list[WarehouseStatus]:
    """Stop waiting for a warehouse that will not come back. Its files are left as they are."""
    await call.grid.warehouses.forget(name)
    return await list_warehouses(call)
