import re

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import InvalidError
from idlegrid_model.mounts import MOUNT_ID, MountRelays

endpoints = Endpoints()


@endpoints.add("GET", "/mounts/{id}/relays", Access.PEOPLE)
async def list_mount_relays(call: Call, id: str) -> MountRelays:
    """Get the addresses at which to serve a folder to the caller's own jobs that have this mount."""
    if not re.fullmatch(MOUNT_ID, id):
        raise InvalidError(f"{id[:60]!r} is not a mount's id, which is 32 small hexadecimal digits")
    addresses = call.grid.warehouses.addresses("write", "mounts", id, call.caller.user)
    return MountRelays([f"{call.absolute(address)}&serves=true" for address in addresses])
