"""Counting CPUs for the book of reservations, a slice at a time between rounds."""

import math
from collections import Counter, defaultdict

from idlegrid_classad.matching import members
from idlegrid_model import routes
from idlegrid_model.booking import Census, Cohort, Need, TakeCensus
from idlegrid_model.ids import GRID_PARTITION
from idlegrid_model.messages import Outgoing
from idlegrid_model.shapes import Shape
from idlegrid_model.states import WorkerState
from idlegrid_planning.work import Meter, Sliced
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.wants import Want
from idlegrid_scheduler.workers import Worker

# A scheduler that has just begun has yet to hear from the workers, which redial within this.
WARM_UP = 3.5

# Workers that are still being matched after so long are left out.
_PATIENCE = 2.0
_UNITS_TO_WANT = 200
_UNITS_A_WORKER = 4


class CensusTaker:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._question: TakeCensus | None = None
        self._counting: Sliced[Census] | None = None
        self._due = self._now = 0.0

    def ask(self, question: TakeCensus, now: float, active_since: float) -> None:
        """The book has only one question out, and repeats it."""
        if self._question is None or question.serial != self._question.serial:
            self._question, self._counting = question, self._count(question)
            self._due = max(now, active_since + WARM_UP)

    def next_work(self) -> float:
        return math.inf if self._counting is None else self._due

    def work(self, now: float) -> list[Outgoing]:
        if self._counting is None or now < self._due:
            return []
        self._now = now
        try:
            next(self._counting)
        except StopIteration as stop:
            self._question = self._counting = None
            return [Outgoing(routes.partition(GRID_PARTITION), stop.value)]
        except Exception:
            self._question = self._counting = None
            raise
        return []

    def _count(self, question: TakeCensus) -> Sliced[Census]:
        meter, fleet, jobs = Meter(), self._pool.fleet, self._pool.queue.side
        wants = yield from self._match(question.needs, meter)
        # These are of one moment, since a slot may be another's after any pause.
        partners = [jobs.partners(want.slot) for want in wants]
        too_costly = [place for place, want in enumerate(wants) if jobs.is_too_costly(want.slot)]
        workers, connected = dict(fleet.by_slot), fleet.connected
        census = Census(question.serial, [], {}, too_costly)
        left_out: defaultdict[int, Counter[str]] = defaultdict(Counter)
        # A worker that has restarted may have two sessions for a moment, but it has its CPUs only once.
        counted: set[str] = set()
        for slots, places in (yield from _alike(partners, meter)).items():
            by_group, by_state = dict[str | None, Cohort](), Counter[str]()
            for slot in members(slots):
                worker = workers[slot]
                if state := _absence(fleet, worker) if connected >> slot & 1 else WorkerState.OFFLINE:
                    by_state[state.value] += worker.offer.ad.cpus
                elif worker.name not in counted:
                    counted.add(worker.name)
                    group = worker.offer.ad.group
                    _add(by_group.get(group) or by_group.setdefault(group, Cohort(group, 0, places)), worker)
                if meter.spend(_UNITS_A_WORKER):
                    yield
            census.cohorts += by_group.values()
            for place in places if by_state else ():
                left_out[place] += by_state
        census.left_out = dict(left_out)
        return census

    def _match(self, needs: list[Need], meter: Meter) -> Sliced[list[Want]]:
        """The rounds between its slices do the matching."""
        pool, shapes = self._pool, [Shape(need.owner, requirements=need.requirements) for need in needs]
        for shape in shapes:
            while not pool.queue.can_want(shape):
                yield
            pool.queue.want(shape, self._now)
            if meter.spend(_UNITS_TO_WANT):
                yield
        began = self._now
        while True:
            wants = [pool.queue.want(shape, self._now) for shape in shapes]
            is_done = pool.table.is_settled or self._now - began > _PATIENCE
            if is_done and not any(pool.queue.side.is_pending(want.slot) for want in wants):
                return wants
            yield


def _alike(partners: list[int], meter: Meter) -> Sliced[dict[int, list[int]]]:
    """The workers in sets that meet the same needs, each with the places of those."""
    places_of: defaultdict[int, list[int]] = defaultdict(list)
    for place, slots in enumerate(partners):
        places_of[slots].append(place)
    sets: dict[int, list[int]] = {}
    for slots, places in places_of.items():
        rest = slots
        for old in [old for old in sets if old & slots]:
            met = sets.pop(old)
            sets[old & slots] = met + places
            if old & ~slots:
                sets[old & ~slots] = met
            rest &= ~old
        if rest:
            sets[rest] = places
        if meter.spend(len(sets)):
            yield
    return sets


def _add(cohort: Cohort, worker: Worker) -> None:
    cohort.cpus += worker.offer.ad.cpus
    for load in worker.offer.capacity.loads:
        if load.reservation is not None:
            cohort.occupied[load.reservation] = cohort.occupied.get(load.reservation, 0) + load.cpus


def _absence(fleet: Fleet, worker: Worker) -> WorkerState | None:
    """Why a connected worker cannot be counted on. Its group's hours are for the book, which knows the time."""
    if restriction := fleet.restriction_on(worker):
        return restriction.state
    capacity = worker.offer.capacity
    if capacity.draining:
        return WorkerState.DRAINING
    return capacity.withheld.state if capacity.withheld else None
