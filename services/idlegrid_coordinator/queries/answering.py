"""Reading a user partition: from memory where it can be, and otherwise from the journal."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any

from idlegrid_coordinator.core.accounts import metering
from idlegrid_coordinator.core.jobs import quotas
from idlegrid_coordinator.core.levels import service_levels
from idlegrid_coordinator.core.plans import outlines
from idlegrid_coordinator.core.predictions import time_left
from idlegrid_coordinator.core.state.history import PastAttempt, decode_attempts, decode_notes
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.views import (
    application_events,
    job_events,
    job_reasons,
    job_views,
    step_views,
    timelines,
)
from idlegrid_coordinator.core.views.failures import FailureSurvey
from idlegrid_coordinator.core.visits import visit_news
from idlegrid_coordinator.queries import holders, listings, statements, summaries
from idlegrid_coordinator.storage.journal import Journal
from idlegrid_model.activity import GetActivity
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
from idlegrid_model.storage import FindDeleted, FindReleased
from idlegrid_model.views import JobEvent, JobPage, JobStatus
from idlegrid_model.visit_requests import GetNews, ListVisits

AboutJobs = (
    GetSteps
    | GetJob
    | GetEvents
    | ListJobs
    | GetFailures
    | GetTimeline
    | ExplainJob
    | OutlineApplication
    | GetApplicationEvents
    | GetHolder
    | GetSignature
)
"""These need their application to be in memory."""

Query = (
    ListApplications
    | ListShared
    | ListActive
    | GetActivity
    | ReadLedger
    | CountQueued
    | FindReleased
    | FindDeleted
    | OutlineWorkflow
    | GetNews
    | ListVisits
    | GetApplication
    | AboutJobs
)


_Chunks = Awaitable[list[bytes]]


def begin(partition: Partition, journal: Journal, request: Message) -> Coroutine[Any, Any, object]:
    match request:
        case ListApplications():
            return listings.list_applications(partition, journal, request)
        case ListShared():
            return listings.list_shared(partition.number, journal, request)
        case ListActive():
            return _ready(listings.list_active(partition, request))
        case GetApplication() if request.target.application not in partition.applications:
            return listings.stored_status(journal, request)
        case GetActivity():
            return _ready(metering.activity(partition, request))
        case ReadLedger():
            return statements.read_ledger(journal, partition.number, request)
        case CountQueued():
            return _ready(quotas.queued(partition, request.user))
        case FindReleased():
            return holders.find_released(journal, request, partition.head.since)
        case FindDeleted():
            return holders.find_deleted(partition, journal, request)
        case GetNews() | ListVisits():
            return _ready(visit_news.answer(partition, request))
        case OutlineWorkflow():
            return _ready(outlines.of_workflow(partition, request))
    assert isinstance(request, GetApplication | AboutJobs)
    return _about_application(partition, journal, request)


def _about_application(
    partition: Partition, journal: Journal, request: GetApplication | AboutJobs
) -> Coroutine[Any, Any, object]:
    application = partition.readable(request.target.application, request.caller)
    match request:
        case GetApplication():
            return _ready(time_left.status_now(partition, application))
        case GetHolder():
            return _ready(application.holder)
        case GetSignature():
            return _ready(application.submission.signed)
        case GetSteps():
            return _ready(step_views.step_statuses(application, request.target.step, partition.predictor))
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


async def _ready(answer: object) -> object:
    return answer


async def _attempts(history: _Chunks) -> list[PastAttempt]:
    return [past for chunk in await history for past in decode_attempts(chunk)]


async def _events(draft: job_events.Draft, history: _Chunks, notes: _Chunks) -> list[JobEvent]:
    attempts, chunks = await asyncio.gather(_attempts(history), notes)
    return job_events.complete(draft, attempts, (note for chunk in chunks for note in decode_notes(chunk)))


async def _application_events(draft: application_events.Draft, notes: _Chunks) -> list[ApplicationEvent]:
    return application_events.complete(draft, [note for chunk in await notes for note in decode_notes(chunk)])


async def _page(draft: job_views.Draft, history: _Chunks) -> JobPage:
    return job_views.complete(draft, await _attempts(history))


async def _only_job(draft: job_views.Draft, history: _Chunks) -> JobStatus:
    return (await _page(draft, history)).jobs[0]
