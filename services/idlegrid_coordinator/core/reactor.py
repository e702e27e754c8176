"""The way into a user partition's decisions, and the way out for their effects."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from idlegrid_coordinator.core.accounts import accounting, budgets, metering
from idlegrid_coordinator.core.cache import reuse, searches
from idlegrid_coordinator.core.htcondor import patrols, readings, stages
from idlegrid_coordinator.core.jobs import actions, assignments, attempts, checkpoints, deletion, quotas, sharing
from idlegrid_coordinator.core.jobs.seals import Trusted
from idlegrid_coordinator.core.levels import service_levels
from idlegrid_coordinator.core.plans import planning
from idlegrid_coordinator.core.predictions import stragglers, time_left
from idlegrid_coordinator.core.quorum import voting
from idlegrid_coordinator.core.state.changes import Changes, Record
from idlegrid_coordinator.core.state.job_table import Tally
from idlegrid_coordinator.core.state.partition import Moment, Partition, Pending
from idlegrid_coordinator.core.stored import records
from idlegrid_coordinator.core.views import job_views
from idlegrid_coordinator.core.visits import visit_orders
from idlegrid_coordinator.core.workers import liveness, overstays, quarantine
from idlegrid_coordinator.core.workflows import findings, flow
from idlegrid_model import routes
from idlegrid_model.booking import Granted
from idlegrid_model.ids import GRID_PARTITION, Target
from idlegrid_model.ledgers import PostLedger
from idlegrid_model.limits import BATCH_BYTES, MAX_HASHES_PER_REQUEST
from idlegrid_model.messages import (
    Announcement,
    Answer,
    ApplicationsChanged,
    ApplicationsDeleted,
    Demand,
    Expire,
    GatewayLost,
    Message,
    ModuleExtended,
    ModulesInUse,
    Orders,
    Outgoing,
    Proposals,
    Reports,
    SessionsUnheard,
    SocketsClosed,
    Tick,
    Undeliverable,
)
from idlegrid_model.outlines import Amend, Appraised, OutlineWanted, Planned
from idlegrid_model.quotas import QueueLimits
from idlegrid_model.requests import Act, Delete, FindSubmitted, Submit
from idlegrid_model.shares import ShareApplication
from idlegrid_model.states import ApplicationState
from idlegrid_model.storage import Prune, Unpin
from idlegrid_model.views import JobStatus
from idlegrid_model.visit_requests import OrderVisits

_SMALL_RESULT_BYTES = 8 * 1024


def load(number: int, epoch: int, now: Moment, live_records: Iterable[Record], trusted: Trusted = ()) -> Partition:
    partition = Partition(number, epoch, now)
    partition.trusted = trusted
    records.restore(partition, live_records)
    partition.outrun_other_grids()
    metering.on_load(partition)
    # Nothing says that these workers outlived the last owner, until a gateway announces them.
    liveness.suspect(partition, list(partition.sessions.values()))
    stragglers.on_tick(partition)
    partition.backlogs.tell_all = True
    return partition


def handle(partition: Partition, message: Message) -> object:
    """Returns a request's answer. A GridError leaves the state as it was; after any other error, load it again."""
    answer = _HANDLERS[type(message)](partition, message)
    flow.settle(partition)
    return answer


def take_changes(partition: Partition) -> Changes:
    budgets.review(partition)
    outlines = planning.take_outlines(partition)
    assignments.use_standing_proposal(partition)
    flow.settle(partition)
    searches.begin(partition)
    readings.begin(partition)
    quotas.recount(partition, partition.pending.applications)
    metering.recount(partition, partition.pending.applications)
    pending, partition.pending = partition.pending, Pending()
    partition.receipts.clear()
    for application in pending.applications:
        application.revision += 1
        time_left.refresh(partition, application)
    outgoing = [Outgoing(routes.gateway(gateway), Orders(orders)) for gateway, orders in pending.orders.items()]
    hints: list[Outgoing] = []
    # Ahead of the demand, so that the jobs which it brings find their plan.
    (outgoing if pending.answers else hints).extend(outlines)
    if demand := _demand(partition, pending.answers):
        # Whatever the scheduler proposes is checked again. Its answers, though, name assignments that must exist.
        (outgoing if pending.answers else hints).append(Outgoing(routes.SCHEDULER, demand))
    if pending.applications:
        statuses = [application.status() for application in pending.applications]
        outgoing.append(Outgoing(routes.WATCHERS, ApplicationsChanged(statuses, dict(_only_jobs(pending)))))
    if pending.erasures:
        outgoing.append(Outgoing(routes.WATCHERS, ApplicationsDeleted([each.application for each in pending.erasures])))
    for start in range(0, len(pending.unpinned), MAX_HASHES_PER_REQUEST):
        outgoing.append(Outgoing(routes.WAREHOUSES, Unpin(pending.unpinned[start : start + MAX_HASHES_PER_REQUEST])))
    outgoing += (Outgoing(routes.WAREHOUSES, Prune(each.holder, keep)) for each, keep in pending.pruned.items())
    return Changes(
        list(records.changed_records(partition, pending)),
        list(records.history_chunks(pending)),
        outgoing + pending.outgoing,
        hints,
        pending.erasures,
        pending.history,
        [(application, note) for (application, _), notes in pending.notes.items() for note in notes],
        plannings=pending.plannings,
    )


