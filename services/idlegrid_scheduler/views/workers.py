"""The list of workers."""

from idlegrid_classad import Budget, BudgetSpentError, ClassAd, Special, parse
from idlegrid_model.errors import InvalidError
from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkersQuery, WorkerStatus
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.masters import master_of
from idlegrid_scheduler.views.flocks import flock_statuses
from idlegrid_scheduler.views.states import cpus_in_use, known_workers, restraint_on, state_of
from idlegrid_scheduler.workers import Worker

_CONSTRAINT_STEPS = 500_000


def list_workers(pool: Pool, query: WorkersQuery | None = None) -> list[WorkerStatus]:
    """Flocks come last. They have no ad to meet a constraint, and no group."""
    fleet, query, flocks = pool.fleet, query or WorkersQuery(), flock_statuses(pool)
    workers = [worker for worker in known_workers(fleet) if _is_wanted(fleet, worker, query)]
    if query.constraint is not None:
        workers = _meeting(fleet, query.constraint, workers)
    workers.sort(key=lambda worker: worker.name)
    if query.order == "busiest":
        workers.sort(key=lambda worker: -cpus_in_use(fleet, worker))
    wanted: list[Worker | WorkerStatus] = [*workers, *(each for each in flocks if _is_wanted_flock(each, query))]
    listed = wanted[query.offset :][: query.limit]
    return [_status(fleet, each, brief=query.brief) if isinstance(each, Worker) else each for each in listed]


def _is_wanted(fleet: Fleet, worker: Worker, query: WorkersQuery) -> bool:
    return (
        query.name in (None, worker.name)
        and query.group in (None, worker.offer.ad.group)
        and (query.master is None or (fleet.is_online(worker) and query.master == master_of(worker)))
        and (query.search is None or query.search.casefold() in worker.name.casefold())
        and (query.state is None or query.state is state_of(fleet, worker))
    )


def _is_wanted_flock(flock: WorkerStatus, query: WorkersQuery) -> bool:
    return (
        query.name in (None, flock.name)
        and query.group is query.constraint is query.master is None
        and (query.search or "").casefold() in flock.name.casefold()
        and query.state in (None, flock.state)
    )


def _meeting(fleet: Fleet, constraint: str, workers: list[Worker]) -> list[Worker]:
    expression, budget = parse(constraint), Budget(_CONSTRAINT_STEPS)
    try:
        return [worker for worker in workers if expression.holds(_listed_ad(fleet, worker), budget=budget)]
    except BudgetSpentError:
        raise InvalidError("the constraint takes too long to evaluate for every worker; make it simpler") from None


def _listed_ad(fleet: Fleet, worker: Worker) -> ClassAd:
    return ClassAd({"State": state_of(fleet, worker).value}) | worker.party.ad


def _attributes(classad: ClassAd) -> dict[str, object]:
    values = {name: classad.constant(name) for name in classad}
    return {
        name: str(classad[name]) if value is None else value
        for name, value in values.items()
        if not isinstance(value, Special)
    }


def _status(fleet: Fleet, worker: Worker, *, brief: bool) -> WorkerStatus:
    ad, state = worker.offer.ad, state_of(fleet, worker)
    return WorkerStatus(
        name=ad.name,
        state=state,
        platform=ad.platform,
        version=ad.version,
        last_seen=worker.last_seen,
        cpus=ad.cpus,
        memory=ad.memory,
        gpus=ad.gpus,
        group=ad.group,
        running=0 if state is WorkerState.OFFLINE else worker.offer.capacity.running,
        only_user=ad.only_user,
        busy_cpus=cpus_in_use(fleet, worker),
        attributes={} if brief else _attributes(_listed_ad(fleet, worker)),
        message=restraint_on(fleet, worker),
        flag=fleet.flag_on(worker),
    )
