"""Following plans. When it is an application's turn, its plan says which of its jobs goes, and to which worker.

Whose turn it is has been decided before. A job passes up a free worker only while nothing else could use it.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat, takewhile
from typing import NamedTuple

from idlegrid_classad.matching import members
from idlegrid_model.messages import StepKey
from idlegrid_model.outlines import Part
from idlegrid_model.timing import LONGEST_WAIT, LOOKAHEAD
from idlegrid_scheduler.gathering import likely_start
from idlegrid_scheduler.plans.crews import speed_of
from idlegrid_scheduler.plans.followed import FollowedPlan, Sent, Stint, Wait
from idlegrid_scheduler.plans.layouts import time_left
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.resources import slots
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

# In one round. Where there are more, which goes where matters little, and the rest go unplanned.
_JOBS_STEERED = 256
_WANTS_COMPARED = 256

# A job compares so many workers, until the more urgent ones of the round have used up its comparisons.
_WORKERS_COMPARED, _FEWEST_COMPARED = 64, 3
_COMPARISONS = 1024


class Pick(NamedTuple):
    plan: FollowedPlan
    want: Want
    stint: Stint
    step: StepKey
    worker: Worker


class _Ready(NamedTuple):
    """A step's jobs that are queued, and not yet proposed."""

    want: Want
    part: Part
    jobs: int


class _Option(NamedTuple):
    worker: Worker
    start: float
    end: float
    finish: float
    """Of the application, as far as this job decides it."""


@dataclass(slots=True)
class _Allowance:
    left: int = _COMPARISONS


class Steering:
    """For one round."""

    def __init__(self, pool: Pool, now: float) -> None:
        self._pool, self._now = pool, now
        self._picks: dict[tuple[FollowedPlan, int], Iterator[Pick]] = {}
        self._long_first: dict[Want, int] = {}
        self._comparisons = _Allowance()

    def pick(self, want: Want) -> Pick | None:
        """None if its jobs are to go unplanned, as MPI jobs do, or else are in `pool.waits`."""
        if want.shape.ranks or (plan := self._plan_of(want)) is None or not _with_room(self._pool, want):
            return None
        key = (plan, want.shape.priority)
        if key not in self._picks:
            self._picks[key] = _Turn(self._pool, plan, self._ready(plan, want), self._now, self._comparisons).picks()
        return next(self._picks[key], None)

    def note(self, pick: Pick) -> None:
        pick.plan.note(Sent(pick.step[1], pick.worker.name, self._now), pick.stint)

    def allows_ahead(self, want: Want, worker: Worker) -> bool:
        """Short jobs would keep the CPUs from coming free for a long one that the plan puts first."""
        if want not in self._long_first and (plan := self._plan_of(want)) is not None:
            ready = self._ready(plan, want)
            first = max(ready, key=lambda each: next(_stints(plan, each, ready)).urgency, default=None)
            is_long = first is not None and first.part.seconds >= LOOKAHEAD
            self._long_first[want] = self._pool.queue.side.partners(first.want.slot) if first and is_long else 0
        return not self._long_first.get(want, 0) & worker.bit

    def _plan_of(self, want: Want) -> FollowedPlan | None:
        """That of the oldest application with such jobs."""
        for (application, _), _ in want.unproposed_by_step():
            plan = self._pool.plans.get(application)
            return plan if plan is not None and plan.stints else None
        return None

    def _ready(self, plan: FollowedPlan, first: Want) -> list[_Ready]:
        """Those of the same priority, unless an older application has such jobs."""
        queue, ready = self._pool.queue, []
        others = members(first.user.bits & queue.itemised & queue.active & ~first.bit)
        for want in (first, *map(queue.wants.__getitem__, islice(others, _WANTS_COMPARED))):
            for (application, step), jobs in (
                want.unproposed_by_step() if want.shape.priority == first.shape.priority else ()
            ):
                if application != plan.application:
                    break
                if step in plan.stints and not want.shape.ranks:
                    ready.append(_Ready(want, plan.parts[step], jobs))
        return ready


