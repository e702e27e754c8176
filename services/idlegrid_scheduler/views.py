"""Workers as users see them."""

from idlegrid_model.states import WorkerState
from idlegrid_model.views import WorkerStatus
from idlegrid_scheduler.pool import Pool, Worker


def list_workers(pool: Pool) -> list[WorkerStatus]:
    online = [_status(worker, _state(worker)) for worker in pool.workers.values()]
    names = {status.name for status in online}
    offline = [_status(worker, WorkerState.OFFLINE) for name, worker in pool.offline.items() if name not in names]
    return sorted(online + offline, key=lambda status: status.name)


def _state(worker: Worker) -> WorkerState:
    capacity = worker.offer.capacity
    if capacity.draining:
        return WorkerState.DRAINING
    return WorkerState.BUSY if capacity.running else WorkerState.IDLE


def _status(worker: Worker, state: WorkerState) -> WorkerStatus:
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
    )
