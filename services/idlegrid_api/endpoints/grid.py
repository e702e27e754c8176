from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model import VERSION
from idlegrid_model.addresses import CONSOLE_PATH
from idlegrid_model.views import GridInfo
from idlegrid_security.flock_keys import grid_id

endpoints = Endpoints()


@endpoints.add("GET", "/info", Access.ANY_TOKEN)
async def get_info(call: Call) -> GridInfo:
    """Get the grid's addresses and version, and whom the token stands for."""
    return GridInfo(
        id=grid_id(call.grid.master_key),
        url=call.absolute(""),
        console_url=call.absolute(CONSOLE_PATH),
        worker_url=call.worker_url,
        version=VERSION,
        user=call.caller.user,
        role=call.caller.role,
    )
