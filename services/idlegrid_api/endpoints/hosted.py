from datetime import UTC, datetime
from functools import partial

import msgspec

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.endpoints.modules import SharedQuery
from idlegrid_api.routing import Endpoints
from idlegrid_api.submitting.submit import HEADERS, REFUSALS, modules_of, repeat_or_refuse, submit_workflow
from idlegrid_model.hosted import (
    KIND,
    Hosted,
    HostedRun,
    HostedWorkflow,
    NewHosted,
    check_hosted,
    workflow_for,
)
from idlegrid_model.limits import MAX_REQUEST_BYTES
from idlegrid_model.modules import parse_new_reference
from idlegrid_model.requests import AddHosted, GetHosted, ListHosted, RemoveHosted
from idlegrid_model.views import Submitted
from idlegrid_runtime.blocking import without_blocking

endpoints = Endpoints()

# A small request can bind to a large workflow.
_BINDING_COST = MAX_REQUEST_BYTES


@endpoints.add("GET", "/hosted", Access.PEOPLE)
async def list_hosted(call: Call, query: SharedQuery) -> list[Hosted]:
    """List every version of the hosted applications that the caller may run, with its parameters."""
    await call.shows(hosted := await call.ask_registry(ListHosted(call.caller, query.shared)))
    return hosted


@endpoints.add("POST", "/hosted", Access.PEOPLE, status=201)
async def add_hosted(call: Call, body: NewHosted) -> Hosted:
    """Add a version of a hosted application.

    Upload its files first. A version never changes, and keeps the modules that its steps name as they are now.
    """
    reference = body.name if body.version is None else f"{body.name}@{body.version}"
    body.name, body.version = parse_new_reference(reference, KIND)
    modules = await modules_of(call, await without_blocking(_BINDING_COST, partial(check_hosted, body)), {})
    return await call.ask_registry(AddHosted(call.caller, body, modules, datetime.now(UTC)))


@endpoints.add("GET", "/hosted/{reference}", Access.READERS)
async def get_hosted(call: Call, reference: str) -> HostedWorkflow:
    """Get [OWNER/]NAME@VERSION, or its highest version, with its workflow."""
    hosted = await call.ask_registry(GetHosted(call.caller, reference))
    call.concerns_unless_shared(hosted.owner, hosted.shared_with)
    return hosted


@endpoints.add("DELETE", "/hosted/{reference}", Access.OWNER)
async def remove_hosted(call: Call, reference: str) -> list[Hosted]:
    """Remove NAME@VERSION, or every version of NAME. Applications that were made from it go on."""
    removed = await call.ask_registry(RemoveHosted(call.caller, reference))
    call.concerns(removed[0].owner)
    return removed


@endpoints.add("POST", "/hosted/{reference}/applications", Access.READERS, status=201, headers=HEADERS)
async def submit_hosted(call: Call, reference: str, body: HostedRun | None) -> Submitted:
    """Run a hosted application, as an application of the caller's.

    Upload the files among the arguments first.
    """
    run = body or HostedRun()
    asked = msgspec.json.encode((reference, run), order="sorted")
    try:
        hosted = await call.ask_registry(GetHosted(call.caller, reference, to_run=True))
        call.concerns_unless_shared(hosted.owner, hosted.shared_with)
        workflow = await without_blocking(_BINDING_COST, partial(workflow_for, hosted, run))
    except REFUSALS as refusal:
        return await repeat_or_refuse(call, asked, refusal)
    return await submit_workflow(call, workflow, hosted, asked)
