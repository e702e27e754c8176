"""Why a worker has CPUs with nothing to do."""

from collections import Counter

from idlegrid_classad import BudgetSpentError
from idlegrid_model.errors import NotFoundError
from idlegrid_model.explanations import Clause, Explanation
from idlegrid_model.states import Obstacle, WorkerState
from idlegrid_model.tokens import Caller
from idlegrid_model.units import format_size
from idlegrid_model.words import count, listing, suggestion
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.promotion.masters import absence_of
from idlegrid_scheduler.views.states import obstacle_on, restraint_on, state_of
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.why import refusals
from idlegrid_scheduler.why.bridges import explain_flock
from idlegrid_scheduler.workers import Worker

_CLAUSES_SHOWN = 10

_OUT_OF_USE = {
    WorkerState.OFFLINE: "it is not connected",
    WorkerState.DRAINING: "it is stopping, and takes no more jobs",
}


def explain_worker(pool: Pool, name: str, caller: Caller, now: float) -> Explanation:
    if name in pool.bridges.flocks:
        return explain_flock(pool, name)
    fleet = pool.fleet
    pool.settle(now)
    by_name = fleet.offline | {worker.name: worker for worker in fleet.online.values()}
    if (worker := by_name.get(name)) is None:
        raise NotFoundError(f"there is no worker {name!r}{suggestion(name, by_name)}")
    queued = [want for want in pool.queue.wants.values() if want.backlog.count]
    partners = fleet.side.partners(worker.slot)
    strangers = [want for want in queued if not want.bit & partners]
    refusing = refusals.examine((worker, want) for want in strangers)
    refused = [want for (_, want), failed in refusing.items() if failed]
    reason, message = _verdict(
        pool, worker, caller, [want for want in queued if want.bit & partners], strangers, refused
    )
    return Explanation(
        subject=name,
        reason=reason,
        message=message,
        workers=1,
        clauses=_unmet(pool, worker, [want for want in strangers if caller.may_manage(want.shape.owner)]),
        refusals=refusals.by_job(refusing),
    )


def _verdict(
    pool: Pool, worker: Worker, caller: Caller, suited: list[Want], strangers: list[Want], refused: list[Want]
) -> tuple[Obstacle, str]:
    fleet = pool.fleet
    if not fleet.usable & worker.bit:
        state = state_of(fleet, worker)
        restraint = None if state is WorkerState.OFFLINE else restraint_on(fleet, worker) or absence_of(worker)
        message = restraint or _OUT_OF_USE.get(state, "the scheduler has yet to hear the rules of its group")
        return obstacle_on(fleet, worker), message
    if fleet.side.is_too_costly(worker.slot):
        return Obstacle.TOO_COSTLY, "its Requirements or Rank take too long to evaluate; make them simpler"
    if worker.free.cpus < worker.idle.cpus:
        return Obstacle.RESERVED, "what is free on it is kept for a reservation's jobs"
    if worker.held_for is not None:
        job = f"a job of {_owner(worker.held_for, caller)}'s that needs {count(worker.held_need.cpus, 'CPU')}"
        return Obstacle.GATHERING, f"what comes free on it is being held for {job}"
    if not worker.free.cpus:
        if loads := worker.loads():
            return Obstacle.BUSY, f"it is not idle: it has {count(len(loads), 'job')}, and no free CPU"
        return Obstacle.UNAVAILABLE, "it offers no CPUs; its own log says why"
    if suited:
        return _why_not_these(worker, caller, suited)
    if not strangers:
        return Obstacle.NO_JOBS, "no job is queued"
    total, refusing = _jobs(strangers), _jobs(refused)
    if refusing == total:
        return Obstacle.REFUSED, f"it refuses all that is queued: {count(total, 'job')}"
    parts = [f"it refuses {refusing:,}"] * bool(refusing) + [
        f"it does not meet the requirements of {total - refusing:,}"
    ]
    return Obstacle.REQUIREMENTS, f"of the {count(total, 'queued job')}, {listing(parts)}"


def _why_not_these(worker: Worker, caller: Caller, suited: list[Want]) -> tuple[Obstacle, str]:
    if all(want.user.room <= 0 for want in suited):
        users = listing(sorted({_owner(want, caller) for want in suited}))
        return Obstacle.USER_LIMIT, f"the jobs that it could run belong to {users}, who may have no more running"
    if all(want.is_early for want in suited):
        return Obstacle.RESERVATION, "the jobs that it could run wait for their reservations to start"
    if all(want.placeable <= 0 for want in suited):
        return Obstacle.NO_JOBS, "all the jobs that it could run are being sent to workers"
    if all(want.shape.ranks for want in suited):
        return Obstacle.RANKS, "the jobs that it could run are MPI jobs that lack room elsewhere; ask why of one"
    free = worker.free
    left = f"{count(free.cpus, 'CPU')}, {format_size(free.memory)} of memory and {count(free.gpus, 'GPU')}"
    return Obstacle.BUSY, f"none of the {count(_jobs(suited), 'job')} that it could run fits in what is free: {left}"


def _unmet(pool: Pool, worker: Worker, wants: list[Want]) -> list[Clause]:
    """Only of jobs that the caller may see."""
    jobs: Counter[str] = Counter()
    for want in wants[: 10 * _CLAUSES_SHOWN]:
        for clause in () if pool.queue.side.is_too_costly(want.slot) else want.party.clauses:
            try:
                if not pool.queue.side.passing(want.slot, clause, worker.bit):
                    jobs[str(clause)] += want.backlog.count
            except BudgetSpentError:
                break
    return [
        Clause(expression=clause, matching_workers=0, hint=f"required by {count(number, 'queued job')}")
        for clause, number in jobs.most_common(_CLAUSES_SHOWN)
    ]


def _owner(want: Want, caller: Caller) -> str:
    return want.user.name if caller.may_manage(want.shape.owner) else "another user"


def _jobs(wants: list[Want]) -> int:
    return sum(want.backlog.count for want in wants)
