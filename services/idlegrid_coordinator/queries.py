"""Reading a user partition: from memory where it can be, and otherwise from the journal."""

from collections.abc import Awaitable, Coroutine
from typing import Any

import msgspec

from idlegrid_coordinator.core import job_views
from idlegrid_coordinator.core.application import StepRun
from idlegrid_coordinator.core.changes import PastAttempt, history_page
from idlegrid_coordinator.core.flow import OutputsFound
from idlegrid_coordinator.core.partition import Partition
from idlegrid_coordinator.core.records import Summary
from idlegrid_coordinator.journal import Journal
from idlegrid_model.messages import Message
from idlegrid_model.requests import GetApplication, GetJob, GetSteps, ListApplications, ListJobs
from idlegrid_model.states import Outcome
from idlegrid_model.views import ApplicationPage, JobPage, JobStatus

ABOUT_AN_APPLICATION = (GetApplication, GetSteps, GetJob, ListJobs)
QUERIES = (ListApplications, *ABOUT_AN_APPLICATION)

# So that a wide fan-in is not read into memory all at once, with every job's stdout.
_HISTORY_PAGES_AT_ONCE = 32


def begin(partition: Partition, journal: Journal, request: Message) -> Coroutine[Any, Any, object]:
    if isinstance(request, ListApplications):
        return _list_applications(journal, request)
    assert isinstance(request, ABOUT_AN_APPLICATION)
    application = partition.application(request.target.application, request.caller)
    match request:
        case GetApplication():
            return _ready(application.status())
        case GetSteps():
            return _ready(job_views.step_statuses(application))
        case GetJob():
            draft = job_views.draft_job(application, request.target)
            return _only_job(draft, journal.read_history(application.id, draft.history_pages))
        case ListJobs():
            draft = job_views.draft_page(application, request)
            return _page(draft, journal.read_history(application.id, draft.history_pages))


async def find_outputs(journal: Journal, step: StepRun) -> OutputsFound:
    application = step.application
    needs = {application.steps[need] for need in step.spec.needs if application.steps[need].spec.outputs}
    spans = [range(history_page(need.numbers[0]), history_page(need.numbers[-1]) + 1) for need in needs]
    pages = sorted({page for span in spans for page in span})
    found = OutputsFound(application.id, step.name, [])
    for start in range(0, len(pages), _HISTORY_PAGES_AT_ONCE):
        for past in await journal.read_history(application.id, pages[start : start + _HISTORY_PAGES_AT_ONCE]):
            if past.accepted and past.attempt.outcome is Outcome.SUCCEEDED and application.step_of(past.job) in needs:
                found.files += past.attempt.outputs
    return found


async def _ready(answer: object) -> object:
    return answer


async def _page(draft: job_views.Draft, history: Awaitable[list[PastAttempt]]) -> JobPage:
    return job_views.complete(draft, await history)


async def _only_job(draft: job_views.Draft, history: Awaitable[list[PastAttempt]]) -> JobStatus:
    return (await _page(draft, history)).jobs[0]


async def _list_applications(journal: Journal, request: ListApplications) -> ApplicationPage:
    records = await journal.read_listed(request.caller.user, request.start, request.limit + 1)
    statuses = [msgspec.json.decode(record.body, type=Summary).status for record in records]
    return ApplicationPage(statuses[: request.limit], statuses[-1].id if len(statuses) > request.limit else None)
