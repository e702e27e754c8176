"""The records and the history that a batch has changed."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import msgspec
from msgspec import Struct

from idlegrid_coordinator.core.accounts import metering
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import DELETED, HistoryChunk, Record, encoded
from idlegrid_coordinator.core.state.history import PastAttempt, history_page
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.pending import Pending
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.stored import forms, stored_assignments
from idlegrid_coordinator.core.stored.forms import (
    USAGE_PREFIX,
    StoredEnlistment,
    StoredFindings,
    StoredItem,
    StoredMisses,
    StoredNode,
    StoredOpening,
    StoredPage,
    StoredRound,
    StoredStage,
    StoredVotes,
    Summary,
)
from idlegrid_model.limits import MAX_PLANNING_EVENTS
from idlegrid_model.states import Outcome
from idlegrid_model.views import ApplicationStatus


class _BriefStatus(ApplicationStatus, kw_only=True, omit_defaults=True):
    """As it is written."""


def changed_records(partition: Partition, pending: Pending) -> Iterator[Record]:
    yield from (record for record in _changed(partition, pending) if record.application not in pending.erased)
    # Its marker outlasts the erasure, so that an earlier owner's late fold cannot bring the application back.
    yield from (Record(forms.summary_key(id)) for id in sorted(pending.erased))


def _changed(partition: Partition, pending: Pending) -> Iterator[Record]:
    return chain(_of_partition(partition, pending), _of_applications(pending), _of_steps(pending), _of_jobs(pending))


def _of_partition(partition: Partition, pending: Pending) -> Iterator[Record]:
    if pending.head:
        yield Record(f"head/{partition.number}", encoded(partition.head), live=True)
    for user, usage in pending.usages.items():
        yield Record(f"{USAGE_PREFIX}{user}", encoded(usage), live=True)
    yield from metering.changed_records(partition, pending)
    yield from partition.ledger.take_records(partition.now.wall.timestamp(), posts=pending.ticked)
    if pending.lessons or pending.ticked:
        yield from partition.predictor.take_records(partition.number, with_workers=pending.ticked)


def _of_applications(pending: Pending) -> Iterator[Record]:
    for key, receipt in pending.receipts.items():
        yield Record(key, encoded(receipt), lapses=receipt.deleted)
    for application in pending.submissions:
        yield Record(f"submission/{application.id}", encoded(application.submission), application.id)
    yield from map(_summary_record, pending.applications)
    yield from pending.records
    for id, event in pending.plannings:
        # The first has a place of its own, and each later one takes that of the oldest.
        place = 0 if event.plan == 1 else 1 + (event.plan or 0) % (MAX_PLANNING_EVENTS - 1)
        yield Record(f"planning/{id}/{place}", encoded(event), id)
    for id, delivery in pending.deliveries:
        yield Record(f"delivery/{id}/{delivery.job}/{delivery.attempt}", encoded(delivery), id)


def _of_steps(pending: Pending) -> Iterator[Record]:
    for step in pending.findings:
        yield _step_record("findings", step, 0, StoredFindings(step.name, step.findings))
    for round in pending.rounds:
        assert round.parent is not None
        stored = StoredRound(round.parent.name, round.first_job, round.first_serial)
        yield _step_record("round", round.parent, round.number, stored)
    yield from map(_stage_record, pending.stages)
    for node in pending.nodes:
        yield _step_record("node", node.step, 0, StoredNode(node.step.name, node.progress, len(node.step.jobs) > 0))
    for step, position in pending.items:
        files = step.fed.get(position)
        yield _step_record("item", step, position, None if files is None else StoredItem(step.name, position, files))
    for step in pending.openings:
        yield _step_record("opening", step, 0, StoredOpening(step.name, step.opening))
    for step in pending.steps:
        for page, data in step.jobs.take_changed_pages():
            yield _step_record("page", step, page, StoredPage(step.name, page, data))
        for page, misses in step.gate.take_changed_pages() if step.gate else ():
            yield _step_record("misses", step, page, StoredMisses(step.name, page, misses) if misses else None)
        for page, votes in step.polls.take_changed_pages() if step.polls else ():
            yield _step_record("votes", step, page, StoredVotes(step.name, page, votes) if votes else None)
    for step in pending.enlistments:
        yield _step_record("enlistment", step, 0, StoredEnlistment(step.name, step.enlistment))


def _of_jobs(pending: Pending) -> Iterator[Record]:
    yield from map(stored_assignments.record, pending.assignments)
    for application, job in pending.checkpoints:
        yield _job_record(forms.checkpoint_key(application.id, job), application, job, application.checkpoints.get(job))
    for application, job in pending.standings:
        yield _job_record(f"standing/{application.id}/{job}", application, job, application.standings.get(job))
    for application, job in pending.absent:
        yield _job_record(f"absent/{application.id}/{job}", application, job, application.absent.get(job))
    for step, job in pending.careers:
        yield _job_record(f"career/{step.application.id}/{job}", step.application, job, step.careers.get(job))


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


def _stage_record(round: Round) -> Record:
    assert round.parent is not None and round.stage is not None and round.workflow is not None
    step = round.parent
    stored = StoredStage(step.name, round.stage, round.workflow, round.size, round.first_job, round.first_serial)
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
    return Record(
        forms.summary_key(id), summary, id, application.owner, application.is_live, application.retained_since
    )


def _step_record(kind: str, step: StepRun, number: int, value: Struct | None) -> Record:
    id = step.application.id
    return Record(f"{kind}/{id}/{step.name}/{number}", DELETED if value is None else encoded(value), id)


def _job_record(key: str, application: Application, job: int, value: object) -> Record:
    return Record(key, DELETED if value is None else encoded((job, value)), application.id)
