"""Telling a bad machine from bad jobs.

A worker that keeps failing a step's jobs at once, while they do well elsewhere, is a *suspect*: it gets no more of
them, and one that it failed is tried on another worker. If it fails there too the jobs are at fault, and every failure
stands. If it goes well they are all refunded. That may have been a passing outage, so the worker is on *probation*, and
is quarantined only if the same happens with the next job that it fails. A bridge is then kept from that step's
jobs alone: it stands for many machines, of which one may be bad, or all may lack only what those jobs need.

The machines below a master are judged here too, each by itself: a master's own grid can try no job twice.
"""

from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workers.conduct import FAILURES_BEFORE_SUSPICION, Inquiry, Suspect
from idlegrid_coordinator.core.workflows import admission
from idlegrid_model import routes
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Quarantine, Whereabouts
from idlegrid_model.protocol import Ended
from idlegrid_model.states import EventKind, Outcome, Reason
from idlegrid_model.timing import QUARANTINE
from idlegrid_model.views import Attempt
from idlegrid_model.volunteers import is_volunteer

_AT_ONCE_SECONDS = 10.0
_OUTLASTING_TIMES = 10
_MOST_PROBES = 3
_LONGEST_STREAK = 100_000


def machine_of(ended: Ended, at: Whereabouts) -> str:
    """Only a master is believed, since its recruits are this grid's workers."""
    return ended.machine if ended.machine and at.bridge == "master" else at.worker


def on_ended(partition: Partition, step: StepRun, attempt: Attempt, ended: Ended, at: Whereabouts) -> None:
    if len(step.jobs) <= FAILURES_BEFORE_SUSPICION:
        return
    inquiry = step.inquiry = step.inquiry or Inquiry()
    if inquiry.closed:
        return
    worker = machine_of(ended, at)
    if ended.outcome is Outcome.SUCCEEDED:
        _on_pass(partition, step, inquiry, worker, ended.job)
    elif ended.outcome is Outcome.FAILED and len(attempt.hosts) > 1:
        # Any of its workers may be at fault, and the one that reports it no more than the others.
        inquiry.ordinary_failures += 1
    elif ended.outcome is Outcome.FAILED:
        inquiry.conduct[worker].is_bridge = at.bridge is not None and worker == at.worker
        _on_failure(partition, step, inquiry, worker, ended)


def review(partition: Partition, step: StepRun) -> None:
    """After a report, and before the step can be taken to have ended."""
    if (inquiry := step.inquiry) is None or not inquiry.failing or not inquiry.passes or step.verdict:
        return
    for worker in inquiry.newly_suspect():
        inquiry.suspects[worker] = Suspect(lapses=partition.now.monotonic + QUARANTINE)
        _shun(partition, step)
    for worker, suspect in list(inquiry.suspects.items()):
        if not suspect.quarantined and not inquiry.closed:
            _probe(partition, step, inquiry, worker, suspect)


def on_tick(partition: Partition) -> None:
    """Suspicions lapse, and long jobs bear witness without having to end first."""
    for step in list(partition.inquiries):
        inquiry = step.inquiry
        if inquiry is None or not (inquiry.failing or inquiry.suspects):
            del partition.inquiries[step]
            continue
        for worker in [worker for worker, each in inquiry.suspects.items() if each.lapses <= partition.now.monotonic]:
            _dismiss(partition, step, inquiry, worker)
        long = max(_AT_ONCE_SECONDS, _OUTLASTING_TIMES * inquiry.slowest_failure)
        for (job, _), assignment in list(step.application.open_attempts.items()):
            worker = assignment.to.worker
            outlasts = assignment.step is step and _seconds_run(partition, assignment, job) > long
            # A worker that went bad may still be running what it started before.
            if outlasts and worker not in inquiry.failing:
                _on_pass(partition, step, inquiry, worker, job)
        review(partition, step)


def _seconds_run(partition: Partition, assignment: OpenAssignment, job: int) -> float:
    """At the least. Time spent suspended proves nothing of a worker."""
    standing = standings.of(assignment.step, job, assignment.attempts[job])
    if standing is not None and standing.turns:
        return standing.seconds
    return (partition.now.wall - assignment.started.get(job, partition.now.wall)).total_seconds()


def _on_pass(partition: Partition, step: StepRun, inquiry: Inquiry, worker: str, job: int) -> None:
    conduct = inquiry.conduct[worker]
    conduct.passes += 1
    inquiry.passes += 1
    if not inquiry.failing:
        return
    if inquiry.failing.pop(worker, None):
        inquiry.ordinary_failures += len(conduct.streak)
        conduct.streak.clear()
        conduct.on_probation = False
        if worker in inquiry.suspects:
            _dismiss(partition, step, inquiry, worker)
    for name, suspect in list(inquiry.suspects.items()):
        # A stranger's word alone counts for nothing against an enrolled machine.
        if job in inquiry.conduct[name].streak and (is_volunteer(name) or not is_volunteer(worker)):
            _convict(partition, step, inquiry, name, suspect)


