"""What a search has found: earlier results that jobs take as their own, and why the other jobs have to run."""

from msgspec import Struct

from idlegrid_coordinator.core.cache import fingerprints, searches
from idlegrid_coordinator.core.jobs import results, standings
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.job_table import Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_model import routes
from idlegrid_model.ids import job_id
from idlegrid_model.messages import Message
from idlegrid_model.storage import Release
from idlegrid_model.views import Attempt

_PART_OF_THE_LOG = "the job that it reuses had resumed from a checkpoint, and this log begins there"


class Hit(Struct):
    application: int
    past: PastAttempt


class Recalled(Message):
    """The shell's answer to a Search. The hits' files are pinned for the jobs that sought them."""

    search: tuple[int, int]
    hits: dict[int, Hit]
    causes: dict[int, str]
    """Both by job. One that is in neither is to be sought again."""


def on_recalled(partition: Partition, message: Recalled) -> None:
    search = partition.searches.open.pop(message.search, None)
    if search is None or partition.applications.get((application := search.application).id) is not application:
        return
    for sought in search.jobs:
        step, job = sought.step, sought.job
        partition.touch(step)
        if not searches.has_come_back(sought):
            if job in message.hits and application.is_deleted(job):
                partition.send(routes.WAREHOUSES, Release(application.holder, application.id, (job, job + 1)))
        elif sought.fingerprinter.template is not step.template or not (job in message.hits or job in message.causes):
            searches.seek(partition, step, range(sought.position, sought.position + 1))
        elif job in message.hits:
            _reuse(partition, sought, message.hits[job])
        else:
            searches.let_run(sought, message.causes[job])


def _reuse(partition: Partition, sought: searches.Sought, hit: Hit) -> None:
    """As an attempt that took no time on no worker."""
    step, job, earlier = sought.step, sought.job, hit.past.attempt
    assert hit.past.fingerprint is not None
    attempt = Attempt(
        number=step.jobs.add(sought.position, Tally.ATTEMPTS),
        worker="",
        started=None,
        ended=partition.now.wall,
        outcome=earlier.outcome,
        exit_code=earlier.exit_code,
        notes=[_PART_OF_THE_LOG] * (earlier.resumed_from is not None or _PART_OF_THE_LOG in earlier.notes),
        stdout=earlier.stdout,
        stderr=earlier.stderr,
        outputs=fingerprints.moved(earlier.outputs, hit.past.fingerprint.folder, sought.fingerprint.folder),
        result=earlier.result,
    )
    # The quorum is part of the fingerprint, so the earlier result had as many votes.
    if results.accepts(step, job, attempt.number, attempt.outcome, votes=step.spec.quorum_size):
        results.take_result(partition, step, job, attempt)
        if job in step.application.standings:
            standings.drop(partition, step, job)
        past = PastAttempt(job, attempt, accepted=True, reused_from=job_id(hit.application, hit.past.job))
        searches.remember(partition, sought, past)
        partition.pending.history[step.application.id].append(past)
        step.application.reused += 1
