"""A partition's state as records: what a batch changed on the way out, and everything on the way in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.accounts import ledger, metering
from idlegrid_coordinator.core.accounts.account import StoredAccount
from idlegrid_coordinator.core.accounts.usage import Usage
from idlegrid_coordinator.core.cache import searches
from idlegrid_coordinator.core.cache.gates import Miss
from idlegrid_coordinator.core.htcondor import deliveries, node_lines, stages
from idlegrid_coordinator.core.htcondor.careers import Career, Enlistment
from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import NodeProgress, NodeRun
from idlegrid_coordinator.core.jobs import checkpoints, quotas, seals
from idlegrid_coordinator.core.levels import service_levels
from idlegrid_coordinator.core.levels.level import StoredLevel
from idlegrid_coordinator.core.predictions import predictor
from idlegrid_coordinator.core.quorum.polls import Vote
from idlegrid_coordinator.core.state.application import Absent, Application, Delivery, LastStanding, Submission
from idlegrid_coordinator.core.state.changes import DELETED, HistoryChunk, PastAttempt, Record, encoded, history_page
from idlegrid_coordinator.core.state.partition import Head, Partition, Pending
from idlegrid_coordinator.core.state.step_run import Findings, Kept, Opening, Round, StepRun
from idlegrid_coordinator.core.stored import stored_assignments
from idlegrid_coordinator.core.visits import departures
from idlegrid_coordinator.core.visits.visit import Departure
from idlegrid_coordinator.core.workflows import admission, flow, openings, unfolding
from idlegrid_model.files import File
from idlegrid_model.limits import MAX_PLANNING_EVENTS
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.quotas import QueueLimits
from idlegrid_model.spec import Workflow
from idlegrid_model.states import ApplicationState, Outcome
from idlegrid_model.views import ApplicationStatus

T = TypeVar("T")
R = TypeVar("R", "_StoredRound", "_StoredStage")

_USAGE = "usage/"


class _BriefStatus(ApplicationStatus, kw_only=True, omit_defaults=True):
    """As it is written."""


class Summary(Struct, omit_defaults=True):
    status: ApplicationStatus
    cancelled: bool = False
    awaited: dict[int, ApplicationState] = {}
    deleted: list[tuple[int, int]] = []
    clusters: int = 0
    account: StoredAccount | None = None


class _StoredOpening(Struct):
    step: str
    opening: Opening | None


class _StoredFindings(Struct):
    step: str
    findings: Findings | None


class _StoredEnlistment(Struct):
    step: str
    enlistment: Enlistment | None


class _StoredRound(Struct):
    step: str
    first_job: int
    first_serial: int


class _StoredStage(Struct):
    step: str
    stage: Stage
    workflow: Workflow
    size: int
    first_job: int
    first_serial: int


class _StoredNode(Struct):
    step: str
    progress: NodeProgress
    has_job: bool


class _Unfolded(NamedTuple):
    """What is stored of an application's steps, by their names."""

    findings: Mapping[str, Findings | None]
    openings: Mapping[str, Opening | None]
    rounds: Mapping[str, list[_StoredRound]]
    stages: Mapping[str, list[_StoredStage]]
    nodes: Mapping[str, _StoredNode]


class _StoredItem(Struct):
    step: str
    position: int
    files: list[File]


class _StoredPage(Struct):
    step: str
    page: int
    data: bytes


class _StoredMisses(Struct):
    step: str
    page: int
    misses: dict[int, Miss]


class _StoredVotes(Struct):
    step: str
    page: int
    votes: dict[int, list[Vote]]


def summary_key(application: int) -> str:
    return f"summary/{application}"


def checkpoint_key(application: int, job: int) -> str:
    return f"checkpoint/{application}/{job}"


def changed_records(partition: Partition, pending: Pending) -> Iterator[Record]:
    yield from (record for record in _changed(partition, pending) if record.application not in pending.erased)
    # Its marker outlasts the erasure, so that an earlier owner's late fold cannot bring the application back.
    yield from (Record(summary_key(id)) for id in sorted(pending.erased))


