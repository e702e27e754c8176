"""A step's policy at work: it holds, releases, repeats and removes jobs, when they exit and as time passes."""

from datetime import timedelta

from msgspec.structs import replace

from idlegrid_classad import ClassAd, Value, parse
from idlegrid_coordinator.core.htcondor.careers import Career, Enlistment, Hold, Status, career_ad, started
from idlegrid_coordinator.core.jobs import dispatch, retrying
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.ads import job_ad
from idlegrid_model.holds import FOR_FAILURE
from idlegrid_model.job_policies import JobPolicy
from idlegrid_model.limits import KIB, MIB
from idlegrid_model.protocol import Ended
from idlegrid_model.states import EventKind, Outcome, Reason
from idlegrid_model.words import shortened

_ENDS_OF_A_RUN = (None, Reason.EXIT_CODE, Reason.SIGNAL)
_LONGEST_REASON = 1000

# A held job is waited for if its policy would release it within one of these.
_WAITS = (timedelta(minutes=1), timedelta(hours=1), timedelta(days=1), timedelta(days=365))


def turns_down(partition: Partition, step: StepRun, ended: Ended) -> bool:
    """A success of an attempt that is closed: it has been judged before, or it would not end the job."""
    if (policy := step.spec.policy) is None or not (policy.on_exit_remove or policy.on_exit_hold):
        return False
    if ended.attempt <= _career(step, ended.job).judged:
        return True
    ad = _at_exit(partition, step, ended)[1]
    return _holds(policy.on_exit_hold, ad) or _stays(policy, ad)


def on_exit(partition: Partition, step: StepRun, ended: Ended) -> Phase | None:
    """What the job goes on as. None leaves it to its outcome and its step's retries."""
    if (policy := step.spec.policy) is None:
        return None
    if ended.outcome not in (Outcome.SUCCEEDED, Outcome.FAILED):
        on_setback(partition, step, ended.job, ended.seconds, ended.cpu_seconds)
        return None
    job, (career, ad) = ended.job, _at_exit(partition, step, ended)
    if ended.reason in FOR_FAILURE and policy.periodic_release is not None:
        hold = Hold(ended.reason, ended.message or "", *FOR_FAILURE[ended.reason])
        # One that nothing would release is better failed: `retry` can then give it other limits.
        if _would_be_released(partition, step, job, _held(partition, career, hold)):
            return _hold(partition, step, job, career, hold)
    elif ended.reason in _ENDS_OF_A_RUN:
        if _holds(policy.on_exit_hold, ad):
            reason, subcode = policy.on_exit_hold_reason, policy.on_exit_hold_subcode
            return _hold(partition, step, job, career, _by("on_exit_hold", policy.on_exit_hold, reason, subcode, ad))
        if _stays(policy, ad):
            return _queue(partition, step, job, career)
    is_repeated = step.jobs.tally(step.position(job), Tally.FAILURES) < step.spec.retries
    partition.keep_career(step, job, career if is_repeated and ended.outcome is Outcome.FAILED else None)
    return None


def on_setback(partition: Partition, step: StepRun, job: int, seconds: float, cpu_seconds: float) -> None:
    """It was evicted or lost, and is queued again."""
    if step.spec.policy is not None:
        career = started(_career(step, job), partition.now.wall - timedelta(seconds=seconds))
        partition.keep_career(step, job, _having_run(partition, career, seconds, cpu_seconds))


def on_hold(partition: Partition, step: StepRun, span: range) -> int:
    """By its user, so that the policy releases none of them. Returns how many it had held."""
    held = [(job, career) for job, career in step.careers_in(span) if career.is_to_be_released]
    for job, career in held:
        partition.keep_career(step, job, replace(career, hold=None, last_hold=career.hold, is_to_be_released=False))
    return len(held)


def on_release(partition: Partition, step: StepRun, span: range) -> None:
    """By its user."""
    for job, career in step.careers_in(span):
        if step.jobs.phase(step.position(job)) is Phase.HELD:
            _queue(partition, step, job, career)
    if step.enlistment is not None and step.jobs.counts[Phase.HELD]:
        partition.keep_enlistment(step, replace(step.enlistment, released=partition.now.wall))


def examine(partition: Partition, step: StepRun, position: int) -> None:
    job, phase, policy = step.numbers[position], step.jobs.phase(position), step.spec.policy or JobPolicy()
    career = _career(step, job)
    running = step.live_assignments(job)
    if starts := [each.started[job] for each in running if job in each.started]:
        status, career = Status.RUNNING, started(career, starts[0])
    elif phase in (Phase.QUEUED, Phase.ASSIGNED):
        status = Status.IDLE
    elif phase is Phase.HELD and career.hold is not None:
        status = Status.HELD
    else:
        return
    ad = _ad(partition, step, job, career, status)
    if status is not Status.HELD and _holds(policy.periodic_hold, ad):
        hold = _by("periodic_hold", policy.periodic_hold, policy.periodic_hold_reason, policy.periodic_hold_subcode, ad)
        if status is Status.RUNNING:
            career = _having_run(partition, career, (partition.now.wall - career.since).total_seconds())
        step.jobs.set_phase(position, _hold(partition, step, job, career, hold))
    elif _holds(policy.periodic_remove, ad):
        partition.keep_career(step, job, replace(career, hold=None, is_to_be_released=False, is_removed=True))
        step.jobs.set_phase(position, Phase.CANCELLED)
        partition.note(step, EventKind.CANCELLED, jobs=[job], message=why_removed(step))
    elif status is Status.HELD and _holds(policy.periodic_release, ad):
        step.jobs.set_phase(position, _queue(partition, step, job, career))
        partition.note(step, EventKind.RELEASED, jobs=[job], message="periodic_release is true")
    elif career.is_to_be_released and not _would_be_released(partition, step, job, career):
        partition.keep_career(step, job, replace(career, is_to_be_released=False))
    dispatch.stop_unwanted(partition, running)


