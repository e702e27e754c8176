"""The bookkeeping of assignments, from when they are made until their workers have accounted for them."""

from datetime import datetime

from idlegrid_coordinator.core.accounts.account import Counted
from idlegrid_coordinator.core.jobs import dispatch
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment, Session
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.messages import Whereabouts


def open_assignment(
    partition: Partition, sequence: int, step: StepRun, to: Whereabouts, platform: str | None
) -> OpenAssignment:
    session = partition.sessions.get(to.session)
    if session is None:
        session = partition.sessions[to.session] = Session(to, heard=partition.now.monotonic)
    elif to.connection > session.at.connection:
        session.at = to
    if sequence not in session.assignments:
        session.assignments[sequence] = OpenAssignment(sequence, step, session.at, platform)
    return session.assignments[sequence]


def open_attempt(
    partition: Partition, assignment: OpenAssignment, job: int, attempt: int, counted: Counted = 0.0
) -> None:
    assignment.attempts[job] = attempt
    if counted:
        assignment.counted[job] = counted
    assignment.step.application.open_attempts[job, attempt] = assignment
    partition.usage.count(assignment.step.application.owner, +1)
    _note_change(partition, assignment, job)


def restore_attempts(
    partition: Partition, assignment: OpenAssignment, attempts: dict[int, int], started: dict[int, datetime]
) -> None:
    step = assignment.step
    assignment.attempts, assignment.started = attempts, started
    step.application.open_attempts.update(dict.fromkeys(attempts.items(), assignment))
    partition.usage.count(step.application.owner, len(attempts))
    if step.polls is not None:
        for job in attempts:
            step.polls.touch(step.position(job))


def close_attempt(partition: Partition, assignment: OpenAssignment, job: int) -> None:
    del assignment.step.application.open_attempts[job, assignment.attempts.pop(job)]
    assignment.started.pop(job, None)
    assignment.counted.pop(job, None)
    partition.usage.count(assignment.step.application.owner, -1)
    _note_change(partition, assignment, job)
    if not assignment.attempts:
        _leave_session(partition, assignment)
    if assignment.span is not None:
        for part in [part for part in assignment.span.parts.values() if part.member]:
            dispatch.stop(partition, part, [job])
            close_part(partition, part)


def close_part(partition: Partition, part: OpenAssignment) -> None:
    """Of an MPI attempt, which is left open."""
    assert part.span is not None
    del part.span.parts[part.member]
    part.attempts = {}
    partition.pending.assignments[part] = None
    _leave_session(partition, part)


def move_part(partition: Partition, part: OpenAssignment, to: Whereabouts) -> None:
    """To another session of its worker."""
    assert part.span is not None
    moved = open_assignment(partition, part.sequence, part.step, to, platform=None)
    moved.attempts, moved.started, moved.counted = part.attempts, part.started, part.counted
    moved.tariff = part.tariff
    close_part(partition, part)
    part.span.join(part.member, moved)
    if not moved.member:
        moved.step.application.open_attempts.update(dict.fromkeys(moved.attempts.items(), moved))
    partition.pending.assignments[moved] = None


def _leave_session(partition: Partition, assignment: OpenAssignment) -> None:
    session = partition.sessions[assignment.to.session]
    del session.assignments[assignment.sequence]
    if not session.assignments:
        del partition.sessions[assignment.to.session]


def _note_change(partition: Partition, assignment: OpenAssignment, job: int) -> None:
    partition.pending.assignments[assignment] = None
    if (polls := assignment.step.polls) is not None:
        polls.touch(assignment.step.position(job))