def _changed(partition: Partition, pending: Pending) -> Iterator[Record]:
    if pending.head:
        yield Record(f"head/{partition.number}", encoded(partition.head), live=True)
    for user, usage in pending.usages.items():
        yield Record(f"{_USAGE}{user}", encoded(usage), live=True)
    yield from metering.changed_records(partition, pending)
    yield from partition.ledger.take_records(partition.now.wall.timestamp(), posts=pending.ticked)
    if pending.lessons or pending.ticked:
        yield from partition.predictor.take_records(partition.number, with_workers=pending.ticked)
    for key, receipt in pending.receipts.items():
        yield Record(key, encoded(receipt), lapses=receipt.deleted)
    for application in pending.submissions:
        yield Record(f"submission/{application.id}", encoded(application.submission), application.id)
    yield from map(_summary_record, pending.applications)
    yield from pending.records
    for step in pending.findings:
        yield _step_record("findings", step, 0, _StoredFindings(step.name, step.findings))
    for round in pending.rounds:
        assert round.parent is not None
        stored = _StoredRound(round.parent.name, round.first_job, round.first_serial)
        yield _step_record("round", round.parent, round.number, stored)
    yield from map(_stage_record, pending.stages)
    for node in pending.nodes:
        yield _step_record("node", node.step, 0, _StoredNode(node.step.name, node.progress, len(node.step.jobs) > 0))
    for step, position in pending.items:
        files = step.fed.get(position)
        yield _step_record("item", step, position, None if files is None else _StoredItem(step.name, position, files))
    for step in pending.openings:
        yield _step_record("opening", step, 0, _StoredOpening(step.name, step.opening))
    for step in pending.steps:
        for page, data in step.jobs.take_changed_pages():
            yield _step_record("page", step, page, _StoredPage(step.name, page, data))
        for page, misses in step.gate.take_changed_pages() if step.gate else ():
            yield _step_record("misses", step, page, _StoredMisses(step.name, page, misses) if misses else None)
        for page, votes in step.polls.take_changed_pages() if step.polls else ():
            yield _step_record("votes", step, page, _StoredVotes(step.name, page, votes) if votes else None)
    for id, event in pending.plannings:
        # The first has a place of its own, and each later one takes that of the oldest.
        place = 0 if event.plan == 1 else 1 + (event.plan or 0) % (MAX_PLANNING_EVENTS - 1)
        yield Record(f"planning/{id}/{place}", encoded(event), id)
    yield from map(stored_assignments.record, pending.assignments)
    for application, job in pending.checkpoints:
        yield _job_record(checkpoint_key(application.id, job), application, job, application.checkpoints.get(job))
    for application, job in pending.standings:
        yield _job_record(f"standing/{application.id}/{job}", application, job, application.standings.get(job))
    for application, job in pending.absent:
        yield _job_record(f"absent/{application.id}/{job}", application, job, application.absent.get(job))
    for step in pending.enlistments:
        yield _step_record("enlistment", step, 0, _StoredEnlistment(step.name, step.enlistment))
    for step, job in pending.careers:
        yield _job_record(f"career/{step.application.id}/{job}", step.application, job, step.careers.get(job))
    for id, delivery in pending.deliveries:
        yield Record(f"delivery/{id}/{delivery.job}/{delivery.attempt}", encoded(delivery), id)


def history_chunks(pending: Pending) -> Iterator[HistoryChunk]:
    return (chunk for chunk in _chunks(pending) if chunk.application not in pending.erased)


def _chunks(pending: Pending) -> Iterator[HistoryChunk]:
    for (application, page), notes in pending.notes.items():
        yield HistoryChunk(application, page, encoded(notes))
    for application, attempts in pending.history.items():
        pages: defaultdict[int, list[PastAttempt]] = defaultdict(list)
        for past in attempts:
            pages[history_page(past.job)].append(past)
        for page, on_page in pages.items():
            labels = [label for past in on_page if past.fingerprint for label in past.fingerprint.labels]
            yield HistoryChunk(application, page, encoded(on_page), labels, not any(map(_is_setback, on_page)))
    yield from pending.common_parts


def _is_setback(past: PastAttempt) -> bool:
    return past.attempt.outcome is not Outcome.SUCCEEDED or past.is_final


def restore(partition: Partition, records: Iterable[Record]) -> None:
    """Takes all of an application's records at once, or none of them."""
    by_application: defaultdict[int, list[Record]] = defaultdict(list)
    for record in records:
        if record.key.startswith(_USAGE):
            partition.usage.usages[record.key.removeprefix(_USAGE)] = msgspec.json.decode(record.body, type=Usage)
        elif record.key.startswith(predictor.RECORD_PREFIX):
            partition.predictor.restore(record)
        elif record.key.startswith(metering.RECORD_PREFIXES):
            metering.restore(partition, record)
        elif record.key.startswith(ledger.RECORD_PREFIX):
            partition.ledger.restore(record)
        elif record.key.startswith(quotas.RECORD_PREFIX):
            partition.queue_limits = msgspec.json.decode(record.body, type=QueueLimits)
        elif record.application is None:
            partition.head = msgspec.json.decode(record.body, type=Head)
        else:
            by_application[record.application].append(record)
    for id, own in sorted(by_application.items()):
        # With no summary they are what an earlier owner wrote late, after the application was deleted.
        if any(record.key == summary_key(id) for record in own):
            _restore_application(partition, id, own)


