import asyncio
import time
from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from idlegrid_api.access import Access
from idlegrid_api.activity import Period, as_seen_by, combined
from idlegrid_api.call import Call
from idlegrid_api.routing import Endpoints
from idlegrid_model import routes
from idlegrid_model.activity import GetActivity, resolution
from idlegrid_model.errors import UnavailableError
from idlegrid_model.figures import ActiveApplications, Activity, Failures, FleetSummary, Timeline
from idlegrid_model.ids import USER_PARTITIONS, Target, parse_application_id
from idlegrid_model.requests import AnswerT, GetFailures, GetTimeline, ListActive, Request, SummariseFleet
from idlegrid_model.tokens import Role
from idlegrid_model.units import parse_duration
from idlegrid_runtime.bus import Bus

endpoints = Endpoints()

_ACTIVITY_SHARED_SECONDS = 3.0
_SHARED_SECONDS = 1.0
_PATIENCE = 3.0


class ActivityQuery(Struct, forbid_unknown_fields=True):
    period: Annotated[str, Meta(description="From 1m to 366d", examples=["15m", "24h", "30d"])] = "1h"


class ActiveQuery(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class TimelineQuery(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 2000


@endpoints.add("GET", "/activity", Access.PEOPLE)
async def get_activity(call: Call, query: ActivityQuery) -> Activity:
    """Get what the whole grid has queued, run and finished, over time and by user.

    All but administrators find only their own name. The answer may be 3 seconds old.
    """
    scale = resolution(parse_duration(query.period))
    gather = partial(_activity, call.grid.bus, *scale)
    return as_seen_by(
        call.caller, await call.grid.shared_answers.get((Activity, scale), _ACTIVITY_SHARED_SECONDS, gather)
    )


@endpoints.add("GET", "/fleet", Access.PEOPLE)
async def summarise_fleet(call: Call) -> FleetSummary:
    """Count the workers in each state, with their CPUs and jobs. The answer may be a second old."""
    return await call.grid.shared_answers.get(
        FleetSummary, _SHARED_SECONDS, partial(call.ask_scheduler, SummariseFleet())
    )


@endpoints.add("GET", "/active/applications", Access.PEOPLE)
async def list_active_applications(call: Call, query: ActiveQuery) -> ActiveApplications:
    """List the caller's applications that have not ended.

    An administrator gets everyone's, which may be a second old.
    """
    request = ListActive(call.caller, query.limit)
    if call.caller.role is not Role.ADMIN:
        return await call.ask_own_partition(request)
    gather = partial(_everyones_active, call.grid.bus, request)
    active = await call.grid.shared_answers.get((ActiveApplications, query.limit), _SHARED_SECONDS, gather)
    await call.shows(active.applications)
    return active


@endpoints.add("GET", "/applications/{id}/failures", Access.READERS)
async def get_failures(call: Call, id: str) -> Failures:
    """Get an application's failed and held jobs, grouped by cause. Very many are sampled."""
    target = Target(parse_application_id(id))
    return await call.ask_about(target, GetFailures(call.caller, target))


@endpoints.add("GET", "/applications/{id}/timeline", Access.READERS)
async def get_timeline(call: Call, id: str, query: TimelineQuery) -> Timeline:
    """Get where and when an application's attempts ran: those that are running, and the last to end."""
    target = Target(parse_application_id(id))
    return await call.ask_about(target, GetTimeline(call.caller, target, query.limit))


async def _activity(bus: Bus, interval: int, count: int) -> Activity:
    period = Period(interval, count, time.time())
    parts = await _ask_all(bus, GetActivity(interval, period.numbers[0]))
    return combined(period, parts, USER_PARTITIONS - len(parts))


async def _everyones_active(bus: Bus, request: ListActive) -> ActiveApplications:
    parts = await _ask_all(bus, request)
    found = sorted((each for part in parts for each in part.applications), key=lambda each: each.submitted)
    return ActiveApplications(
        applications=found[::-1][: request.limit],
        total=sum(part.total for part in parts),
        silent_partitions=USER_PARTITIONS - len(parts),
    )


async def _ask_all(bus: Bus, request: Request[AnswerT]) -> list[AnswerT]:
    """The answers of those partitions that give one soon, if any does."""

    async def ask(number: int) -> list[AnswerT]:
        try:
            return [await bus.ask(routes.partition(number), request, _PATIENCE)]
        except UnavailableError:
            return []

    answers = [answer for each in await asyncio.gather(*map(ask, range(USER_PARTITIONS))) for answer in each]
    if not answers:
        raise UnavailableError("the grid's coordinator is not answering; try again shortly")
    return answers
