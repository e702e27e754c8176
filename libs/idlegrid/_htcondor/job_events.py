"""A job's life as the events of HTCondor's log. Its attempts usually tell all of it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from idlegrid._htcondor import event_logs as log
from idlegrid._htcondor.event_logs import Event, Story
from idlegrid._watching.following import has_settled
from idlegrid_model.holds import BY_POLICY, BY_USER, FOR_FAILURE, HoldCause
from idlegrid_model.states import EventKind, JobState, Outcome, Reason
from idlegrid_model.views import ApplicationStatus, Attempt, EventLog, JobEvent, JobStatus

_NO_ONES_DOING = (Outcome.EVICTED, Outcome.LOST)
_ABORTED = (JobState.FAILED, JobState.CANCELLED, JobState.SKIPPED)


def needs_history(job: JobStatus) -> bool:
    """Whether something may have happened to it that its attempts do not show."""
    return (
        job.state in (JobState.HELD, JobState.SUSPENDED, JobState.CANCELLED)
        or any(attempt.suspended_seconds or attempt.outcome is Outcome.CANCELLED for attempt in job.attempts)
        or any(attempt.outcome not in _NO_ONES_DOING for attempt in job.attempts[:-1])
    )


def stories_of(
    job: JobStatus, application: ApplicationStatus, host: str, history: Sequence[JobEvent] = ()
) -> Iterator[Story]:
    """Each try of a node is another job to HTCondor, with a cluster of its own."""
    attempts = job.attempts
    while past := _past_try(attempts, job.event_log):
        last, attempts = past[-1], attempts[len(past) :]
        state = JobState.SUCCEEDED if last.outcome is Outcome.SUCCEEDED else JobState.FAILED
        ended = replace(job, attempts=past, accepted=last.number, state=state, provisional=False)
        own = list(takewhile(partial(_is_by, last.ended), history))
        history = history[len(own) :]
        assert last.event_log is not None
        yield _story(ended, last.event_log, application, host, own)
    if job.event_log is not None:
        yield _story(replace(job, attempts=attempts), job.event_log, application, host, history)


def _past_try(attempts: list[Attempt], current: EventLog | None) -> list[Attempt]:
    """The attempts of the first try, unless it is the current one. Those that were lost do not tell theirs."""
    first = next((attempt.event_log for attempt in attempts if attempt.event_log), current)
    if first == current:
        return []
    return attempts[: max(count for count, attempt in enumerate(attempts, start=1) if attempt.event_log == first)]


def _is_by(time: datetime | None, event: JobEvent) -> bool:
    return time is not None and event.time <= time


def _story(
    job: JobStatus, where: EventLog, application: ApplicationStatus, host: str, history: Sequence[JobEvent]
) -> Story:
    identity = f"idlegrid job {job.id} of {application.submitted.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    events = sorted([*_of_attempts(job, history), *_of_history(job, history)], key=lambda event: event.time)
    events += _of_state(job, application, events)
    # A node's jobs are a cluster of their own, which is submitted only when the node is ready.
    began = events[0].time if events and str(where.cluster) != application.id else application.submitted
    return Story(where, [log.submitted(began, host, identity, where.node), *events])


def _of_attempts(job: JobStatus, history: Sequence[JobEvent]) -> Iterator[Event]:
    final = _ended_the_job(job, history)
    for count, attempt in enumerate(job.attempts, start=1):
        if attempt.started is not None:
            yield log.executing(attempt.started, attempt.worker)
        if attempt.ended is None or attempt.outcome is None or (job.provisional and attempt is job.attempts[-1]):
            continue
        time = max(attempt.ended, attempt.started or attempt.ended)
        if attempt.number in final and _has_exited(attempt):
            yield log.terminated(time, job.attempts[:count])
        elif attempt.number in final:
            yield log.aborted(time, attempt.message or str(attempt.reason))
        elif attempt.started is not None and attempt.outcome is not Outcome.CANCELLED:
            yield log.evicted(time, attempt, has_exited=_has_exited(attempt))


def _ended_the_job(job: JobStatus, history: Sequence[JobEvent]) -> set[int | None]:
    """The attempts after which it did not run again, or only because the user retried it."""
    final, last = {job.accepted}, None
    for event in history:
        if event.event is EventKind.RETRIED:
            final.add(last)
        elif event.event in (EventKind.FAILED, EventKind.CANCELLED):
            last = event.attempt if event.event is EventKind.FAILED else None
    return final


def _has_exited(attempt: Attempt) -> bool:
    """By itself. One that was stopped, or whose outputs are not there, has no return value to go by."""
    has_result = attempt.outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
    return has_result and attempt.reason in (None, Reason.EXIT_CODE, Reason.SIGNAL)


def _of_history(job: JobStatus, history: Sequence[JobEvent]) -> Iterator[Event]:
    for each in history:
        reason = each.message or f"by user {each.user}"
        match each.event:
            case EventKind.SUSPENDED:
                yield log.suspended(each.time)
            case EventKind.CONTINUED:
                yield log.unsuspended(each.time)
            case EventKind.HELD:
                yield log.held(each.time, reason, BY_USER if each.user else _why_held(job, reason))
            case EventKind.RELEASED:
                yield log.released(each.time, reason)
            case EventKind.CANCELLED if each.attempt is None:
                yield log.aborted(each.time, reason)


def _why_held(job: JobStatus, message: str) -> HoldCause:
    """A hold for a failure has that attempt's message."""
    reasons = (attempt.reason for attempt in job.attempts if attempt.message == message)
    return next((FOR_FAILURE[reason] for reason in reasons if reason in FOR_FAILURE), BY_POLICY)


def _of_state(job: JobStatus, application: ApplicationStatus, events: Sequence[Event]) -> list[Event]:
    """How it stands now, if the events have not said so."""
    codes = [event.code for event in events if event.code not in (log.Code.EVICTED, log.Code.UNSUSPENDED)]
    last, time = codes[-1] if codes else None, application.ended or datetime.now(UTC)
    reason = job.message or str(job.reason)
    if job.state is JobState.HELD and last is not log.Code.HELD:
        return [log.held(time, reason, BY_USER if job.reason is Reason.HELD else _why_held(job, reason))]
    if job.state in _ABORTED and has_settled(job) and last not in (log.Code.ABORTED, log.Code.TERMINATED):
        return [log.aborted(time, reason)]
    return []
