"""The jobs of steps with `cache` wait until they have been looked for in their user's history, a batch at a time."""

from collections.abc import Iterator
from typing import NamedTuple

from idlegrid_coordinator.core.cache.fingerprints import Fingerprinter
from idlegrid_coordinator.core.cache.gates import Gate, Miss
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import HistoryChunk, encoded
from idlegrid_coordinator.core.state.history import COMMON_PAGE, Fingerprint, PastAttempt
from idlegrid_coordinator.core.state.job_table import Phase, Tally
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.states import Outcome

# For more labels than this, MongoDB sorts all that match where it could read just the newest.
JOBS_PER_SEARCH = 200
SEARCHES_AT_ONCE = 4

# So that the misses in memory follow the workers' pace, and not the size of a sweep.
QUEUED_AHEAD = 10_000


class Sought(NamedTuple):
    step: StepRun
    position: int
    fingerprinter: Fingerprinter
    fingerprint: Fingerprint

    @property
    def job(self) -> int:
        return self.step.numbers[self.position]


class Search(NamedTuple):
    id: tuple[int, int]
    application: Application
    jobs: list[Sought]


def seek(partition: Partition, step: StepRun, span: range) -> None:
    _gate(step).spans.append(span)
    partition.searches.due[step] = step.application.seeking[step] = None


def review(partition: Partition, step: StepRun) -> None:
    """A retry may have changed the inputs of jobs that were looked up already, even of those that are running."""
    gate, jobs = _gate(step), step.jobs
    gate.spans.clear()
    if not gate.pages or (gate.fingerprinter and gate.fingerprinter.template is step.template):
        return
    fingerprinter = _fingerprinter(step)
    for position, miss in gate.misses():
        if (key := fingerprinter.of(position).key) != miss.key:
            gate.keep(position, Miss(key, miss.cause, jobs.tally(position, Tally.ATTEMPTS)))
            if jobs.phase(position) is Phase.QUEUED and not jobs.tally(position, Tally.WRITTEN_OFF):
                jobs.set_phase(position, Phase.WAITING)
            partition.touch(step)


def begin(partition: Partition) -> None:
    """At the end of a batch. The steps take turns."""
    searches = partition.searches
    for touched in partition.pending.steps:
        if touched.gate is not None and touched.jobs.ended:
            touched.gate.fingerprinter = None
        if touched in touched.application.seeking:
            searches.due[touched] = None
    while searches.due and len(searches.open) < SEARCHES_AT_ONCE:
        application = next(iter(searches.due)).application
        jobs: list[Sought] = []
        while len(jobs) < JOBS_PER_SEARCH and (step := next(iter(searches.due), None)):
            if step.application is not application:
                break
            del searches.due[step]
            if partition.applications.get(application.id) is application:
                jobs += _take(partition, step, JOBS_PER_SEARCH - len(jobs))
        if jobs:
            searches.count += 1
            search = Search((partition.epoch, searches.count), application, jobs)
            searches.open[search.id] = search
            searches.new.append(search)


def has_come_back(sought: Sought) -> bool:
    """Returns whether the job still waits for its answer."""
    step = sought.step
    _gate(step).asked.discard(sought.position)
    return step.jobs.phase(sought.position) is Phase.WAITING


def let_run(sought: Sought, cause: str) -> None:
    gate, position = _gate(sought.step), sought.position
    earlier = gate.miss(position)
    gate.keep(position, Miss(sought.fingerprint.key, cause, earlier.outdated if earlier else 0))
    sought.step.jobs.set_phase(position, Phase.QUEUED)


def on_ended(partition: Partition, step: StepRun, past: PastAttempt) -> None:
    """Notes why the attempt ran, and makes a success one that can be found. The job must still have its inputs."""
    gate, position, attempt = _gate(step), step.position(past.job), past.attempt
    if (miss := gate.miss(position)) is None:
        return
    past.ran_because = miss.cause
    if past.accepted and attempt.outcome is Outcome.SUCCEEDED:
        had_others = miss.outdated and (attempt.number <= miss.outdated or attempt.resumed_from is not None)
        fingerprinter = _fingerprinter(step)
        if not had_others and (fingerprint := fingerprinter.of(position)).key == miss.key:
            remember(partition, Sought(step, position, fingerprinter, fingerprint), past)
    if past.accepted:
        _drop_if_spent(step, position, miss, Phase.SUCCEEDED if attempt.outcome is Outcome.SUCCEEDED else Phase.FAILED)


def remember(partition: Partition, sought: Sought, past: PastAttempt) -> None:
    past.fingerprint = sought.fingerprint
    _gate(sought.step).drop(sought.position)
    if not (fingerprinter := sought.fingerprinter).is_stored:
        fingerprinter.is_stored = True
        body, labels = encoded(fingerprinter.common), [fingerprinter.common_label]
        partition.pending.common_parts.append(HistoryChunk(sought.step.application.id, COMMON_PAGE, body, labels))


def restore(step: StepRun, page: int, misses: dict[int, Miss]) -> None:
    _gate(step).pages[page] = dict(misses)
    for position, miss in misses.items():
        _drop_if_spent(step, position, miss, step.jobs.phase(position))


def _drop_if_spent(step: StepRun, position: int, miss: Miss, phase: Phase) -> None:
    # A checkpoint that was made with other inputs may outlast a failure.
    if phase is Phase.SUCCEEDED or (phase is Phase.FAILED and not miss.outdated):
        _gate(step).drop(position)


def _take(partition: Partition, step: StepRun, most: int) -> list[Sought]:
    gate, application = _gate(step), step.application
    ahead = step.jobs.counts[Phase.QUEUED]
    if gate.spans and ahead >= JOBS_PER_SEARCH and application.counts[Phase.QUEUED] >= QUEUED_AHEAD:
        # Its turn comes again when one of its jobs changes.
        return []
    positions = list(_draw(step, most))
    if gate.spans:
        partition.searches.due[step] = None
    elif not gate.asked and application.seeking.pop(step, True) is None and application.counts[Phase.HELD]:
        # Its status may now say that it is stalled.
        partition.pending.applications[application] = None
    return [Sought(step, at, _fingerprinter(step), _fingerprinter(step).of(at)) for at in positions]


def _draw(step: StepRun, most: int) -> Iterator[int]:
    gate = _gate(step)
    while gate.spans:
        span = gate.spans.popleft()
        for position in step.jobs.positions(span, (Phase.WAITING,)):
            if not most:
                gate.spans.appendleft(range(position, span.stop))
                return
            if position not in gate.asked:
                gate.asked.add(position)
                most -= 1
                yield position


def _fingerprinter(step: StepRun) -> Fingerprinter:
    gate = _gate(step)
    if gate.fingerprinter is None or gate.fingerprinter.template is not step.template:
        gate.fingerprinter = Fingerprinter(step)
    return gate.fingerprinter


def _gate(step: StepRun) -> Gate:
    assert step.gate is not None
    return step.gate
