"""What is known of an attempt between its start and its end: whether it is suspended, and what it has used so far.

Only attempts that were suspended, saved or gauged have a standing. It outlasts a write-off, in case they come back.
"""

from datetime import datetime

from idlegrid_coordinator.core.state.history import Turn
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.open_attempts import LastStanding
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import authorship
from idlegrid_model.limits import MAX_SUSPENSION_EVENTS
from idlegrid_model.protocol import Standing
from idlegrid_model.words import listing

_LIVELIEST_FIRST = (Phase.RUNNING, Phase.SUSPENDED, Phase.ASSIGNED)


def of(step: StepRun, job: int, attempt: int) -> LastStanding | None:
    return next((each for each in step.application.standings.get(job, ()) if each.attempt == attempt), None)


def phase_of(step: StepRun, job: int, attempt: int) -> Phase:
    """For an attempt that has started."""
    standing = of(step, job, attempt)
    return Phase.SUSPENDED if standing is not None and standing.suspended else Phase.RUNNING


def why_awaiting_mount(step: StepRun, job: int) -> str | None:
    """For a suspended job. None if it is its worker's owner that it waits for."""
    if not (step.spec.mount and any(_awaits_mount(of(step, job, attempt)) for attempt in step.live_attempts(job))):
        return None
    folders = listing([repr(mount.path) for mount in step.spec.mount], "or")
    return (
        f"it waits for its mounted folder {folders}, which no client is serving;"
        f" run `idlegrid attach {step.application.id}` on the machine that submitted it"
    )


def show(step: StepRun, job: int) -> None:
    """A job that is on workers has the phase of its liveliest attempt."""
    phases = {
        phase_of(step, job, attempt) if job in step.application.open_attempts[job, attempt].started else Phase.ASSIGNED
        for attempt in step.live_attempts(job)
    }
    if phases:
        step.jobs.set_phase(step.position(job), min(phases, key=_LIVELIEST_FIRST.index))


def on_told(partition: Partition, step: StepRun, job: int, attempt: int, told: Standing, at: datetime) -> None:
    known, live = step.application.standings.get(job, []), {*step.live_attempts(job), *authorship.missed(step, job)}
    rivals = [each for each in known if each.attempt != attempt and each.attempt in live]
    if any(
        each.version >= told.version if each.attempt == attempt else each.attempt > attempt and attempt not in live
        for each in known
    ):
        return
    before = of(step, job, attempt) or LastStanding(attempt)
    is_same = (told.suspended, told.awaits_mount) == (before.suspended, _awaits_mount(before))
    turns = before.turns if is_same else (*before.turns, Turn(at, told.suspended, told.awaits_mount))
    standing = LastStanding(attempt, told.version, told.seconds, told.cpu_seconds, turns[-MAX_SUSPENSION_EVENTS:], at)
    step.application.standings[job] = [*rivals, standing]
    step.application.account.exposure = None
    show(step, job)
    _store(partition, step, job)


def on_ended(partition: Partition, step: StepRun, job: int, attempt: int) -> None:
    """Forgets its standing, and those of earlier attempts that are neither on workers nor missed by a poll."""
    if known := step.application.standings.get(job):
        still_open = {*step.open_attempts(job), *authorship.missed(step, job)}
        if not (kept := [each for each in known if each.attempt > attempt or each.attempt in still_open]):
            drop(partition, step, job)
        elif kept != known:
            step.application.standings[job] = kept
            _store(partition, step, job)


def drop(partition: Partition, step: StepRun, job: int) -> None:
    if step.application.standings.pop(job, None) is not None:
        _store(partition, step, job)


def _awaits_mount(standing: LastStanding | None) -> bool:
    return standing is not None and standing.suspended and standing.turns[-1].awaits_mount


def _store(partition: Partition, step: StepRun, job: int) -> None:
    partition.pending.standings[step.application, job] = None
    partition.touch(step)
