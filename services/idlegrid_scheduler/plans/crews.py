"""The workers that a plan may use: those that match its steps, and no more of them than it can keep busy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from operator import or_
from statistics import median

from idlegrid_classad.matching import members
from idlegrid_model.outlines import Outline
from idlegrid_model.predictions import mips_of
from idlegrid_model.shapes import Shape
from idlegrid_planning.work import Sliced
from idlegrid_scheduler.choices import suited_to
from idlegrid_scheduler.fleet import Fleet
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.resources import cpus_of
from idlegrid_scheduler.workers import Worker

# Of more CPUs than this, a sample stands for all.
_MOST_CPUS = 512
_SHAPES_A_SLICE = 16
_WORKERS_A_SLICE = 2000
_WANTS_ASKED = 64


@dataclass(eq=False, slots=True)
class Crew:
    """The workers for some of the shapes."""

    workers: list[Worker]
    scale: int
    """How many workers each of them stands for."""

    slowest: float
    """A newcomer is of use only if it is faster than this."""


@dataclass(slots=True)
class Crews:
    usable: int
    """The fleet's, when they were chosen."""

    demand: int
    """How many CPUs the outline could use at once, at the very most."""

    by_shape: list[Crew] = field(default_factory=list)
    is_contested: bool = False

    def workers(self) -> list[Worker]:
        return list(dict.fromkeys(worker for crew in dict.fromkeys(self.by_shape) for worker in crew.workers))


def speed_of(worker: Worker, outline: Outline) -> float:
    return outline.paces.speed(worker.name, mips_of(worker.offer.ad))


def has_room_for(crew: Crew, shape: Shape) -> bool:
    ranks = sum(worker.offer.ad.cpus // shape.cpus for worker in crew.workers)
    return bool(crew.workers) and (crew.scale > 1 or ranks >= shape.ranks)


def calibrate(outline: Outline, fleet: Fleet) -> None:
    """A partition knows what a typical worker is only by those that it has been offered, which may be none or few."""
    paces, before = outline.paces, outline.paces.typical_mips
    if before is None or (outline.goal is not None and outline.goal.choice is None):
        paces.typical_mips = median([mips for _, mips, _ in sample_of(fleet) if mips] or [0.0]) or before
    if before and paces.typical_mips:
        for part in (each for each in outline.parts if each.is_timed):
            part.seconds *= before / paces.typical_mips


def sample_of(fleet: Fleet) -> list[tuple[str, float | None, int]]:
    """Names, Mips and CPUs."""
    sample = islice(fleet.online.values(), 0, None, 1 + len(fleet.online) // _MOST_CPUS)
    return [(worker.name, mips_of(worker.offer.ad), worker.offer.ad.cpus) for worker in sample]


def choose(pool: Pool, outline: Outline, clock: Callable[[], float]) -> Sliced[Crews]:
    demand = sum(
        min(part.jobs, part.max_running or part.jobs) * cpus_of(outline.shapes[part.shape]) for part in outline.parts
    )
    crews, known = Crews(pool.fleet.usable, demand), dict[int, Crew]()
    worked = 0
    for partners in partners_of(pool, outline.shapes, clock):
        if partners is None or worked > _WORKERS_A_SLICE:
            worked = 0
            yield
        if partners is not None:
            if (eligible := partners & crews.usable & pool.fleet.usable) not in known:
                known[eligible] = _crew(list(pool.fleet.among(eligible)), outline, demand)
                worked += eligible.bit_count()
            crews.by_shape.append(known[eligible])
    crews.is_contested = _is_contested(pool, crews.workers(), outline.application)
    return crews


def partners_of(pool: Pool, shapes: list[Shape], clock: Callable[[], float]) -> Iterator[int | None]:
    """The workers that match each shape in turn, with None wherever it is time to pause."""
    queue, unread = pool.queue, iter(shapes)
    while batch := list(islice(unread, _SHAPES_A_SLICE)):
        for shape in batch:
            while not queue.can_want(shape):
                yield None
            queue.want(shape, clock())
        while True:
            wants = [queue.want(shape, clock()) for shape in batch]
            pool.settle(clock())
            if not any(queue.side.is_pending(want.slot) for want in wants):
                break
            yield None
        yield from [queue.side.partners(want.slot) for want in wants]
        if len(batch) == _SHAPES_A_SLICE:
            yield None


def _is_contested(pool: Pool, workers: list[Worker], application: int) -> bool:
    wants = reduce(or_, (suited_to(pool, worker) for worker in workers if pool.fleet.is_usable(worker)), 0)
    wants &= ~pool.queue.flocked
    backlogs = (pool.queue.wants[slot].backlog for slot in islice(members(wants), _WANTS_ASKED))
    return any({each.oldest_application, *(id for id, _, _ in each.steps)} != {application} for each in backlogs)


def _crew(eligible: list[Worker], outline: Outline, demand: int) -> Crew:
    eligible.sort(key=lambda worker: (-speed_of(worker, outline), worker.name))
    chosen, cpus, free = [], 0, 0
    widest_rank = max((shape.cpus for shape in outline.shapes if shape.ranks), default=1)
    for worker in eligible:
        if free >= demand:
            break
        chosen.append(worker)
        cpus += min(worker.offer.ad.cpus, demand)
        free += worker.free.cpus - worker.free.cpus % widest_rank
    scale = max(1, min(len(chosen), math.ceil(cpus / _MOST_CPUS)))
    return Crew(chosen[::scale], scale, speed_of(chosen[-1], outline) if chosen and free >= demand else 0.0)
