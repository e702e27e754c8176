from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model.errors import ForbiddenError, NotFoundError
from idlegrid_model.expressions import check_expression
from idlegrid_model.messages import Rules
from idlegrid_model.requests import DrainWorker, GetRules, ListWorkers, ResumeWorker
from idlegrid_model.tokens import Role
from idlegrid_model.views import WorkersQuery, WorkerStatus
from idlegrid_model.words import suggestion

endpoints = Endpoints()


@endpoints.add("GET", "/workers", Access.PEOPLE)
async def list_workers(call: Call, query: WorkersQuery) -> list[WorkerStatus]:
    """List the workers that are connected, and those that were lately."""
    if query.constraint is not None:
        check_expression(query.constraint, "the constraint")
    return await call.ask_scheduler(ListWorkers(query))


@endpoints.add("POST", "/workers/{name}/drain", Access.GROUP_ADMINS)
async def drain_worker(call: Call, name: str) -> list[WorkerStatus]:
    """Give the workers of this name no new jobs until they are resumed. The jobs that they have go on.

    For an administrator of the grid, or of their group.
    """
    return await _restrict(call, DrainWorker(call.caller, name))


@endpoints.add("POST", "/workers/{name}/resume", Access.GROUP_ADMINS)
async def resume_worker(call: Call, name: str) -> list[WorkerStatus]:
    """Let the workers of this name have jobs again, after a drain or in quarantine.

    For an administrator of the grid, or of their group.
    """
    return await _restrict(call, ResumeWorker(name))


async def _restrict(call: Call, request: DrainWorker | ResumeWorker) -> list[WorkerStatus]:
    by_name = WorkersQuery(name=request.worker)
    named = await call.ask_scheduler(ListWorkers(by_name))
    if call.caller.role is not Role.ADMIN:
        check_administers(call.caller.user, await call.ask_registry(GetRules()), {worker.group for worker in named})
    if not named:
        raise await no_such_worker(call, request.worker)
    return await call.ask_scheduler(ListWorkers(by_name, as_of=await call.ask_registry(request)))


async def no_such_worker(call: Call, name: str) -> NotFoundError:
    workers = await call.ask_scheduler(ListWorkers(WorkersQuery(brief=True)))
    return NotFoundError(f"there is no worker {name!r}{suggestion(name, {worker.name for worker in workers})}")


def check_administers(user: str, rules: Rules, groups: set[str | None]) -> None:
    """A drain goes by name, so `groups` are those of all the workers that have it."""
    own = {name for name, group in rules.groups.items() if user in group.administrators}
    if not own or not groups <= own:
        raise ForbiddenError("only an administrator of the grid, or of a worker's group, may drain or resume it")
