from msgspec.structs import replace

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.explanations import Explanation
from idlegrid_model.ids import Target, parse_application_id, parse_target
from idlegrid_model.requests import ExplainJob, ExplainShapes, ExplainWorker, ListWorkers
from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkersQuery, WorkerStatus

endpoints = Endpoints()


@endpoints.add("GET", "/jobs/{id}/why", Access.READERS)
async def explain_job(call: Call, id: str) -> Explanation:
    """Say why a job is not running, or with an id such as `17:search`, the first of a step's that has yet to run."""
    return await _explain(call, parse_target(id))


@endpoints.add("GET", "/applications/{id}/why", Access.READERS)
async def explain_application(call: Call, id: str) -> Explanation:
    """Say why the first of an application's jobs that has yet to run is not running."""
    return await _explain(call, Target(parse_application_id(id)))


@endpoints.add("GET", "/workers/{name}/why", Access.PEOPLE)
async def explain_worker(call: Call, name: str) -> Explanation:
    """Say why a worker has nothing to do."""
    return await call.ask_scheduler(ExplainWorker(call.caller, name))


async def _explain(call: Call, target: Target) -> Explanation:
    stored, lead = await call.ask_about(target, ExplainJob(call.caller, target))
    if lead is None:
        return stored
    if isinstance(lead, str):
        return with_outage(stored, await call.ask_scheduler(ListWorkers(WorkersQuery(name=lead))))
    (explanation,) = await call.ask_scheduler(ExplainShapes([lead]))
    return replace(explanation, subject=stored.subject)


def with_outage(stored: Explanation, flocks: list[WorkerStatus]) -> Explanation:
    cut = next((each for each in flocks if each.state in (WorkerState.PAUSED, WorkerState.OFFLINE)), None)
    if cut is None:
        return stored
    outage = f"that grid is out of reach now ({cut.message}), and if that lasts the job is queued here again"
    return replace(stored, message=f"{stored.message}, as far as is known; {outage}")
