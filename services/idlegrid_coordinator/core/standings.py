"""What is known of an attempt between its start and its end: whether it is suspended, and what it has used so far.

Only attempts that have been suspended or saved have a standing. It outlasts a write-off, in case they come back.
"""

from datetime import datetime

from idlegrid_coordinator.core.application import LastStanding
from idlegrid_coordinator.core.changes import Turn
from idlegrid_coordinator.core.job_table import Phase
from idlegrid_coordinator.core.partition import Partition
from idlegrid_coordinator.core.step_run import StepRun
from idlegrid_model.limits import MAX_SUSPENSION_EVENTS
from idlegrid_model.protocol import Standing


def of(step: StepRun, job: int, attempt: int) -> LastStanding | None:
    standing = step.application.standings.get(job)
    return standing if standing is not None and standing.attempt == attempt else None


def phase_of(step: StepRun, job: int, attempt: int) -> Phase:
    """For an attempt that has started."""
    standing = of(step, job, attempt)
    return Phase.SUSPENDED if standing is not None and standing.suspended else Phase.RUNNING


def on_told(partition: Partition, step: StepRun, job: int, attempt: int, told: Standing, at: datetime) -> None:
    known = step.application.standings.get(job)
    if known is not None and (attempt, told.version) <= (known.attempt, known.version):
        return
    before = of(step, job, attempt) or LastStanding(attempt)
    turns = before.turns if told.suspended == before.suspended else (*before.turns, Turn(at, told.suspended))
    step.application.standings[job] = LastStanding(
        attempt, told.version, told.seconds, told.cpu_seconds, turns[-MAX_SUSPENSION_EVENTS:]
    )
    if step.is_current(job, attempt):
        step.jobs.set_phase(step.position(job), phase_of(step, job, attempt))
    _store(partition, step, job)


def drop(partition: Partition, step: StepRun, job: int) -> None:
    if step.application.standings.pop(job, None) is not None:
        _store(partition, step, job)


def _store(partition: Partition, step: StepRun, job: int) -> None:
    partition.pending.standings[step.application, job] = None
    partition.touch(step)
