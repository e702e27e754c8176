"""Reading a user partition: from memory where it can be, and otherwise from the journal."""

import asyncio
import heapq
from collections.abc import Awaitable, Coroutine
from typing import Any

import msgspec

from idlegrid_coordinator.core.accounts import metering
from idlegrid_coordinator.core.grid import audit
from idlegrid_coordinator.core.jobs import pins, quotas
from idlegrid_coordinator.core.jobs.sharing import listing_for
from idlegrid_coordinator.core.levels import service_levels
from idlegrid_coordinator.core.plans import outlines
from idlegrid_coordinator.core.predictions import time_left
from idlegrid_coordinator.core.state.changes import PastAttempt, decode_attempts, decode_notes
from idlegrid_coordinator.core.state.partition import Partition, Receipt, no_such_application
from idlegrid_coordinator.core.state.step_run import Kept, StepRun
from idlegrid_coordinator.core.stored.records import Summary, checkpoint_key, summary_key
from idlegrid_coordinator.core.views import application_events, job_events, job_reasons, job_views, timelines
from idlegrid_coordinator.core.views.failures import FailureSurvey
from idlegrid_coordinator.core.visits import visit_news
from idlegrid_coordinator.core.workflows.findings import Found, Lookup
from idlegrid_coordinator.queries import statements, summaries
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.activity import GetActivity
from idlegrid_model.audit import MAX_ENTRIES_PER_PAGE, AuditEntry, AuditPage, AuditQuery, cursor_at
from idlegrid_model.figures import ActiveApplications
from idlegrid_model.ids import checkpoint_holder, checkpointed_job
from idlegrid_model.ledgers import ReadLedger
from idlegrid_model.messages import Message
from idlegrid_model.outlines import GetApplicationEvents, OutlineApplication, OutlineWorkflow
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.quotas import CountQueued
from idlegrid_model.requests import (
    ExplainJob,
    GetApplication,
    GetEvents,
    GetFailures,
    GetJob,
    GetSignature,
    GetSteps,
    GetTimeline,
    ListActive,
    ListApplications,
    ListJobs,
)
from idlegrid_model.shares import GetHolder, ListShared
from idlegrid_model.sharing import includes, labels_of, may_read
from idlegrid_model.storage import FindDeleted, FindReleased
from idlegrid_model.views import ApplicationPage, ApplicationStatus, JobEvent, JobPage, JobStatus
from idlegrid_model.visit_requests import GetNews, ListVisits

ABOUT_JOBS = (
    GetSteps,
    GetJob,
    GetEvents,
    ListJobs,
    GetFailures,
    GetTimeline,
    ExplainJob,
    OutlineApplication,
    GetApplicationEvents,
    GetHolder,
    GetSignature,
)
QUERIES = (
    ListApplications,
    ListShared,
    ListActive,
    GetActivity,
    ReadLedger,
    CountQueued,
    FindReleased,
    FindDeleted,
    OutlineWorkflow,
    GetNews,
    ListVisits,
    GetApplication,
    *ABOUT_JOBS,
)

# So that a wide fan-in is not read into memory all at once, with every job's stdout.
_HISTORY_PAGES_AT_ONCE = 32

_Chunks = Awaitable[list[bytes]]


def begin(partition: Partition, journal: Journal, request: Message) -> Coroutine[Any, Any, object]:
    if isinstance(request, ListApplications):
        return _list_applications(partition, journal, request)
    if isinstance(request, ListShared):
        return _list_shared(partition.number, journal, request)
    if isinstance(request, ListActive):
        return _ready(_list_active(partition, request))
    if isinstance(request, GetActivity):
        return _ready(metering.activity(partition, request))
    if isinstance(request, ReadLedger):
        return statements.read_ledger(journal, partition.number, request)
    if isinstance(request, CountQueued):
        return _ready(quotas.queued(partition, request.user))
    if isinstance(request, FindReleased):
        return _find_released(journal, request, partition.head.since)
    if isinstance(request, FindDeleted):
        ours = (id for id, at in request.applications.items() if pins.is_of_this_grid(at, partition.head.since))
        return _not_stored(journal, [id for id in ours if id not in partition.applications])
    if isinstance(request, GetNews | ListVisits):
        return _ready(visit_news.answer(partition, request))
    if isinstance(request, OutlineWorkflow):
        return _ready(outlines.of_workflow(partition, request))
    if isinstance(request, GetApplication) and request.target.application not in partition.applications:
        return _stored_status(journal, request)
    assert isinstance(request, (GetApplication, *ABOUT_JOBS))
    application = partition.readable(request.target.application, request.caller)
    match request:
        case GetApplication():
            return _ready(time_left.status_now(partition, application))
        case GetHolder():
            return _ready(application.holder)
        case GetSignature():
            return _ready(application.submission.signed)
        case GetSteps():
            return _ready(job_views.step_statuses(application, request.target.step, partition.predictor))
        case OutlineApplication():
            return _ready(service_levels.outline_of(partition, application, outlines.FAR))
        case GetApplicationEvents():
            own = application_events.draft(application)
            return _application_events(own, journal.read_history(application.id, own.note_pages))
        case ExplainJob():
            return _ready(job_reasons.explain(application, request.target))
        case GetJob():
            draft = job_views.draft_job(application, request.target)
            return _only_job(draft, journal.read_history(application.id, draft.history_pages))
        case GetEvents():
            story = job_events.draft(application, request.target)
            pages = (story.history_pages, story.note_pages)
            return _events(story, *(journal.read_history(application.id, each) for each in pages))
        case GetFailures():
            return summaries.failures(journal, application.id, FailureSurvey(application))
        case GetTimeline():
            latest = journal.read_latest(application.id)
            return summaries.timeline(timelines.Draft(application, request.limit, partition.now.wall), latest)
        case ListJobs():
            draft = job_views.draft_page(application, request)
            return _page(draft, journal.read_history(application.id, draft.history_pages))