class _Turn:
    """An application's queued jobs meet the free workers, the most urgent first."""

    def __init__(
        self, pool: Pool, plan: FollowedPlan, ready: list[_Ready], now: float, comparisons: _Allowance
    ) -> None:
        self._pool, self._course, self._ready, self._now = pool, plan, ready, now
        self._comparisons = comparisons
        planned = dict.fromkeys((each.want for each in ready), 0)
        for each in ready:
            planned[each.want] += each.jobs
        is_whole = sum(planned.values()) <= _JOBS_STEERED
        self._own = sum(want.bit for want, jobs in planned.items() if is_whole and jobs >= want.unplaced)
        """The wants that have no other jobs than these."""

    def picks(self) -> Iterator[Pick]:
        pool, plan = self._pool, self._course
        queues = [zip(_stints(plan, each, self._ready), repeat(each), strict=False) for each in self._ready]
        waits: list[tuple[Want, Wait]] = []
        for stint, ready in islice(heapq.merge(*queues, key=lambda job: -job[0].urgency), _JOBS_STEERED):
            if not pool.fleet.with_cpus:
                return
            match self._place(ready, stint) if ready.want.placeable > 0 else None:
                case Worker() as worker:
                    yield Pick(plan, ready.want, stint, (plan.application, ready.part.step), worker)
                case Wait() as wait:
                    waits.append((ready.want, wait))
        # A job whose worker has gone to a later one waits like any other.
        for want, wait in sorted(waits, key=lambda each: -each[1].until):
            if self._fitting(want, None):
                plan.waiting_since.setdefault(wait.step, self._now)
                pool.waits[want] = wait

    def _place(self, ready: _Ready, stint: Stint) -> Worker | Wait | None:
        """The choices are compared by when each would let the application end."""
        pool, (want, part, _), planned, now = self._pool, ready, stint.worker, self._now
        if planned and not (pool.fleet.is_usable(planned) and pool.queue.side.partners(want.slot) & planned.bit):
            planned = None
        if not (fitting := self._fitting(want, planned)):
            return None
        best = min((self._at_once(part, stint, worker) for worker in fitting), key=lambda each: (each.finish, each.end))
        if planned is None or not self._may_wait(ready, planned, fitting):
            return best.worker
        later = self._in_turn(ready, stint, planned)
        # So a bad guess costs no more than the job was thought to take.
        until = self._course.waiting_since.get(part.step, now) + min(LONGEST_WAIT, best.end - now)
        is_worth_it = now < later.start < until and later.finish < best.finish
        return Wait(part.step, planned.name, later.start, until) if is_worth_it else best.worker

    def _fitting(self, want: Want, planned: Worker | None) -> list[Worker]:
        free = _with_room(self._pool, want)
        first = [planned] if planned and planned.bit & free else []
        most = _WORKERS_COMPARED if self._comparisons.left > 0 else _FEWEST_COMPARED
        workers = dict.fromkeys(chain(first, islice(self._pool.fleet.among(free), most)))
        self._comparisons.left -= len(workers)
        return [worker for worker in workers if slots(worker.room, want.need)]

    def _at_once(self, part: Part, stint: Stint, worker: Worker) -> _Option:
        """It delays the most urgent of the worker's own jobs that would otherwise have had a CPU."""
        end, cpus = self._now + self._seconds(part, worker), worker.room.cpus
        lanes = self._course.lanes.get(worker, ())
        heads = [next((each.urgency for each in lane if each is not stint), 0.0) for lane in lanes]
        return _Option(worker, self._now, end, end + max([stint.after, *heapq.nlargest(cpus, heads)[cpus - 1 :]]))

    def _in_turn(self, ready: _Ready, stint: Stint, worker: Worker) -> _Option:
        ahead = sum(each.seconds for each in takewhile(lambda each: each is not stint, stint.lane))
        start = self._room_at(worker, ready.want) + ahead
        end = start + self._seconds(ready.part, worker)
        return _Option(worker, start, end, end + stint.urgency - stint.seconds)

    def _may_wait(self, ready: _Ready, planned: Worker, fitting: list[Worker]) -> bool:
        pool = self._pool
        if ready.part.is_guess or ready.want.party.rank is not None or planned.held_for is not None:
            return False
        rivals = pool.queue.active & ~self._own
        return not (rivals and any(pool.fleet.side.partners(worker.slot) & rivals for worker in (planned, *fitting)))

    def _room_at(self, worker: Worker, want: Want) -> float:
        """By the plan's figures if it runs nothing else, or else by its own."""
        plan, now, loads = self._course, self._now, worker.loads()
        if slots(worker.room, want.need):
            return now
        latest = plan.on_workers[worker.name][-len(loads) :]
        ends = [self._end_of(job, worker) for job in latest if job.step in plan.parts]
        if loads and len(ends) == len(loads) and all(load.cpus >= want.need.cpus for load in loads):
            return min(ends)
        return now + likely_start(worker.free, loads, want.need, now - worker.heard)

    def _end_of(self, job: Sent, worker: Worker) -> float:
        return self._now + time_left(self._seconds(self._course.parts[job.step], worker), self._now - job.at)

    def _seconds(self, part: Part, worker: Worker) -> float:
        outline = self._course.outline
        missing = sum(size for key, size in part.files if key not in worker.files)
        return part.seconds / speed_of(worker, outline) + missing / outline.paces.rate(worker.name)


def _with_room(pool: Pool, want: Want) -> int:
    """Those that it ranks highest, of the workers that seem to have room."""
    side = pool.queue.side
    workers = pool.fleet.rooms.at_least(want.need, side.partners(want.slot) & pool.fleet.with_cpus)
    return workers and side.best(want.slot, workers)


def _stints(plan: FollowedPlan, ready: _Ready, others: list[_Ready]) -> Iterator[Stint]:
    """One for each job. Those that the plan did not expect, as when they run again, are the most urgent of them."""
    stints = plan.stints[ready.part.step]
    if _follows_a_long_sweep(plan, ready, others):
        stints = []
    unexpected = ready.jobs - sum(stint.jobs for stint in stints[: ready.jobs])
    each = chain.from_iterable(repeat(stint, stint.jobs) for stint in stints[: ready.jobs])
    unplanned = Stint(None, 1, urgency=stints[0].urgency if stints else math.inf)
    return islice(chain(repeat(unplanned, unexpected), each), ready.jobs)


def _follows_a_long_sweep(plan: FollowedPlan, ready: _Ready, others: list[_Ready]) -> bool:
    """Until the end is near, items are finished and not only begun, whichever order the plan has."""
    if ready.part.leader is None:
        return False
    source = ready.part
    while source.leader is not None:
        source = plan.outline.parts[source.leader.part]
    return any(each.part is source and each.jobs > plan.cpus for each in others)
