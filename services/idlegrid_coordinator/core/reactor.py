"""The way into a user partition's decisions, and the way out for their effects."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from idlegrid_coordinator.core.accounts import accounting, budgets, metering
from idlegrid_coordinator.core.cache import reuse, searches
from idlegrid_coordinator.core.htcondor import patrols, readings, stages
from idlegrid_coordinator.core.jobs import (
    actions,
    checkpoints,
    deletion,
    demand,
    losses,
    new_builds,
    proposals,
    quotas,
    reports,
    sharing,
    submitting,
)
from idlegrid_coordinator.core.jobs.seals import Trusted
from idlegrid_coordinator.core.levels import amending, choosing, service_levels
from idlegrid_coordinator.core.mpi import gangs
from idlegrid_coordinator.core.plans import planning
from idlegrid_coordinator.core.predictions import stragglers, time_left
from idlegrid_coordinator.core.quorum import voting
from idlegrid_coordinator.core.state.changes import Changes, Record
from idlegrid_coordinator.core.state.partition import Moment, Partition
from idlegrid_coordinator.core.state.pending import Pending
from idlegrid_coordinator.core.stored import loading, saving
from idlegrid_coordinator.core.views import lone_jobs
from idlegrid_coordinator.core.visits import visit_orders
from idlegrid_coordinator.core.workers import liveness, overstays, quarantine
from idlegrid_coordinator.core.workflows import findings, flow
from idlegrid_model import routes
from idlegrid_model.booking import Granted
from idlegrid_model.ledgers import PostLedger
from idlegrid_model.limits import MAX_HASHES_PER_REQUEST
from idlegrid_model.messages import (
    Announcement,
    ApplicationsChanged,
    ApplicationsDeleted,
    Expire,
    GatewayLost,
    Message,
    ModuleExtended,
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
from idlegrid_model.storage import Prune, Unpin
from idlegrid_model.visit_requests import OrderVisits


def load(number: int, epoch: int, now: Moment, live_records: Iterable[Record], trusted: Trusted = ()) -> Partition:
    partition = Partition(number, epoch, now)
    partition.trusted = trusted
    loading.restore(partition, live_records)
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
    """Ends a batch."""
    budgets.review(partition)
    service_levels.review(partition)
    outlines = planning.take_outlines(partition)
    proposals.use_standing_proposal(partition)
    flow.settle(partition)
    searches.begin(partition)
    readings.begin(partition)
    partition.recount(partition.pending.applications)
    pending, partition.pending = partition.pending, Pending()
    partition.receipts.clear()
    for application in pending.applications:
        application.revision += 1
        time_left.refresh(partition, application)

    orders = [Outgoing(routes.gateway(gateway), Orders(each)) for gateway, each in pending.orders.items()]
    # Outlines go first, so that the jobs which the demand brings find their plan.
    to_scheduler = [*outlines, *demand.take(partition, pending.answers)]
    # Whatever the scheduler proposes is checked again. Answers to it, though, name assignments that must exist.
    promises, hints = (to_scheduler, []) if pending.answers else ([], to_scheduler)
    return Changes(
        outgoing=[*orders, *promises, *_to_watchers(pending), *_to_warehouses(pending), *pending.outgoing],
        hints=hints,
        records=list(saving.changed_records(partition, pending)),
        history=list(saving.history_chunks(pending)),
        erasures=pending.erasures,
        ended=pending.history,
        notes=[(application, note) for (application, _), notes in pending.notes.items() for note in notes],
        plannings=pending.plannings,
    )


def _to_watchers(pending: Pending) -> Iterator[Outgoing]:
    if pending.applications:
        statuses = [application.status() for application in pending.applications]
        yield Outgoing(routes.WATCHERS, ApplicationsChanged(statuses, dict(lone_jobs.succeeded_in(pending))))
    if pending.erasures:
        yield Outgoing(routes.WATCHERS, ApplicationsDeleted([each.application for each in pending.erasures]))


def _to_warehouses(pending: Pending) -> Iterator[Outgoing]:
    for start in range(0, len(pending.unpinned), MAX_HASHES_PER_REQUEST):
        yield Outgoing(routes.WAREHOUSES, Unpin(pending.unpinned[start : start + MAX_HASHES_PER_REQUEST]))
    for application, keep in pending.pruned.items():
        yield Outgoing(routes.WAREHOUSES, Prune(application.holder, keep))


def _on_tick(partition: Partition, tick: Tick) -> None:
    gangs.on_tick(partition)
    liveness.on_tick(partition)
    overstays.on_tick(partition)
    quarantine.on_tick(partition)
    voting.on_tick(partition)
    checkpoints.on_tick(partition)
    stragglers.on_tick(partition)
    patrols.on_tick(partition)
    flow.on_tick(partition)
    budgets.on_tick(partition)
    service_levels.on_tick(partition)
    planning.on_tick(partition)
    visit_orders.on_tick(partition)
    metering.on_tick(partition)
    new_builds.on_tick(partition)
    partition.pending.ticked = True
    partition.backlogs.tell_all = True


_HANDLERS: dict[type[Message], Callable[[Partition, Any], object]] = {
    # The way of every job.
    Submit: submitting.on_submit,
    Proposals: proposals.on_proposals,
    Reports: reports.on_reports,
    # What else users do.
    FindSubmitted: submitting.find_submitted,
    Act: actions.on_act,
    ShareApplication: sharing.on_share,
    Delete: deletion.on_delete,
    Amend: amending.on_amend,
    # The shell's errands and alarms.
    findings.Found: flow.on_found,
    readings.Read: stages.on_read,
    reuse.Recalled: reuse.on_recalled,
    service_levels.LevelAlarm: service_levels.on_alarm,
    budgets.BudgetAlarm: budgets.on_alarm,
    # Workers that come and go.
    Undeliverable: losses.on_undeliverable,
    Announcement: liveness.on_announcement,
    SocketsClosed: liveness.on_notice,
    GatewayLost: liveness.on_notice,
    SessionsUnheard: liveness.on_notice,
    # Other services and partitions.
    OrderVisits: visit_orders.on_orders,
    QueueLimits: quotas.on_limits,
    Expire: deletion.on_expire,
    ModuleExtended: new_builds.on_module_extended,
    OutlineWanted: planning.on_outline_wanted,
    Planned: planning.on_planned,
    Appraised: choosing.on_appraised,
    Granted: service_levels.on_granted,
    PostLedger: accounting.on_post,
    Tick: _on_tick,
}