async def look_up(journal: Journal, steps: list[StepRun]) -> Found:
    lookup = Lookup(steps)
    for start in range(0, len(lookup.pages), _HISTORY_PAGES_AT_ONCE):
        pages = lookup.pages[start : start + _HISTORY_PAGES_AT_ONCE]
        lookup.add(await _attempts(journal.read_history(lookup.application.id, pages)))
    return lookup.found()


async def list_entries(journal: Journal, query: AuditQuery) -> AuditPage:
    """One request looks at one page's worth of entries, however few of them match."""
    first = cursor_at(query.since) if query.since else ""
    before = min(query.cursor or "~", cursor_at(query.until) if query.until else "~")
    records = await journal.read_between(audit.PREFIX + first, audit.PREFIX + before, MAX_ENTRIES_PER_PAGE + 1)
    entries = [msgspec.json.decode(record.body, type=AuditEntry) for record in records]
    found = list(filter(query.matches, entries))
    if len(found) > query.limit:
        return AuditPage(found[: query.limit], found[query.limit - 1].cursor)
    return AuditPage(found, entries[-1].cursor if len(entries) > MAX_ENTRIES_PER_PAGE else None)


async def _stored_status(journal: Journal, request: GetApplication) -> ApplicationStatus:
    """So that asking after an old application does not cost as much as the application is large."""
    for record in await journal.read_records([summary_key(request.target.application)]):
        status = msgspec.json.decode(record.body, type=Summary).status
        if may_read(request.caller, status.owner, status.shared_with):
            return status
    raise no_such_application(request.target.application)


async def _ready(answer: object) -> object:
    return answer


async def _attempts(history: _Chunks) -> list[PastAttempt]:
    return [past for chunk in await history for past in decode_attempts(chunk)]


async def _events(draft: job_events.Draft, history: _Chunks, notes: _Chunks) -> list[JobEvent]:
    attempts, chunks = await asyncio.gather(_attempts(history), notes)
    return job_events.complete(draft, attempts, (note for chunk in chunks for note in decode_notes(chunk)))


async def _application_events(draft: application_events.Draft, notes: _Chunks) -> list[ApplicationEvent]:
    return application_events.complete(draft, [note for chunk in await notes for note in decode_notes(chunk)])


async def _find_released(journal: Journal, request: FindReleased, since: float | None) -> list[str]:
    jobs = {holder: job for holder in request.holders if (job := checkpointed_job(holder))}
    receipts = await journal.read_records([holder for holder in request.holders if holder not in jobs])
    released = {each.key: msgspec.json.decode(each.body, type=Receipt).deleted for each in receipts}
    for record in await journal.read_records({checkpoint_key(*job) for job in jobs.values()}):
        number, kept = msgspec.json.decode(record.body, type=tuple[int, Kept])
        released[checkpoint_holder(record.application or 0, number, *kept.checkpoint.order)] = False
    return [
        holder
        for holder, pinned_at in request.holders.items()
        if released.get(holder, pins.is_of_this_grid(pinned_at, since))
    ]


async def _not_stored(journal: Journal, applications: list[int]) -> list[int]:
    stored = {record.key for record in await journal.read_records(list(map(summary_key, applications)))}
    return [id for id in applications if summary_key(id) not in stored]


async def _page(draft: job_views.Draft, history: _Chunks) -> JobPage:
    return job_views.complete(draft, await _attempts(history))


async def _only_job(draft: job_views.Draft, history: _Chunks) -> JobStatus:
    return (await _page(draft, history)).jobs[0]


async def _list_applications(partition: Partition, journal: Journal, request: ListApplications) -> ApplicationPage:
    records = await journal.read_listed(request.caller.user, request.start, request.limit + 1)
    statuses = [msgspec.json.decode(record.body, type=Summary).status for record in records]
    for status in statuses:
        if status.ended is None and (application := partition.applications.get(int(status.id))) is not None:
            status.seconds_left = time_left.status_now(partition, application).seconds_left
    return ApplicationPage(statuses[: request.limit], statuses[-1].id if len(statuses) > request.limit else None)


def _list_active(partition: Partition, request: ListActive) -> ActiveApplications:
    unended = (each for each in partition.applications.values() if each.ended is None)
    active = [each for each in unended if request.caller.may_manage(each.owner)]
    newest = heapq.nlargest(request.limit, active, key=lambda each: each.id)
    return ActiveApplications(
        applications=[time_left.status_now(partition, each) for each in newest], total=len(active)
    )


async def _list_shared(partition: int, journal: Journal, request: ListShared) -> ApplicationPage:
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
