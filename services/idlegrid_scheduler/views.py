"""Workers as users see them."""

from collections import Counter

from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkerStatus
from idlegrid_scheduler.pool import Pool, Worker


def list_workers(pool: Pool) -> list[WorkerStatus]:
    online = [_status(pool, worker, state_of(pool, worker)) for worker in pool.workers.values()]
    names = {status.name for status in online}
    offline = [_status(pool, worker, WorkerState.OFFLINE) for name, worker in pool.offline.items() if name not in names]
    return sorted(online + offline, key=lambda status: status.name)


def count_workers(pool: Pool) -> dict[str, int]:
    counts = Counter(state_of(pool, worker) for worker in pool.workers.values())
    counts[WorkerState.OFFLINE] = len(pool.offline)
    return {state: counts[state] for state in WorkerState}


def count_cpus(pool: Pool) -> dict[str, int]:
    """Free CPUs count only on workers that may be given jobs."""
    offers = [worker.offer for worker in pool.workers.values()]
    return {
        "busy": sum(max(0, offer.ad.cpus - offer.capacity.free_cpus) for offer in offers),
        "free": sum(worker.offer.capacity.free_cpus for worker in pool.hungry),
    }


def state_of(pool: Pool, worker: Worker) -> WorkerState:
    if (restriction := pool.restricted.get(worker.offer.ad.name)) is not None:
        return restriction.state
    capacity = worker.offer.capacity
    if capacity.draining:
        return WorkerState.DRAINING
    return WorkerState.BUSY if capacity.running else WorkerState.IDLE


def _status(pool: Pool, worker: Worker, state: WorkerState) -> WorkerStatus:
    ad = worker.offer.ad
    return WorkerStatus(
        name=ad.name,
        state=state,
        platform=ad.platform,
        version=ad.version,
        last_seen=worker.last_seen,
        cpus=ad.cpus,
        memory=ad.memory,
        running=0 if state is WorkerState.OFFLINE else worker.offer.capacity.running,
        only_user=ad.only_user,
        attributes=ad.attributes,
        message=pool.restricted[ad.name].message if ad.name in pool.restricted else None,
    )
