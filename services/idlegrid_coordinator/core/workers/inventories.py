"""Settling the difference between the attempts that a worker holds and those that it was given."""

from idlegrid_coordinator.core.accounts import accounting
from idlegrid_coordinator.core.jobs import assignments, checkpoints, dispatch, losses, standings
from idlegrid_coordinator.core.mpi import gangs
from idlegrid_coordinator.core.mpi.spans import Span
from idlegrid_coordinator.core.quorum import rejoining
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import PHASES, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers import authorship, bridges
from idlegrid_model.messages import Whereabouts
from idlegrid_model.protocol import Holding, Inventory, Stop
from idlegrid_model.timing import TICK


def on_inventory(partition: Partition, at: Whereabouts, inventory: Inventory) -> None:
    session = partition.sessions.get(at.session)
    if session and (at.connection < session.at.connection or inventory.version < session.inventory_version):
        return
    if session and session.at.worker != at.worker:
        return
    holdings = [holding for holding in inventory.holdings if holding.assignment.partition == partition.number]
    for holding in holdings:
        _claim(partition, at, holding)
    if (session := partition.sessions.get(at.session)) is None:
        return
    session.at, session.heard, session.suspicion = at, partition.now.monotonic, None
    session.inventory_version = inventory.version
    held = {(holding.assignment.sequence, job) for holding in holdings for job, _ in holding.attempts}
    for assignment in list(session.assignments.values()):
        if assignment.platform is None or assignment.sequence <= inventory.seen.get(partition.number, 0):
            _release_missing(partition, assignment, held)
        elif _is_overdue(partition, assignment, at):
            dispatch.send_again(partition, assignment)
    dispatch.stop_unwanted(partition, session.assignments.values())


def _claim(partition: Partition, at: Whereabouts, holding: Holding) -> None:
    """Each attempt that a worker holds is confirmed as its own, adopted, or stopped."""
    application = partition.application_of(holding)
    unwanted = [
        job
        for job, attempt in holding.attempts
        if application is None or not _keep(partition, application, at, holding.assignment.sequence, job, attempt)
    ]
    if unwanted:
        partition.order(at, Stop(assignment=holding.assignment, jobs=unwanted))


def _keep(
    partition: Partition, application: Application, at: Whereabouts, sequence: int, job: int, attempt: int
) -> bool:
    if authorship.is_own(application, at.worker, sequence, job, attempt):
        former = application.open_attempts.get((job, attempt))
    elif (former := gangs.member_with(application, at.worker, sequence, job, attempt)) is None:
        return False
    if former is not None and former.to.session == at.session:
        return True
    if former is not None and former.span is not None:
        assignments.move_part(partition, former, at)
        return True
    if (step := application.step_of(job)) is None:
        return False
    bill = accounting.bill_for(application, job, attempt)
    assert bill is not None
    if former is not None:
        # The worker was restarted, and has this result on its disk.
        started = former.started.get(job)
        assignments.close_attempt(partition, former, job)
    elif len(bill.terms.seats) > 1:
        # Its other workers were told to stop.
        return False
    elif step.polls is not None:
        return rejoining.adopt(partition, step, step.polls, at, job, attempt)
    elif _still_waits(step, job, attempt):
        started = partition.now.wall if _undo_loss(partition, step, at, job, attempt) else None
    else:
        return False
    assignment = assignments.open_assignment(partition, sequence, step, at, platform=None)
    assignment.tariff = bill.terms.tariff
    if bill.terms.seats:
        Span(b"", bill.terms.seats).join(0, assignment)
    assignments.open_attempt(partition, assignment, job, attempt, bill.counted)
    if started:
        assignment.started[job] = started
    partition.touch(step)
    return True


def _still_waits(step: StepRun, job: int, attempt: int) -> bool:
    """The job has been queued ever since this attempt was written off."""
    jobs, position = step.jobs, step.position(job)
    is_latest = jobs.tally(position, Tally.ATTEMPTS) == attempt
    return is_latest and jobs.phase(position) is Phase.QUEUED and jobs.tally(position, Tally.WRITTEN_OFF) > 0


def _undo_loss(partition: Partition, step: StepRun, at: Whereabouts, job: int, attempt: int) -> bool:
    """Returns whether the attempt has started."""
    jobs, position = step.jobs, step.position(job)
    phase = PHASES[jobs.tally(position, Tally.WRITTEN_OFF)]
    has_started = phase is not Phase.ASSIGNED or standings.of(step, job, attempt) is not None
    if phase is Phase.RUNNING and not (at.bridge or checkpoints.has_progressed(step, job, attempt)):
        jobs.deduct(position, Tally.LOSSES)
    authorship.forget(partition, step.application, job, attempt)
    jobs.set_tally(position, Tally.RIVALS, 0)
    jobs.set_tally(position, Tally.WRITTEN_OFF, 0)
    jobs.set_phase(position, standings.phase_of(step, job, attempt) if has_started else phase)
    return has_started


def _release_missing(partition: Partition, assignment: OpenAssignment, held: set[tuple[int, int]]) -> None:
    """A worker holds an attempt until its end is acknowledged, so what it lacks never reached it, or is gone."""
    for job in [job for job in assignment.attempts if (assignment.sequence, job) not in held]:
        if job in assignment.started or assignment.platform is None or gangs.has_begun(assignment):
            losses.write_off(partition, assignment, job, bridges.why_missing(assignment.to))
        else:
            losses.take_back(partition, assignment, job)


def _is_overdue(partition: Partition, assignment: OpenAssignment, at: Whereabouts) -> bool:
    """An inventory may simply be older than the assignment, which is then still on its way."""
    return assignment.to != at or assignment.sent_at is None or partition.now.monotonic - assignment.sent_at > TICK