def why_removed(step: StepRun) -> str:
    return f"periodic_remove is true: {shortened((step.spec.policy or JobPolicy()).periodic_remove)}"


def _at_exit(partition: Partition, step: StepRun, ended: Ended) -> tuple[Career, ClassAd]:
    """Its career from now on, and its ad at the last moment of the run."""
    career = started(_career(step, ended.job), partition.now.wall - timedelta(seconds=ended.seconds))
    career = replace(
        career,
        judged=ended.attempt,
        completions=career.completions + (ended.reason in _ENDS_OF_A_RUN),
        exit_code=ended.exit_code,
        signal=ended.signal,
        cpu_seconds=career.cpu_seconds + ended.cpu_seconds,
        peak_memory=max(career.peak_memory, ended.peak_memory),
        peak_disk=max(career.peak_disk, ended.peak_disk),
    )
    return _having_run(partition, career, ended.seconds), _ad(partition, step, ended.job, career, Status.RUNNING)


def _having_run(partition: Partition, career: Career, seconds: float, cpu_seconds: float = 0.0) -> Career:
    used = {"seconds": career.seconds + seconds, "cpu_seconds": career.cpu_seconds + cpu_seconds}
    return replace(career, since=partition.now.wall, **used)


def _stays(policy: JobPolicy, ad: ClassAd) -> bool:
    return policy.on_exit_remove is not None and _value(policy.on_exit_remove, ad) in (False, 0)


def _held(partition: Partition, career: Career, hold: Hold) -> Career:
    return replace(career, since=partition.now.wall, holds=career.holds + 1, hold=hold)


def _hold(partition: Partition, step: StepRun, job: int, career: Career, hold: Hold) -> Phase:
    career = _held(partition, career, hold)
    career.is_to_be_released = _would_be_released(partition, step, job, career)
    partition.keep_career(step, job, career)
    partition.note(step, EventKind.HELD, jobs=[job], message=hold.message)
    return Phase.HELD


def _would_be_released(partition: Partition, step: StepRun, job: int, career: Career) -> bool:
    release = step.spec.policy.periodic_release if step.spec.policy else None
    waits = (timedelta(0), *_WAITS) if release else ()
    return any(_holds(release, _ad(partition, step, job, career, Status.HELD, wait)) for wait in waits)


def _queue(partition: Partition, step: StepRun, job: int, career: Career) -> Phase:
    last_hold = career.hold or career.last_hold
    career = replace(career, since=partition.now.wall, hold=None, last_hold=last_hold, is_to_be_released=False)
    policy, ad = step.spec.policy or JobPolicy(), _ad(partition, step, job, career, Status.IDLE)
    career.memory = _amount(policy.request_memory, ad, MIB) or career.memory
    career.disk = _amount(policy.request_disk, ad, KIB) or career.disk
    partition.keep_career(step, job, career)
    _raise_requests(partition, step, career)
    return Phase.QUEUED


def _raise_requests(partition: Partition, step: StepRun, career: Career) -> None:
    """A step's jobs have one size, so what one of them turns out to need, all that are left get."""
    spec = step.definitions[step.key]
    memory, disk = max(spec.memory_bytes, career.memory), max(spec.disk_bytes, career.disk)
    if (memory, disk) != (spec.memory_bytes, spec.disk_bytes):
        step.definitions[step.key] = replace(spec, memory=memory or None, disk=disk or None)
        retrying.respecify(partition, step.application, [step])


def _amount(text: str | None, ad: ClassAd, unit: int) -> int:
    value = _value(text, ad)
    return int(value * unit) if isinstance(value, int | float) and 0 < value * unit < 2**62 else 0


def _by(key: str, text: str | None, reason: str | None, subcode: str | None, ad: ClassAd) -> Hold:
    told, number = _value(reason, ad), _value(subcode, ad)
    message = told if isinstance(told, str) and told else f"{key} is true: {shortened(text or '')}"
    return Hold(Reason.POLICY, message[:_LONGEST_REASON], subcode=int(number) if isinstance(number, int) else 0)


def _ad(
    partition: Partition, step: StepRun, job: int, career: Career, status: Status, later: timedelta = timedelta(0)
) -> ClassAd:
    jobs, position = step.jobs, step.position(job)
    starts = jobs.tally(position, Tally.ATTEMPTS) - jobs.tally(position, Tally.RETIRED)
    starts -= status is Status.IDLE and jobs.phase(position) is Phase.ASSIGNED and career.since < partition.now.wall
    return job_ad(step.shape) | career_ad(career, status, starts, _enlistment(step).queued, partition.now.wall + later)


def _value(text: str | None, ad: ClassAd) -> Value | None:
    return None if text is None else parse(text).evaluate(ad)


def _holds(text: str | None, ad: ClassAd) -> bool:
    return text is not None and parse(text).holds(ad)


def _career(step: StepRun, job: int) -> Career:
    enlistment = _enlistment(step)
    return step.careers.get(job) or Career(enlistment.released, memory=enlistment.memory, disk=enlistment.disk)


def _enlistment(step: StepRun) -> Enlistment:
    submitted = step.application.submission.submitted
    return step.enlistment or Enlistment(submitted, submitted, step.spec.memory_bytes, step.spec.disk_bytes)
