"""What the members of an MPI attempt can do to it. Only the leader's end, return or loss closes the attempt.

A member that drops out leaves a breach, and the others are told to stop. So however many parts go, and in whatever
order, the job is queued again once.
"""

from msgspec.structs import replace

from idlegrid_coordinator.core.jobs import assignments, dispatch
from idlegrid_coordinator.core.mpi.spans import Breach, Span, hosts_of
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.protocol import Ended, Progress
from idlegrid_model.states import Outcome, Reason

_FALSE_STARTS_PER_TICK = 3
_AT_ONCE_SECONDS = 1.0


def member_with(application: Application, worker: str, sequence: int, job: int, attempt: int) -> OpenAssignment | None:
    """The worker's open part in that attempt, unless it leads."""
    leader = application.open_attempts.get((job, attempt))
    if leader is None or leader.span is None or leader.sequence != sequence:
        return None
    return next((part for part in leader.span.parts.values() if part.member and part.to.worker == worker), None)


def on_progress(partition: Partition, application: Application, worker: str, progress: Progress) -> None:
    """Hears what it says as a member, if it is one."""
    sequence = progress.assignment.sequence
    for started in progress.started[:1]:
        if part := member_with(application, worker, sequence, started.job, started.attempt):
            _on_started(partition, part)
    for ended in progress.ended[:1]:
        if part := member_with(application, worker, sequence, ended.job, ended.attempt):
            _leave(partition, part, _breach_by(part, ended))


def on_returned(partition: Partition, part: OpenAssignment) -> None:
    """Of any part. The leader's is the caller's to close."""
    assert part.span is not None
    is_wanted = all(part.step.is_current(*each) for each in part.attempts.items())
    if is_wanted and part.span.breach is None and len(part.seats) > 1:
        _count_false_start(partition, part.step)
    if part.member:
        _leave(partition, part, Breach(Outcome.EVICTED, Reason.RANK_LOST, f"{_host(part)} did not take its part"))


def on_lost(partition: Partition, part: OpenAssignment, message: str) -> None:
    """As for any job, only ranks that were known to be running take any blame."""
    outcome = Outcome.LOST if has_begun(part) else Outcome.EVICTED
    _leave(partition, part, Breach(outcome, Reason.RANK_LOST, f"{_host(part)} was lost: {message}"))


def has_begun(part: OpenAssignment) -> bool:
    return part.span is not None and part.member in part.span.begun


def judged(partition: Partition, leader: OpenAssignment, span: Span, ended: Ended) -> Ended:
    """The leader's end, with its true cause where only a member has told that."""
    if not leader.step.is_current(ended.job, ended.attempt):
        return ended
    lost_a_rank = ended.outcome is Outcome.LOST and ended.reason is Reason.RANK_LOST
    if lost_a_rank and ended.seconds < _AT_ONCE_SECONDS:
        _count_false_start(partition, leader.step)
    if (breach := span.breach) is None or not (lost_a_rank or ended.outcome is Outcome.CANCELLED):
        return ended
    return replace(
        ended, outcome=breach.outcome, reason=breach.reason, message=breach.message, exit_code=None, signal=None
    )


def _count_false_start(partition: Partition, step: StepRun) -> None:
    """After a few, the step's jobs rest until the next tick. Each takes several workers from other jobs."""
    partition.false_starts[step] += 1
    if partition.false_starts[step] >= _FALSE_STARTS_PER_TICK:
        step.is_resting = True
        partition.backlogs.update(step)


def on_tick(partition: Partition) -> None:
    for step in partition.false_starts:
        step.is_resting = False
        partition.backlogs.update(step)
    partition.false_starts.clear()


def _on_started(partition: Partition, part: OpenAssignment) -> None:
    assert part.span is not None
    if part.member not in part.span.begun:
        part.span.begun.add(part.member)
        part.may_have_arrived = True
        partition.pending.assignments[part] = None


def _breach_by(part: OpenAssignment, ended: Ended) -> Breach | None:
    """None if it only follows from what happened elsewhere."""
    if ended.outcome in (None, Outcome.SUCCEEDED, Outcome.CANCELLED) or ended.reason is Reason.RANK_LOST:
        return None
    assert ended.outcome is not None
    # The leader may be gathering a failed job's outputs, or saving an evicted one.
    saves = ended.outcome is Outcome.EVICTED and part.step.template.saving is not None
    stops = ended.outcome is not Outcome.FAILED and not saves
    return Breach(ended.outcome, ended.reason, f"on {_host(part)}: {ended.message or ended.outcome}", stops)


def _leave(partition: Partition, part: OpenAssignment, breach: Breach | None) -> None:
    assert part.span is not None
    span, leader = part.span, part.span.parts[0]
    assignments.close_part(partition, part)
    if breach is not None and (span.breach is None or (breach.stops and not span.breach.stops)):
        span.breach = breach if span.breach is None else replace(span.breach, stops=True)
        partition.pending.assignments[leader] = None
        dispatch.stop_unwanted(partition, [leader])


def _host(part: OpenAssignment) -> str:
    return f"worker {hosts_of(part.seats)[part.member]}"