def _on_failure(partition: Partition, step: StepRun, inquiry: Inquiry, worker: str, ended: Ended) -> None:
    conduct = inquiry.conduct[worker]
    confirms = conduct.is_witness and any(ended.job in inquiry.conduct[name].streak for name in inquiry.suspects)
    if confirms or len(conduct.streak) >= _LONGEST_STREAK:
        _close(partition, step)
    elif ended.seconds > _AT_ONCE_SECONDS or ended.reason is Reason.TIMEOUT:
        inquiry.ordinary_failures += 1
    elif (suspect := inquiry.suspects.get(worker)) and suspect.quarantined:
        _refund(partition, step, worker, {ended.job: 1})
    elif ended.resumed_from is None:
        # Otherwise its checkpoint may be at fault, or it was about to fail anyway.
        conduct.streak[ended.job] += 1
        inquiry.failing[worker] = conduct
        inquiry.slowest_failure = max(inquiry.slowest_failure, ended.seconds)
        partition.inquiries[step] = None


def _probe(partition: Partition, step: StepRun, inquiry: Inquiry, worker: str, suspect: Suspect) -> None:
    """A probe that fails on a worker which has not proved itself shows nothing, so another follows."""
    if suspect.probes and step.jobs.phase(step.position(suspect.probes[-1])) in UNFINISHED:
        return
    streak = inquiry.conduct[worker].streak
    untried = (job for job in streak if job not in suspect.probes and _may_run_again(step, job))
    if len(suspect.probes) == _MOST_PROBES or (job := next(untried, None)) is None:
        _close(partition, step)
        return
    suspect.probes.append(job)
    _refund(partition, step, worker, {job: streak[job]})
    streak[job] = 0


def _convict(partition: Partition, step: StepRun, inquiry: Inquiry, worker: str, suspect: Suspect) -> None:
    conduct = inquiry.failing.pop(worker)
    _refund(partition, step, worker, conduct.streak)
    conduct.streak.clear()
    if conduct.on_probation:
        cause = f"it keeps failing jobs of application {step.application.id} that run well elsewhere"
        if not conduct.is_bridge:
            partition.send(routes.partition(GRID_PARTITION), Quarantine(worker, cause))
        suspect.quarantined, suspect.lapses = True, partition.now.monotonic + QUARANTINE
    else:
        del inquiry.suspects[worker]
        _shun(partition, step)
    conduct.passes, conduct.on_probation = 0, True


def _refund(partition: Partition, step: StepRun, worker: str, failures: dict[int, int]) -> None:
    """A job that had failed for good starts a new generation, as it would after a retry."""
    jobs = step.jobs
    refunded = [job for job, count in failures.items() if count and _may_run_again(step, job)]
    for job in refunded:
        position = step.position(job)
        used = jobs.tally(position, Tally.FAILURES)
        if jobs.phase(position) is Phase.FAILED:
            used += 1
            jobs.set_tally(position, Tally.RETIRED, jobs.tally(position, Tally.ATTEMPTS))
            jobs.set_phase(position, Phase.HELD if step.is_held else Phase.WAITING)
            admission.let_in(partition, step, range(position, position + 1))
        jobs.set_tally(position, Tally.FAILURES, max(0, used - failures[job]))
    if refunded:
        partition.note(step, EventKind.REFUNDED, jobs=refunded, message=f"its failure on {worker} does not count")
        partition.touch(step)


def _may_run_again(step: StepRun, job: int) -> bool:
    phase = step.jobs.phase(step.position(job))
    return phase in (Phase.FAILED, *UNFINISHED) and not step.verdict and not step.application.is_deleted(job)


def _dismiss(partition: Partition, step: StepRun, inquiry: Inquiry, worker: str) -> None:
    del inquiry.suspects[worker]
    inquiry.conduct[worker].dismissed_at = inquiry.passes
    _shun(partition, step)


def _close(partition: Partition, step: StepRun) -> None:
    assert step.inquiry is not None
    step.inquiry.closed = True
    step.inquiry.suspects.clear()
    step.inquiry.failing.clear()
    step.inquiry.conduct.clear()
    _shun(partition, step)


def _shun(partition: Partition, step: StepRun) -> None:
    step.reshape()
    partition.backlogs.update(step)
