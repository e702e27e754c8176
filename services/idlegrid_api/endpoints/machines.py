from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.identities import ListMachines, Machine, RevokeMachine

endpoints = Endpoints()


class MachinesQuery(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(description="Only those that have had this name")] | None = None


@endpoints.add("GET", "/machines", Access.PEOPLE)
async def list_machines(call: Call, query: MachinesQuery) -> list[Machine]:
    """List the machines that have enrolled: all for an administrator, and for a group's, those bound to the group."""
    return await call.ask_registry(ListMachines(call.caller, query.name))


@endpoints.add("DELETE", "/machines/{name}", Access.GROUP_ADMINS)
async def revoke_machine(call: Call, name: str) -> Machine:
    """Revoke one machine. Its socket is closed, its jobs run elsewhere, and its name is free again."""
    return await call.ask_registry(RevokeMachine(call.caller, name))
