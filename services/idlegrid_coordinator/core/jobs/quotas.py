"""The quota on queued jobs, in a users' partition. A job counts from when it is known until it ends."""

from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.changes import Record, encoded
from idlegrid_coordinator.core.state.job_table import UNSUCCESSFUL, Phase
from idlegrid_coordinator.core.state.opening import Fault
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.selection import Selection
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.errors import ForbiddenError
from idlegrid_model.quotas import QueueLimits, too_many_jobs
from idlegrid_model.states import Reason

RECORD_PREFIX = "queue-limits/"


def on_limits(partition: Partition, limits: QueueLimits) -> None:
    if limits != partition.queue_limits:
        partition.queue_limits = limits
        partition.pending.records.append(Record(f"{RECORD_PREFIX}{partition.number}", encoded(limits), live=True))


def queued(partition: Partition, user: str) -> int:
    partition.recount(partition.pending.applications)
    return partition.unfinished[user]


def check(partition: Partition, user: str, more: int) -> None:
    if refusal := _refusal(partition, user, more):
        raise ForbiddenError(refusal)


def check_retry(partition: Partition, application: Application, selection: Selection) -> None:
    """What was skipped for want of those jobs comes back with them."""
    if _limit(partition, application.owner) is None:
        return
    whole = {step for step, span in selection if span == step.jobs.everything}
    more = sum(step.jobs.counts.among(UNSUCCESSFUL) for step in whole)
    more += sum(1 for step, span in selection if step not in whole for _ in step.jobs.positions(span, UNSUCCESSFUL))
    more += sum(
        step.jobs.counts[Phase.SKIPPED] for step in application.ordered if not (step in whole or step.is_settled)
    )
    check(partition, application.owner, more)


def fault(partition: Partition, step: StepRun, jobs: int) -> Fault | None:
    """Of jobs that become known while an application runs. The one that stood for them has been counted."""
    refusal = _refusal(partition, step.application.owner, jobs - 1)
    return (
        Fault(Reason.OVER_QUOTA, f"{refusal}; then `idlegrid retry {step.application.id}` goes on") if refusal else None
    )


def _refusal(partition: Partition, user: str, more: int) -> str | None:
    if more <= 0 or (most := _limit(partition, user)) is None:
        return None
    now = queued(partition, user)
    return too_many_jobs(user, now, more, most) if now + more > most else None


def _limit(partition: Partition, user: str) -> int | None:
    return partition.queue_limits.users.get(user, partition.queue_limits.default)
