"""What a coordinator tells operators of its work: metrics, and log lines that name the jobs."""

from collections import defaultdict

from prometheus_client import Counter, Gauge, Histogram
from structlog.typing import FilteringBoundLogger

from idlegrid_coordinator.core.state.changes import Changes
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_model.ids import job_id
from idlegrid_model.messages import Orders, Outvoted, Quarantine
from idlegrid_model.protocol import Assignment
from idlegrid_model.states import Outcome

OWNED = Gauge("idlegrid_partitions_owned", "Partitions that this coordinator owns")
LOADS = Counter("idlegrid_partition_loads", "Times that a partition was loaded from the database")
DEAD_LETTERS = Counter("idlegrid_dead_letters", "Notices of workers that may be lost", ["notice"])
COMMIT_SECONDS = Histogram(
    "idlegrid_commit_seconds", "Time to journal a batch", buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
)
_attempts = Counter("idlegrid_attempts", "Attempts that ended", ["outcome"])
_ATTEMPTS = {outcome: _attempts.labels(outcome) for outcome in Outcome}
_PLANS = Counter("idlegrid_plans", "Plans that applications were given; one with two causes counts for each", ["cause"])


def tell_of(changes: Changes, log: FilteringBoundLogger) -> None:
    """Once they are committed."""
    for application, pasts in changes.ended.items():
        _tell_of_attempts(application, pasts, log)
    for application, note in changes.notes:
        if note.user or note.jobs:
            jobs = [job_id(application, job) for job in note.jobs]
            log.info(f"jobs {note.event}", application=str(application), step=note.step, jobs=jobs, user=note.user)
    for application, event in changes.plannings:
        for cause in [cause.kind.value for cause in event.causes] or ["first"]:
            _PLANS.labels(cause).inc()
        log.info(
            f"application {event.event}",
            application=str(application),
            cause=event.message,
            seconds_left=event.seconds_left,
        )
    for erasure in changes.erasures:
        if erasure.jobs is None:
            log.info("application deleted", application=str(erasure.application), user=erasure.by)
    for _, message in changes.outgoing:
        if isinstance(message, Quarantine):
            log.warning("worker quarantined", worker=message.worker, cause=message.cause)
        elif isinstance(message, Outvoted):
            log.warning("worker outvoted", worker=message.worker, jobs=[message.job], again=message.again)
        for session, order in message.orders if isinstance(message, Orders) else ():
            if isinstance(order, Assignment):
                log.info(
                    "jobs assigned", jobs=[job_id(order.application, task.job) for task in order.tasks], session=session
                )


def _tell_of_attempts(application: int, pasts: list[PastAttempt], log: FilteringBoundLogger) -> None:
    alike: defaultdict[tuple[Outcome | None, str], list[str]] = defaultdict(list)
    for past in pasts:
        if past.reused_from is None:
            alike[past.attempt.outcome, past.attempt.worker].append(job_id(application, past.job))
    if reused := [job_id(application, past.job) for past in pasts if past.reused_from is not None]:
        log.info("results reused", jobs=reused)
    for (outcome, worker), jobs in alike.items():
        if outcome is not None:
            _ATTEMPTS[outcome].inc(len(jobs))
        log.info("attempts ended", jobs=jobs, outcome=outcome, worker=worker)
