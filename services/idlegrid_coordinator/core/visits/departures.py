"""A guest is started once at most. However that ends, or if it is cancelled before, it is its home's again."""

from msgspec.structs import replace

from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.visits.visit import Departure, Visit
from idlegrid_model.protocol import Ended
from idlegrid_model.views import Attempt

RECORD_KIND = "departures"


def on_ended(partition: Partition, visit: Visit, ended: Ended, attempt: Attempt) -> None:
    job, step = ended.job, visit.step
    if job in visit.departures:
        return
    if step.jobs.phase(job) in UNFINISHED:
        step.jobs.set_phase(job, Phase.CANCELLED)
    kept = visit.application.checkpoints.get(job)
    # Only the one that is kept is sure to be pinned.
    saved = kept.checkpoint if kept and kept.checkpoint.attempt == ended.attempt else None
    if saved is not ended.checkpoint:
        ended = replace(ended, checkpoint=saved)
    _depart(visit, Departure(job, attempt.ended or partition.now.wall, ended, attempt.worker))


def on_lost(partition: Partition, visit: Visit, job: int, attempt: Attempt) -> None:
    """It had started."""
    ended = Ended(
        job=job,
        attempt=attempt.number,
        ago=0.0,
        outcome=attempt.outcome,
        reason=attempt.reason,
        message=attempt.message,
        seconds=attempt.seconds,
        cpu_seconds=attempt.cpu_seconds,
    )
    on_ended(partition, visit, ended, attempt)


def review(partition: Partition, visit: Visit) -> None:
    """After its jobs have changed: those that were cancelled leave once no worker has them, and all is stored."""
    step, id = visit.step, visit.application.id
    if len(step.jobs) - step.jobs.counts.among(UNFINISHED) > len(visit.departures):
        for job in step.jobs.positions(step.jobs.everything, (Phase.CANCELLED,)):
            if job not in visit.departures and not step.open_attempts(job):
                _depart(visit, Departure(job, partition.now.wall))
    if unstored := visit.unstored:
        visit.unstored = []
        partition.pending.records.append(Record(f"{RECORD_KIND}/{id}/{unstored[0].job}", encoded(unstored), id))


def restore(partition: Partition, visit: Visit, stored: list[list[Departure]]) -> None:
    partition.guestbooks.enter(visit, partition.now.monotonic)
    visit.departures = {each.job: each for batch in stored for each in batch}
    visit.note_changes({*visit.departures, *(job for job, _ in visit.application.open_attempts)})


def _depart(visit: Visit, departure: Departure) -> None:
    visit.departures[departure.job] = departure
    visit.unstored.append(departure)
    visit.note_changes([departure.job])
