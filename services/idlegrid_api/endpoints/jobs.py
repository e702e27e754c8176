import asyncio
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.endpoints.applications import ACTIONS, StepsQuery, act, delete, list_steps
from idlegrid_api.routing import Endpoints
from idlegrid_model.constraints import filter_page
from idlegrid_model.errors import InvalidError, NotFoundError
from idlegrid_model.expressions import check_expression
from idlegrid_model.files import StreamName, log_name
from idlegrid_model.ids import Target, parse_application_id, parse_target
from idlegrid_model.limits import MAX_JOBS_PER_PAGE
from idlegrid_model.requests import GetEvents, GetJob, ListJobs
from idlegrid_model.spec import Overrides
from idlegrid_model.states import Action, JobState
from idlegrid_model.views import ActionResult, Attempt, Deletion, JobEvent, JobPage, JobStatus
from idlegrid_runtime.problems import problem
from idlegrid_runtime.signing import Shelf

endpoints = Endpoints()

_BYTES = "application/octet-stream"


class JobsQuery(Struct, forbid_unknown_fields=True):
    state: JobState | None = None
    step: str | None = None
    constraint: Annotated[str, Meta(description="A ClassAd expression that a job must satisfy")] | None = None
    cursor: Annotated[str, Meta(description="The id of the first job wanted")] | None = None
    offset: Annotated[int, Meta(ge=0, lt=2**31, description="How many jobs of that state and step to pass over")] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_JOBS_PER_PAGE)] = MAX_JOBS_PER_PAGE
    brief: Annotated[bool, Meta(description="Leave out streams, outputs and results")] = False


class LogQuery(Struct, forbid_unknown_fields=True):
    stream: StreamName = "stdout"
    attempt: Annotated[int, Meta(ge=1, description="By default the accepted one, or else the latest")] | None = None


@endpoints.add("GET", "/applications/{id}/jobs", Access.READERS)
async def list_jobs(call: Call, id: str, query: JobsQuery) -> JobPage:
    """List an application's jobs, in job order.

    A page may be short, or with a constraint empty, and still have a next cursor.
    """
    application = parse_application_id(id)
    if query == JobsQuery(limit=query.limit):
        heard = call.recall(application)
        if heard and heard.only_job:
            return JobPage([heard.only_job], total=1)
    first = Target(application) if query.cursor is None else parse_target(query.cursor)
    if first.application != application:
        raise InvalidError(f"the cursor {query.cursor!r} is not a job of application {application}")
    if query.constraint is not None and (query.offset or query.brief):
        raise InvalidError("a constraint has to see every job whole, so it goes with neither offset nor brief")
    constraint = None if query.constraint is None else check_expression(query.constraint, "the constraint")
    request = ListJobs(call.caller, first, query.limit, query.state, query.step, query.offset, query.brief)
    page = await call.ask_about(first, request)
    if constraint is None:
        return page
    if not page.jobs:
        return JobPage([], page.next_cursor)
    return await asyncio.to_thread(filter_page, page, await list_steps(call, id, StepsQuery(query.step)), constraint)


@endpoints.add("GET", "/jobs/{id}", Access.READERS)
async def get_job(call: Call, id: str) -> JobStatus:
    """Get a job, by number (`17_3`) or by name (`17:search[3]`)."""
    target = parse_target(id)
    return await call.ask_about(target, GetJob(call.caller, target))


@endpoints.add("DELETE", "/jobs/{id}", Access.OWNER)
async def delete_job(call: Call, id: str) -> Deletion:
    """Delete the attempts, logs and outputs of a job, or of a step's jobs. What is unfinished is cancelled.

    They keep their places in the application, and cannot be retried.
    """
    return await delete(call, _jobs_named(id))


@endpoints.add("GET", "/jobs/{id}/events", Access.READERS)
async def list_events(call: Call, id: str) -> list[JobEvent]:
    """List what has happened to a job, oldest first."""
    target = parse_target(id)
    return await call.ask_about(target, GetEvents(call.caller, target))


@endpoints.add(
    "GET",
    "/jobs/{id}/logs",
    Access.READERS,
    media_type=_BYTES,
    headers={"Range": "`bytes=N-`; 416 means nothing there yet"},
)
async def read_log(call: Call, id: str, query: LogQuery) -> web.Response:
    """Read what an attempt has written so far.

    The answer is the bytes, or a redirection (307) to a signed URL that needs no token.
    """
    job = await get_job(call, id)
    attempt = _chosen_attempt(job, query.attempt)
    if attempt is None:
        return _bytes_in_range(call.http, b"")
    stream = attempt.stdout if query.stream == "stdout" else attempt.stderr
    if stream is None:
        target = parse_target(job.id)
        return await _redirect(
            call, "logs", log_name(target.application, target.job or 0, attempt.number, query.stream)
        )
    return await _redirect(call, "files", stream.sha256) if stream.sha256 else _bytes_in_range(call.http, stream.data)


@endpoints.add("POST", "/jobs/{id}/{action}", Access.OWNER, choices=ACTIONS)
async def act_on_job(call: Call, id: str, action: str, body: Overrides | None) -> ActionResult:
    """Cancel, hold, release or retry a job, or with an id such as `17:search`, a step's jobs.

    Only retry takes a body.
    """
    return await act(call, _jobs_named(id), Action(action), body)


def _jobs_named(id: str) -> Target:
    target = parse_target(id)
    if target.is_application:
        raise InvalidError(f"{id} is an application, not a job; use /applications/{id}")
    return target


def _chosen_attempt(job: JobStatus, number: int | None) -> Attempt | None:
    if number is None:
        return job.deciding_attempt
    for attempt in job.attempts:
        if attempt.number == number:
            return attempt
    made = ", ".join(str(attempt.number) for attempt in job.attempts) or "none yet"
    raise NotFoundError(f"job {job.id} has no attempt {number}; it has {made}")


async def _redirect(call: Call, shelf: Shelf, name: str) -> web.Response:
    return web.Response(status=307, headers={"Location": call.absolute(await call.grid.warehouses.find(shelf, name))})


def _bytes_in_range(request: web.Request, data: bytes) -> web.Response:
    headers = {"Content-Type": _BYTES, "X-Content-Type-Options": "nosniff"}
    if "Range" not in request.headers:
        return web.Response(body=data, headers=headers)
    try:
        span = range(len(data))[request.http_range]
    except ValueError:
        raise InvalidError("the Range header must look like bytes=100-") from None
    if not span:
        return problem(416, f"the log has {len(data)} bytes", {"Content-Range": f"bytes */{len(data)}"})
    headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{len(data)}"
    return web.Response(status=206, body=data[span.start : span.stop], headers=headers)
