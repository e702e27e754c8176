from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import check_paths
from idlegrid_model.modules import Module, NewBuild, parse_new_reference
from idlegrid_model.platforms import WASM, parse_build_platform
from idlegrid_model.requests import AddBuild, ListModules, RemoveModule

endpoints = Endpoints()


class SharedQuery(Struct, forbid_unknown_fields=True):
    shared: Annotated[bool, Meta(description="Only those that others have shared with the caller")] = False


@endpoints.add("GET", "/modules", Access.PEOPLE)
async def list_modules(call: Call, query: SharedQuery) -> list[Module]:
    """List every version of the modules that the caller may use."""
    await call.shows(modules := await call.ask_registry(ListModules(call.caller, query.shared)))
    return modules


@endpoints.add("POST", "/modules", Access.PEOPLE, status=201)
async def add_build(call: Call, body: NewBuild) -> Module:
    """Add one platform's build to a version of the caller's module, making either if it is new.

    Upload its file first. A build never changes.
    """
    reference = body.name if body.version is None else f"{body.name}@{body.version}"
    body.name, body.version = parse_new_reference(reference)
    body.platform = parse_build_platform(body.platform)
    body.build = replace(body.build, wasm=body.platform == WASM)
    if body.build.wasm and body.build.environment:
        raise InvalidError(f"an environment cannot be a build for {WASM}")
    check_paths([body.build.file])
    return await call.ask_registry(AddBuild(call.caller, body, datetime.now(UTC)))


@endpoints.add("DELETE", "/modules/{reference}", Access.OWNER)
async def remove_module(call: Call, reference: str) -> list[Module]:
    """Remove [OWNER/]NAME@VERSION, or every version of it. Applications that were submitted with it keep it."""
    removed = await call.ask_registry(RemoveModule(call.caller, reference))
    call.concerns(removed[0].owner)
    return removed
