"""The event that ends an application of one job carries the job, which saves its client a request."""

from collections.abc import Iterator

from idlegrid_coordinator.core.state.job_table import Tally
from idlegrid_coordinator.core.state.pending import Pending
from idlegrid_coordinator.core.views import job_views
from idlegrid_model.ids import Target
from idlegrid_model.limits import BATCH_BYTES
from idlegrid_model.states import ApplicationState
from idlegrid_model.views import JobStatus

_SMALL_RESULT_BYTES = 8 * 1024


def succeeded_in(pending: Pending) -> Iterator[tuple[str, JobStatus]]:
    """Only where this batch has all of the job's history, and nothing can be added to it."""
    room = BATCH_BYTES
    for application in pending.applications:
        past = pending.history.get(application.id, [])
        is_lone = application.next_job == len(past) == len(application.steps) == 1
        if is_lone and application.state is ApplicationState.SUCCEEDED:
            (step,) = application.steps.values()
            draft = job_views.draft_job(application, Target(application.id, job=0))
            size = draft.size + past[0].attempt.approximate_bytes()
            if step.jobs.tally(0, Tally.ATTEMPTS) == 1 and size < min(room, _SMALL_RESULT_BYTES):
                room -= size
                yield str(application.id), job_views.complete(draft, past).jobs[0]
