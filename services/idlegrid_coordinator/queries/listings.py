"""Applications' statuses, without loading those that have ended."""

import asyncio
import heapq

import msgspec

from idlegrid_coordinator.core.jobs.sharing import listing_for
from idlegrid_coordinator.core.predictions import time_left
from idlegrid_coordinator.core.state.partition import Partition, no_such_application
from idlegrid_coordinator.core.stored.forms import Summary, summary_key
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.figures import ActiveApplications
from idlegrid_model.requests import (
    GetApplication,
    ListActive,
    ListApplications,
)
from idlegrid_model.shares import ListShared
from idlegrid_model.sharing import includes, labels_of, may_read
from idlegrid_model.views import ApplicationPage, ApplicationStatus


async def stored_status(journal: Journal, request: GetApplication) -> ApplicationStatus:
    """So that asking after an old application does not cost as much as the application is large."""
    for record in await journal.read_records([summary_key(request.target.application)]):
        status = msgspec.json.decode(record.body, type=Summary).status
        if may_read(request.caller, status.owner, status.shared_with):
            return status
    raise no_such_application(request.target.application)


async def list_applications(partition: Partition, journal: Journal, request: ListApplications) -> ApplicationPage:
    records = await journal.read_listed(request.caller.user, request.start, request.limit + 1)
    statuses = [msgspec.json.decode(record.body, type=Summary).status for record in records]
    for status in statuses:
        if status.ended is None and (application := partition.applications.get(int(status.id))) is not None:
            status.seconds_left = time_left.status_now(partition, application).seconds_left
    return ApplicationPage(statuses[: request.limit], statuses[-1].id if len(statuses) > request.limit else None)


def list_active(partition: Partition, request: ListActive) -> ActiveApplications:
    unended = (each for each in partition.applications.values() if each.ended is None)
    active = [each for each in unended if request.caller.may_manage(each.owner)]
    newest = heapq.nlargest(request.limit, active, key=lambda each: each.id)
    return ActiveApplications(
        applications=[time_left.status_now(partition, each) for each in newest], total=len(active)
    )


async def list_shared(partition: int, journal: Journal, request: ListShared) -> ApplicationPage:
    caller, limit = request.caller, request.limit
    listings = (listing_for(partition, label) for label in labels_of(caller))
    found = await asyncio.gather(*(journal.read_listed(each, request.start, limit + 1) for each in listings))
    ids = sorted({record.application or 0 for records in found for record in records}, reverse=True)
    stored = await journal.read_records(list(map(summary_key, ids[:limit])))
    statuses = (msgspec.json.decode(record.body, type=Summary).status for record in stored)
    return ApplicationPage(
        [each for each in statuses if each.owner != caller.user and includes(each.shared_with, caller)],
        str(ids[limit]) if len(ids) > limit else None,
    )
