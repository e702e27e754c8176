"""Putting a partition's state together from its records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

import msgspec

from idlegrid_coordinator.core.accounts import ledger, metering
from idlegrid_coordinator.core.accounts.account import StoredAccount
from idlegrid_coordinator.core.accounts.usage import Usage
from idlegrid_coordinator.core.cache import searches
from idlegrid_coordinator.core.htcondor import deliveries, node_lines, stages
from idlegrid_coordinator.core.htcondor.careers import Career
from idlegrid_coordinator.core.htcondor.node_run import NodeRun
from idlegrid_coordinator.core.htcondor.shared_tree import Delivery
from idlegrid_coordinator.core.jobs import checkpoints, quotas, seals
from idlegrid_coordinator.core.levels import service_levels
from idlegrid_coordinator.core.levels.level import StoredLevel
from idlegrid_coordinator.core.predictions import predictor
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import Record
from idlegrid_coordinator.core.state.open_attempts import Absent, KeptCheckpoint, LastStanding
from idlegrid_coordinator.core.state.opening import Findings, Opening
from idlegrid_coordinator.core.state.partition import Head, Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.submission import Submission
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
from idlegrid_coordinator.core.visits import departures
from idlegrid_coordinator.core.visits.visit import Departure
from idlegrid_coordinator.core.workflows import admission, flow, openings, unfolding
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.quotas import QueueLimits

T = TypeVar("T")
R = TypeVar("R", StoredRound, StoredStage)


class _Records:
    """One application's, by the first part of their keys."""

    def __init__(self, records: list[Record]) -> None:
        self._by_kind: dict[str, list[Record]] = {}
        for record in records:
            self._by_kind.setdefault(record.key.partition("/")[0], []).append(record)

    def of(self, kind: str, type: type[T]) -> list[T]:
        return [msgspec.json.decode(record.body, type=type) for record in self._by_kind.get(kind, ())]


class _Unfolded(NamedTuple):
    """What is stored of an application's steps, by their names."""

    findings: Mapping[str, Findings | None]
    openings: Mapping[str, Opening | None]
    rounds: Mapping[str, list[StoredRound]]
    stages: Mapping[str, list[StoredStage]]
    nodes: Mapping[str, StoredNode]


def restore(partition: Partition, records: Iterable[Record]) -> None:
    """Takes all of an application's records at once, or none of them."""
    by_application: defaultdict[int, list[Record]] = defaultdict(list)
    for record in records:
        if record.key.startswith(USAGE_PREFIX):
            partition.usage.usages[record.key.removeprefix(USAGE_PREFIX)] = msgspec.json.decode(record.body, type=Usage)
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
        if any(record.key == forms.summary_key(id) for record in own):
            _restore_application(partition, id, _Records(own))


def _restore_application(partition: Partition, id: int, stored: _Records) -> None:
    (submission,), (summary,) = stored.of("submission", Submission), stored.of("summary", Summary)
    application = partition.applications[id] = Application(id, submission, seals.examine(submission, partition.trusted))
    _restore_summary(application, summary)
    deliveries.restore(application, stored.of("delivery", Delivery))
    _restore_steps(application, stored)
    _restore_jobs(partition, application, stored)
    application.plannings = sorted(stored.of("planning", ApplicationEvent), key=lambda event: event.plan or 0)
    level, milestones = stored.of("level", StoredLevel), stored.of("milestone", tuple[int, ApplicationEvent])
    service_levels.restore(partition, application, summary.status.service_level, level, milestones)
    if application.visit is not None:
        departures.restore(partition, application.visit, stored.of(departures.RECORD_KIND, list[Departure]))
    flow.review(partition, application)
    partition.recount([application])
    # The steps that the review opened again were noted when they first opened.
    for place in [place for place in partition.pending.notes if place[0] == id]:
        del partition.pending.notes[place]


def _restore_summary(application: Application, summary: Summary) -> None:
    application.revision, application.ended = summary.status.revision, summary.status.ended
    application.cancelled, application.awaited = summary.cancelled, summary.awaited
    application.deleted, application.outlook.seconds_left = summary.deleted, summary.status.seconds_left
    application.reused, application.shared_with = summary.status.reused, summary.status.shared_with
    application.intake.clusters = summary.clusters
    application.account.restore(summary.account or StoredAccount())


def _restore_steps(application: Application, stored: _Records) -> None:
    unfolded = _Unfolded(
        {each.step: each.findings for each in stored.of("findings", StoredFindings)},
        {each.step: each.opening for each in stored.of("opening", StoredOpening)},
        _by_step(stored.of("round", StoredRound)),
        _by_step(stored.of("stage", StoredStage)),
        {each.step: each for each in stored.of("node", StoredNode)},
    )
    _restore_round(application.top, unfolded)
    for page in stored.of("page", StoredPage):
        if len(jobs := application.steps[page.step].jobs):
            jobs.restore_page(page.page, page.data)
    for missed in stored.of("misses", StoredMisses):
        searches.restore(application.steps[missed.step], missed.page, missed.misses)
    for voted in stored.of("votes", StoredVotes):
        if (polls := application.steps[voted.step].polls) is not None:
            polls.restore_page(voted.page, voted.votes)
    for item in stored.of("item", StoredItem):
        admission.feed(application.steps[item.step], item.position, item.files)
    for enlisted in stored.of("enlistment", StoredEnlistment):
        application.steps[enlisted.step].enlistment = enlisted.enlistment


def _restore_jobs(partition: Partition, application: Application, stored: _Records) -> None:
    stored_assignments.restore(partition, application, stored.of("assignment", stored_assignments.StoredAssignment))
    application.standings = dict(stored.of("standing", tuple[int, list[LastStanding]]))
    application.absent = dict(stored.of("absent", tuple[int, list[Absent]]))
    for job, kept in stored.of("checkpoint", tuple[int, KeptCheckpoint]):
        if (step := application.step_of(job)) is not None:
            checkpoints.take_up(partition, step, job, kept)
    for job, career in stored.of("career", tuple[int, Career]):
        if (step := application.step_of(job)) is not None:
            step.careers[job] = career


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
