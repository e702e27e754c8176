import time
from dataclasses import replace
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_api.submitting.submit import HEADERS, submit_workflow
from idlegrid_api.submitting.verdicts import with_verdict
from idlegrid_model.checks import check_overrides
from idlegrid_model.errors import ForbiddenError, InvalidError
from idlegrid_model.ids import Target, parse_application_id
from idlegrid_model.limits import MAX_WAIT_SECONDS
from idlegrid_model.outlines import Amend, GetApplicationEvents
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.requests import Act, Delete, GetApplication, GetSteps, ListApplications
from idlegrid_model.service_levels import Amendment
from idlegrid_model.sharing import may_read
from idlegrid_model.spec import Overrides, Workflow
from idlegrid_model.states import Action, ApplicationState
from idlegrid_model.timing import HEARTBEAT, TICK
from idlegrid_model.tokens import Caller, Role, UserName
from idlegrid_model.views import ActionResult, ApplicationPage, ApplicationStatus, Deletion, StepStatus, Submitted

endpoints = Endpoints()

ACTIONS = {"action": [action.value for action in Action]}


class ListQuery(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: str | None = None
    user: Annotated[UserName, Meta(description="For an administrator: another user's")] | None = None


class StepsQuery(Struct, forbid_unknown_fields=True):
    step: Annotated[str, Meta(description="Only this step or iteration, with the steps within it")] | None = None


class WaitQuery(Struct, forbid_unknown_fields=True):
    wait: Annotated[float, Meta(ge=0, description=f"Seconds to wait for its end, {MAX_WAIT_SECONDS} at most")] = 0
    since: Annotated[int, Meta(description="Also stop waiting once its revision is above this")] | None = None
    stalled: Annotated[bool, Meta(description="Also stop waiting once only held jobs remain")] = False

    def can_begin_from(self, heard: ApplicationStatus) -> bool:
        """Whether an old status is either still true, or only the start of a wait that ends in newer news."""
        return heard.state is ApplicationState.SUCCEEDED or (self.wait > 0 and not self.is_met_by(heard))

    def is_met_by(self, status: ApplicationStatus) -> bool:
        moved_on = self.since is not None and status.revision > self.since
        return status.state is not ApplicationState.ACTIVE or moved_on or (self.stalled and status.stalled)


@endpoints.add("POST", "/applications", Access.PEOPLE, status=201, headers=HEADERS)
async def submit(call: Call, body: Workflow) -> Submitted:
    """Submit a workflow.

    Upload its files first. Once this is answered, the application is in the database. A step that no worker of the
    grid could run is accepted, with a warning.
    """
    return await submit_workflow(call, body)


@endpoints.add("GET", "/applications", Access.PEOPLE)
async def list_applications(call: Call, query: ListQuery) -> ApplicationPage:
    """List the caller's applications, newest first."""
    start = None if query.cursor is None else parse_application_id(query.cursor)
    if query.user is not None:
        call.trail.subject, call.trail.is_guarded = query.user, True
        if not call.caller.may_manage(query.user):
            raise ForbiddenError("only an administrator may list another user's applications")
        call.concerns(query.user)
        call = replace(call, caller=Caller(query.user, Role.USER))
    return await call.ask_own_partition(ListApplications(call.caller, query.limit, start))


@endpoints.add("GET", "/applications/{id}", Access.READERS)
async def get_application(call: Call, id: str, query: WaitQuery) -> ApplicationStatus:
    """Get an application's status, now or when it ends."""
    target = Target(parse_application_id(id))
    request = GetApplication(call.caller, target)
    left = min(query.wait, MAX_WAIT_SECONDS)
    deadline = time.monotonic() + left
    with call.grid.watchers.watch(str(target)) as watch:
        heard = call.recall(target.application)
        status = heard.status if heard and query.can_begin_from(heard.status) else await call.ask_about(target, request)
        while not query.is_met_by(status) and left > 0 and not watch.closed:
            news = await watch.take(min(left, HEARTBEAT))
            # An event may be lost, and a late one may tell of an end or a stall that a retry or release has undone.
            if not news or _is_in_doubt(call.caller, news[0]):
                news = [await call.ask_about(target, request)]
            status = max(*news, status, key=lambda each: each.revision)
            left = deadline - time.monotonic()
    return status


@endpoints.add("DELETE", "/applications/{id}", Access.OWNER)
async def delete_application(call: Call, id: str) -> Deletion:
    """Delete an application with its jobs, logs and files. What is unfinished is cancelled."""
    return await delete(call, Target(parse_application_id(id)))


@endpoints.add("GET", "/applications/{id}/steps", Access.READERS)
async def list_steps(call: Call, id: str, query: StepsQuery) -> list[StepStatus]:
    """List an application's steps, each after the steps that it needs and those that it has unfolded."""
    target = Target(parse_application_id(id), step=query.step)
    return await call.ask_about(target, GetSteps(call.caller, target))


@endpoints.add("POST", "/applications/{id}/{action}", Access.OWNER, choices=ACTIONS)
async def act_on_application(call: Call, id: str, action: str, body: Overrides | None) -> ActionResult:
    """Cancel, hold, release or retry an application's jobs.

    Only retry takes a body.
    """
    return await act(call, Target(parse_application_id(id)), Action(action), body)


@endpoints.add("GET", "/applications/{id}/events", Access.READERS)
async def list_application_events(call: Call, id: str) -> list[ApplicationEvent]:
    """List what has happened to an application as a whole, oldest first, with each time that it was planned."""
    target = Target(parse_application_id(id))
    return await call.ask_about(target, GetApplicationEvents(call.caller, target))


@endpoints.add("PATCH", "/applications/{id}/service-level", Access.OWNER, audits_body=True)
async def amend_application(call: Call, id: str, body: Amendment) -> ApplicationStatus:
    """Set, change or lift the deadline or the budget of an application that has not ended.

    Raising or lifting the budget releases the jobs that were held at it. The answer has the planner's new verdict.
    """
    target = Target(parse_application_id(id))
    status = await call.ask_about(target, Amend(call.caller, target, body))
    call.grid.watchers.recent.forget(target.application)
    return await with_verdict(call, status)


@endpoints.add("GET", "/events", Access.PEOPLE, media_type="text/event-stream")
async def stream_events(call: Call) -> web.StreamResponse:
    """Follow the changes to applications, as server-sent events.

    Each event is named `application`, and its data is that application's status. Rapid changes are merged.
    """
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
    with call.grid.watchers.watch() as watch:
        await response.prepare(call.http)
        try:
            while not watch.closed:
                statuses = [status for status in await watch.take(TICK) if _may_read(call.caller, status)]
                await call.shows(statuses)
                events = [b"event: application\ndata: %b\n\n" % msgspec.json.encode(status) for status in statuses]
                await response.write(b"".join(events) or b": still here\n\n")
        except ConnectionError:
            pass
    return response


async def delete(call: Call, target: Target) -> Deletion:
    deletion = await call.ask_about(target, Delete(call.caller, target))
    call.grid.watchers.recent.forget(target.application)
    return deletion


async def act(call: Call, target: Target, action: Action, overrides: Overrides | None) -> ActionResult:
    if overrides is not None and overrides != Overrides():
        if action is not Action.RETRY:
            raise InvalidError(f"only retry can replace inputs and limits, not {action}")
        check_overrides(overrides)
    if action is Action.RETRY and await call.owner_of(target.application) == call.caller.user:
        await call.grid.storage_quotas.check(call.caller.user)
    return await call.ask_about(target, Act(call.caller, target, action, overrides))


def _may_read(caller: Caller, status: ApplicationStatus) -> bool:
    return may_read(caller, status.owner, status.shared_with)


def _is_in_doubt(caller: Caller, news: ApplicationStatus) -> bool:
    has_failed = news.state in (ApplicationState.FAILED, ApplicationState.CANCELLED)
    return news.stalled or has_failed or not _may_read(caller, news)