def _demand(partition: Partition, answers: list[Answer]) -> Demand | None:
    backlogs, whole = partition.backlogs, partition.backlogs.tell_all
    # While nothing is queued, what users have running decides nothing, and can wait.
    if not (answers or backlogs.has_news or (partition.usage.untold and backlogs)):
        return None
    partition.demand_version += 1
    news = backlogs.take_news()
    users = partition.usage.take_news(partition.now.wall, (each.shape.owner for each in news), whole=whole)
    waiting = {each.shape.owner for each in news if each.at_most is not None}
    for figures in (each for each in users if each.user in waiting):
        figures.paces = partition.predictor.take_paces(figures.user, anyway=whole)
    return Demand(partition.number, (partition.epoch, partition.demand_version), news, answers, users, whole)


def _only_jobs(pending: Pending) -> Iterator[tuple[str, JobStatus]]:
    """Only where this batch has all of the job's history, and nothing can be added to it."""
    room = BATCH_BYTES
    for application in pending.applications:
        past = pending.history.get(application.id, [])
        is_lone = application.next_job == len(past) == len(application.steps) == 1
        if is_lone and application.state is ApplicationState.SUCCEEDED:
            (step,) = application.steps.values()
            draft = job_views.draft_job(application, Target(application.id, job=0))
            size = draft.size + past[0].attempt.approximate_bytes()
            if step.jobs.tally(0, Tally.ATTEMPTS) == 1 and size < min(room, _SMALL_RESULT_BYTES):
                room -= size
                yield str(application.id), job_views.complete(draft, past).jobs[0]


def _on_tick(partition: Partition, tick: Tick) -> None:
    liveness.on_tick(partition)
    overstays.on_tick(partition)
    quarantine.on_tick(partition)
    voting.on_tick(partition)
    checkpoints.on_tick(partition)
    stragglers.on_tick(partition)
    patrols.on_tick(partition)
    flow.on_tick(partition)
    budgets.on_tick(partition)
    planning.on_tick(partition)
    visit_orders.on_tick(partition)
    metering.on_tick(partition)
    heads = partition.backlogs.heads()
    if in_use := {step.module.full_reference: len(step.module.builds) for step in heads if step.module}:
        partition.send(routes.partition(GRID_PARTITION), ModulesInUse(partition.number, in_use))
    partition.pending.ticked = True
    partition.backlogs.tell_all = True


_HANDLERS: dict[type[Message], Callable[[Partition, Any], object]] = {
    Submit: actions.on_submit,
    FindSubmitted: actions.find_submitted,
    Act: actions.on_act,
    ShareApplication: sharing.on_share,
    Delete: deletion.on_delete,
    OrderVisits: visit_orders.on_orders,
    QueueLimits: quotas.on_limits,
    Expire: deletion.on_expire,
    ModuleExtended: actions.on_module_extended,
    findings.Found: flow.on_found,
    readings.Read: stages.on_read,
    reuse.Recalled: reuse.on_recalled,
    Proposals: assignments.on_proposals,
    Reports: attempts.on_reports,
    Undeliverable: attempts.on_undeliverable,
    Announcement: liveness.on_announcement,
    SocketsClosed: liveness.on_notice,
    GatewayLost: liveness.on_notice,
    SessionsUnheard: liveness.on_notice,
    OutlineWanted: planning.on_outline_wanted,
    Planned: planning.on_planned,
    Amend: service_levels.on_amend,
    Appraised: service_levels.on_appraised,
    Granted: service_levels.on_granted,
    service_levels.LevelAlarm: service_levels.on_alarm,
    PostLedger: accounting.on_post,
    budgets.BudgetAlarm: budgets.on_alarm,
    Tick: _on_tick,
}
