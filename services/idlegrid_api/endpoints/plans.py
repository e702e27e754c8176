import secrets

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_api.submitting.submit import checked_modules
from idlegrid_model.affinity import LARGE_FILE_BYTES, file_key
from idlegrid_model.ids import Target, parse_application_id
from idlegrid_model.limits import MAX_HASHES_PER_REQUEST
from idlegrid_model.outlines import (
    Outline,
    OutlineApplication,
    OutlineWorkflow,
    PlanOutline,
)
from idlegrid_model.plans import Plan
from idlegrid_model.spec import Workflow

endpoints = Endpoints()


@endpoints.add("POST", "/plans", Access.PEOPLE)
async def plan_workflow(call: Call, body: Workflow) -> Plan:
    """Predict where and when a workflow's jobs would run, on the workers that there are now.

    Its files need not be uploaded, and nothing is run. A step that no worker could take now is a conflict. With a
    deadline or a budget, it is planned on the workers that those call for, and says whether they look reachable.
    """
    outline = await call.ask_own_partition(OutlineWorkflow(call.caller, body, await checked_modules(call, body)))
    await _hide_others_files(call, outline, body)
    return await call.ask_scheduler(PlanOutline(outline))


@endpoints.add("GET", "/applications/{id}/plan", Access.READERS)
async def plan_application(call: Call, id: str) -> Plan:
    """Predict where and when the rest of an application's jobs will run.

    A job that is running has a start below zero. A step that no worker could take now is a conflict.
    """
    target = Target(parse_application_id(id))
    outline = await call.ask_about(target, OutlineApplication(call.caller, target))
    return await call.ask_scheduler(PlanOutline(outline))


async def _hide_others_files(call: Call, outline: Outline, workflow: Workflow) -> None:
    """A plan sends jobs to the workers that have their files, and so would tell that someone else has such a file."""
    keys = {key for part in outline.parts for key, _ in part.files}
    large = {file.sha256 for file in workflow.files() if file.size >= LARGE_FILE_BYTES}
    if hashes := sorted(sha256 for sha256 in large if file_key(sha256) in keys)[:MAX_HASHES_PER_REQUEST]:
        missing = await call.grid.warehouses.missing(call.caller.user, hashes)
        own = set(map(file_key, set(hashes).difference(missing)))
        stand_ins = {key: file_key(secrets.token_hex()) for key in keys - own}
        for part in outline.parts:
            part.files = tuple((stand_ins.get(key, key), size) for key, size in part.files)
