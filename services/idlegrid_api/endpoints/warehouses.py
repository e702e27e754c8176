from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.storage import WarehouseStatus

endpoints = Endpoints()


@endpoints.add("GET", "/warehouses")
async def list_warehouses(call: Call) -> list[WarehouseStatus]:
    """List the warehouses: what each holds, and whether its files have their copies."""
    return await call.grid.warehouses.describe()
