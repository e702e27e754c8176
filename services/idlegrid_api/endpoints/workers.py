from idlegrid_api.call import Call
from idlegrid_api.routing import ADMINS, Endpoints
from idlegrid_model import routes
from idlegrid_model.checks import suggestion
from idlegrid_model.errors import NotFoundError
from idlegrid_model.requests import DrainWorker, ListWorkers, ResumeWorker
from idlegrid_model.views import WorkerStatus

endpoints = Endpoints()


@endpoints.add("GET", "/workers")
async def list_workers(call: Call) -> list[WorkerStatus]:
    """List the workers that are connected, and those that were lately."""
    return await call.grid.bus.ask(routes.SCHEDULER, ListWorkers())


@endpoints.add("POST", "/workers/{name}/drain", roles=ADMINS)
async def drain_worker(call: Call, name: str) -> list[WorkerStatus]:
    """Give the workers of this name no new jobs until they are resumed. The jobs that they have go on."""
    return await _restrict(call, DrainWorker(call.caller, name))


@endpoints.add("POST", "/workers/{name}/resume", roles=ADMINS)
async def resume_worker(call: Call, name: str) -> list[WorkerStatus]:
    """Let the workers of this name have jobs again, after a drain or in quarantine."""
    return await _restrict(call, ResumeWorker(name))


async def _restrict(call: Call, request: DrainWorker | ResumeWorker) -> list[WorkerStatus]:
    names = {worker.name for worker in await list_workers(call)}
    if request.worker not in names:
        raise NotFoundError(f"there is no worker {request.worker!r}{suggestion(request.worker, names)}")
    workers = await call.grid.bus.ask(routes.SCHEDULER, ListWorkers(as_of=await call.ask_registry(request)))
    return [worker for worker in workers if worker.name == request.worker]
