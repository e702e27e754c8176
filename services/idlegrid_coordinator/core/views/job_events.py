"""A job's history of events. It is put together when asked for, from the job's attempts and its application's notes.

A note is written once for all the jobs that it may concern. Whether it changed this one follows from the state that
the job was in by then.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import Note, PastAttempt, Turn, history_page, note_page
from idlegrid_coordinator.core.views import job_views, vote_views
from idlegrid_model.ids import Target
from idlegrid_model.states import EventKind, JobState, Outcome
from idlegrid_model.views import Attempt, JobEvent

_UNFINISHED = frozenset(state for state in JobState if not state.ended)
_UNSUCCESSFUL = frozenset({JobState.FAILED, JobState.CANCELLED, JobState.SKIPPED})
_NOT_STARTED = frozenset({JobState.WAITING, JobState.HELD})

# The states in which a note applies, and the state that it leads to. None: back to the queue, or to waiting.
_EFFECTS: dict[EventKind, tuple[frozenset[JobState], JobState | None]] = {
    EventKind.QUEUED: (frozenset({JobState.WAITING, JobState.SKIPPED}), JobState.QUEUED),
    EventKind.SKIPPED: (_NOT_STARTED, JobState.SKIPPED),
    EventKind.FAILED: (_NOT_STARTED | {JobState.SKIPPED}, JobState.FAILED),
    EventKind.CANCELLED: (_UNFINISHED, JobState.CANCELLED),
    EventKind.HELD: (_UNFINISHED - {JobState.HELD}, JobState.HELD),
    EventKind.RELEASED: (frozenset({JobState.HELD}), None),
    EventKind.RETRIED: (_UNSUCCESSFUL, None),
    EventKind.SPECULATED: (_UNFINISHED, None),
    EventKind.NOTED: (frozenset(JobState), None),
    EventKind.REFUNDED: (frozenset(JobState), None),
    EventKind.DELETED: (frozenset(JobState), JobState.SUCCEEDED),
}


@dataclass
class Draft:
    """What is in memory, copied at one instant."""

    submitted: JobEvent
    step: str
    number: int | None
    waits: bool
    quorum: int
    leader: int | None
    """The job that it follows item by item."""

    running: list[Attempt]
    turns: dict[int, tuple[Turn, ...]]
    """By attempt, those that may not be in the history yet."""

    ran_because: str | None
    """For the attempts that are running."""

    history_pages: set[int]
    note_pages: set[int]
    nodes: set[str]
    """Those that it lies within. What is only noted of them is told with each of their jobs."""

    def is_concerned_by(self, note: Note) -> bool:
        if note.event is EventKind.NOTED and note.step in self.nodes:
            return True
        return note.step in (None, self.step) and (not note.jobs or self.number in note.jobs)


def draft(application: Application, target: Target) -> Draft:
    job = job_views.draft_job(application, target)
    step, position = job_views.only_job(application, target)
    number = None if step.first_job is None else step.numbers[position]
    leader = None if number is None or step.leader is None else step.leader.numbers[position]
    standings = [] if number is None else application.standings.get(number, [])
    nodes = [each for each in step.ancestry if each.node is not None]
    return Draft(
        submitted=JobEvent(time=application.submission.submitted, event=EventKind.SUBMITTED, user=application.owner),
        step=step.name,
        number=number,
        waits=step.waits or step.spec.unfolds,
        quorum=step.spec.quorum_size,
        leader=leader,
        running=job.page.jobs[0].attempts,
        turns={standing.attempt: standing.turns for standing in standings},
        ran_because=job.page.jobs[0].ran_because,
        history_pages=job.history_pages | (set() if leader is None else {history_page(leader)}),
        note_pages={note_page(None), *(note_page(each.serial) for each in (step, *nodes))},
        nodes={each.name for each in nodes},
    )


def complete(draft: Draft, history: Sequence[PastAttempt], notes: Iterable[Note]) -> list[JobEvent]:
    events = [draft.submitted]
    is_open = not draft.waits
    state = JobState.QUEUED if is_open else JobState.WAITING
    own_notes = [note for note in notes if draft.is_concerned_by(note)]
    if draft.leader is not None:
        own_notes = list(_queued_after(draft.leader, history, own_notes))
    timeline: list[tuple[datetime, Note | tuple[JobEvent, JobState | None]]] = [
        *((event.time, (event, result)) for event, result in _attempt_events(draft, history)),
        *((note.time, note) for note in own_notes),
    ]
    for _, item in sorted(timeline, key=lambda each: each[0]):
        if not isinstance(item, Note):
            events.append(item[0])
            state = item[1] or state
            continue
        is_open |= item.event is EventKind.QUEUED
        applies_in, result = _EFFECTS[item.event]
        # A node's next try also repeats what had succeeded.
        if state in applies_in or (item.event is EventKind.RETRIED and item.user is None and state.ended):
            events.append(JobEvent(time=item.time, event=item.event, user=item.user, message=item.message))
            if item.event is not EventKind.NOTED:
                state = result or (JobState.QUEUED if is_open else JobState.WAITING)
    return events


def _queued_after(leader: int, history: Iterable[PastAttempt], notes: list[Note]) -> Iterator[Note]:
    """Its step opened as a whole, but the job was queued only once its own item was ready."""
    results = (past.attempt for past in history if past.job == leader and past.accepted)
    ready = next((attempt.ended for attempt in results if attempt.outcome is Outcome.SUCCEEDED), None)
    for note in notes:
        if note.event is not EventKind.QUEUED:
            yield note
        elif ready is not None:
            yield replace(note, time=max(note.time, ready))


def _attempt_events(draft: Draft, history: Iterable[PastAttempt]) -> Iterator[tuple[JobEvent, JobState | None]]:
    """Each with the state that it leaves the job in, if it is the job's result."""
    pasts = [past for past in history if past.job == draft.number]
    attempts = {attempt.number: attempt for attempt in (*(past.attempt for past in pasts), *draft.running)}
    turns = {past.attempt.number: past.turns for past in pasts} | draft.turns
    causes = {past.attempt.number: past.ran_because for past in pasts}
    for attempt in attempts.values():
        if attempt.started is not None:
            cause = causes.get(attempt.number, draft.ran_because)
            message = _resumption(attempt) or (cause and f"not reused: {cause}")
            yield replace(_event(attempt, attempt.started, EventKind.STARTED, message), hosts=attempt.hosts), None
        for turn in turns.get(attempt.number, ()):
            kind = EventKind.SUSPENDED if turn.suspended else EventKind.CONTINUED
            yield (
                _event(attempt, turn.time, kind, "no client was serving its mount" if turn.awaits_mount else None),
                None,
            )
    for past in pasts:
        attempt = past.attempt
        if attempt.ended is not None and attempt.outcome is not None:
            if past.reused_from is not None:
                yield _event(attempt, attempt.ended, EventKind.REUSED, f"the result of job {past.reused_from}"), None
            yield from ((_event(attempt, attempt.ended, EventKind.NOTED, note), None) for note in attempt.notes)
            event = _event(attempt, attempt.ended, EventKind(attempt.outcome), attempt.message)
            yield event, JobState(attempt.outcome) if past.accepted else None
            yield from vote_views.events(past, attempts, draft.quorum)


def _resumption(attempt: Attempt) -> str | None:
    return None if attempt.resumed_from is None else f"from the checkpoint of attempt {attempt.resumed_from}"


def _event(attempt: Attempt, time: datetime, kind: EventKind, message: str | None = None) -> JobEvent:
    worker, ran_on = attempt.worker or None, attempt.ran_on
    return JobEvent(time=time, event=kind, attempt=attempt.number, worker=worker, ran_on=ran_on, message=message)