def _restore_application(partition: Partition, id: int, records: list[Record]) -> None:
    def stored(kind: str, type: type[T]) -> list[T]:
        return [msgspec.json.decode(record.body, type=type) for record in records if record.key.startswith(f"{kind}/")]

    (submission,), (summary,) = stored("submission", Submission), stored("summary", Summary)
    application = partition.applications[id] = Application(id, submission, seals.examine(submission, partition.trusted))
    application.revision, application.ended = summary.status.revision, summary.status.ended
    application.cancelled, application.awaited = summary.cancelled, summary.awaited
    application.deleted, application.outlook.seconds_left = summary.deleted, summary.status.seconds_left
    application.reused, application.shared_with = summary.status.reused, summary.status.shared_with
    deliveries.restore(application, stored("delivery", Delivery))
    application.intake.clusters = summary.clusters
    application.account.restore(summary.account or StoredAccount())
    unfolded = _Unfolded(
        {each.step: each.findings for each in stored("findings", _StoredFindings)},
        {each.step: each.opening for each in stored("opening", _StoredOpening)},
        _by_step(stored("round", _StoredRound)),
        _by_step(stored("stage", _StoredStage)),
        {each.step: each for each in stored("node", _StoredNode)},
    )
    _restore_round(application.top, unfolded)
    for page in stored("page", _StoredPage):
        if len(jobs := application.steps[page.step].jobs):
            jobs.restore_page(page.page, page.data)
    for missed in stored("misses", _StoredMisses):
        searches.restore(application.steps[missed.step], missed.page, missed.misses)
    for voted in stored("votes", _StoredVotes):
        if (polls := application.steps[voted.step].polls) is not None:
            polls.restore_page(voted.page, voted.votes)
    for item in stored("item", _StoredItem):
        admission.feed(application.steps[item.step], item.position, item.files)
    stored_assignments.restore(partition, application, stored("assignment", stored_assignments.StoredAssignment))
    application.plannings = sorted(stored("planning", ApplicationEvent), key=lambda event: event.plan or 0)
    application.standings = dict(stored("standing", tuple[int, list[LastStanding]]))
    application.absent = dict(stored("absent", tuple[int, list[Absent]]))
    for job, kept in stored("checkpoint", tuple[int, Kept]):
        if (step := application.step_of(job)) is not None:
            checkpoints.take_up(partition, step, job, kept)
    for job, career in stored("career", tuple[int, Career]):
        if (step := application.step_of(job)) is not None:
            step.careers[job] = career
    for enlisted in stored("enlistment", _StoredEnlistment):
        application.steps[enlisted.step].enlistment = enlisted.enlistment
    level, milestones = stored("level", StoredLevel), stored("milestone", tuple[int, ApplicationEvent])
    service_levels.restore(partition, application, summary.status.service_level, level, milestones)
    if application.visit is not None:
        departures.restore(partition, application.visit, stored(departures.RECORD_KIND, list[Departure]))
    flow.review(partition, application)
    quotas.recount(partition, [application])
    metering.recount(partition, [application])
    # The steps that the review opened again were noted when they first opened.
    for place in [place for place in partition.pending.notes if place[0] == id]:
        del partition.pending.notes[place]


def _by_step(rounds: list[R]) -> dict[str, list[R]]:
    by_step: defaultdict[str, list[R]] = defaultdict(list)
    for each in sorted(rounds, key=lambda each: each.first_serial):
        by_step[each.step].append(each)
    return by_step


def _restore_round(round: Round, stored: _Unfolded) -> None:
    """In job order, since what a step gets follows from the steps before it."""
    for step in round.steps.values():
        step.findings = stored.findings.get(step.name)
        if (opening := stored.openings.get(step.name)) is not None or step.name in stored.rounds:
            openings.adopt(step, opening or Opening())
        for each in (own := stored.rounds.get(step.name, [])):
            inner = unfolding.unfold(step, each.first_job, each.first_serial, is_past=each is not own[-1])
            _restore_round(inner, stored)
        if opening is not None and opening.is_satisfied:
            step.jobs.clear()
        if step.node is not None and step.name in stored.nodes:
            _restore_node(step.node, stored)


def _restore_node(node: NodeRun, stored: _Unfolded) -> None:
    step, own = node.step, stored.nodes[node.step.name]
    node.progress = own.progress
    if step.opening is None and own.progress.stage is not None and node.verdict is None:
        openings.adopt(step, Opening())
    for each in stored.stages.get(step.name, []):
        round = stages.unfold(node, each.stage, each.workflow, each.size, each.first_job, each.first_serial)
        _restore_round(round, stored)
    if not own.has_job:
        step.jobs.clear()
    node_lines.take_up(node)


def _stage_record(round: Round) -> Record:
    assert round.parent is not None and round.stage is not None and round.workflow is not None
    step = round.parent
    stored = _StoredStage(step.name, round.stage, round.workflow, round.size, round.first_job, round.first_serial)
    return _step_record("stage", step, round.number, stored)


def _summary_record(application: Application) -> Record:
    summary = encoded(
        Summary(
            _BriefStatus(**msgspec.structs.asdict(application.status())),
            application.cancelled,
            application.awaited,
            application.deleted,
            application.intake.clusters,
            application.account.stored(),
        )
    )
    id = application.id
    return Record(summary_key(id), summary, id, application.owner, application.is_live, application.retained_since)


def _step_record(kind: str, step: StepRun, number: int, value: Struct | None) -> Record:
    id = step.application.id
    return Record(f"{kind}/{id}/{step.name}/{number}", DELETED if value is None else encoded(value), id)


def _job_record(key: str, application: Application, job: int, value: object) -> Record:
    return Record(key, DELETED if value is None else encoded((job, value)), application.id)
