"""What has been committed, kept apart from the journal's own folding so that the two can be compared."""

from collections import defaultdict

import msgspec

from idlegrid_coordinator.core import reactor
from idlegrid_coordinator.core.state.changes import DELETED, Erasure, HistoryChunk, Record
from idlegrid_coordinator.core.state.history import decode_attempts
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.partition import Moment
from idlegrid_model.ids import partition_of_application

# The referee wraps this one.
_load = reactor.load


class Entry(msgspec.Struct):
    records: list[Record] = []
    history: list[HistoryChunk] = []
    erasures: list[Erasure] = []


class Stored:
    def __init__(self, world):
        self.history = defaultdict(list)
        """By application and job."""

        self.applications = {}
        """Each as a new owner would load it."""

        self.likenesses = {}
        self.deleted = set()
        self._world = world
        self._records = defaultdict(dict)
        self._homes = {}

    def apply(self, entry):
        changed = {}
        for record in entry.records:
            if (id := self._homes.setdefault(record.key, record.application)) is not None:
                changed[id] = self._records[id][record.key] = record
                if record.body == DELETED:
                    del self._records[id][record.key]
        now = Moment(self._world.loop.now, self._world.wall())
        for id in [erasure.application for erasure in entry.erasures if erasure.jobs is None]:
            self.deleted.add(id)
            for each in (changed, self.applications, self.likenesses):
                each.pop(id, None)
        for id in changed:
            partition = _load(partition_of_application(id), 0, now, list(self._records[id].values()))
            self.applications[id] = partition.applications[id]
            self.likenesses[id] = likeness(self.applications[id])
        for application, past in attempts_in(entry):
            self.history[application, past.job].append(past)

    def result(self, application, job):
        return next((past.attempt for past in reversed(self.history[application, job]) if past.accepted), None)


def attempts_in(entry):
    for chunk in entry.history:
        for past in decode_attempts(chunk.body) if chunk.page >= 0 else ():
            yield chunk.application, past


def likeness(application):
    """All that must survive a change of owner."""
    return {
        "revision": application.revision,
        "ended": application.ended,
        "cancelled": application.cancelled,
        "awaited": dict(application.awaited),
        "deleted": list(application.deleted),
        "counts": list(application.counts),
        "checkpoints": msgspec.to_builtins(application.checkpoints),
        "standings": msgspec.to_builtins(application.standings),
        "absent": dict(application.absent),
        "open attempts": {
            (job, attempt): (assignment.sequence, assignment.to.session, assignment.started.get(job), _span(assignment))
            for (job, attempt), assignment in application.open_attempts.items()
        },
        **{
            f"step {name}": (
                (step.first_job, step.verdict, len(step.rounds), step.findings, step.fed),
                [_job(step.jobs, at) for at in step.jobs.everything],
                step.polls and ([list(step.polls.votes(at)) for at in step.jobs.everything], step.polls.demand()),
            )
            for name, step in application.steps.items()
        },
    }


def _span(assignment):
    if (span := assignment.span) is None:
        return None
    parts = {member: (part.to.session, member in span.begun) for member, part in span.parts.items()}
    return span.secret, span.seats, span.breach, parts


def _job(jobs, position):
    phase = jobs.phase(position)
    return phase if phase is Phase.SUCCEEDED else (phase, *[jobs.tally(position, tally) for tally in _TALLIES])


_TALLIES = tuple(Tally)
