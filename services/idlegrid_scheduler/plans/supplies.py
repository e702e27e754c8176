"""An outline and the workers that match it, in bulk: as the kinds and batches of which forecasts are made."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from statistics import fmean

from msgspec.structs import replace

from idlegrid_classad.matching import members
from idlegrid_model.goals import Goal, Room
from idlegrid_model.messages import Rules
from idlegrid_model.outlines import Outline, Part
from idlegrid_model.predictions import ASSUMED_SECONDS
from idlegrid_model.protocol import ANY_DISK
from idlegrid_model.shapes import Resources, Shape
from idlegrid_planning.forecasts import Batch, Fit, Kind
from idlegrid_planning.work import Sliced
from idlegrid_scheduler.hosting.admission import is_guest
from idlegrid_scheduler.plans import crews
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.resources import cpus_of, slots
from idlegrid_scheduler.workers import Worker

# Of the workers of one group that match the same shapes, so many stand for all.
_SAMPLE = 48
_WORKERS_A_SLICE = 2000
_WANTS_ASKED = 256
_SPEEDS_TO_AN_E = 10

# A job whose length is a guess is taken to be this many times as long as it has run, if that is more.
_AGES = 1.5
_INSTANT = 0.01


@dataclass(slots=True)
class _Stock:
    """Workers that are alike."""

    group: int
    fits: dict[int, Fit]
    """By shape."""

    speeds: list[float] = field(default_factory=list)
    workers: float = 0.0
    own: defaultdict[float, float] = field(default_factory=lambda: defaultdict(float))
    """When CPUs come free, of those that run the application's jobs and of the rest."""

    rest: defaultdict[float, float] = field(default_factory=lambda: defaultdict(float))


def unbound(shape: Shape) -> Shape:
    """It matches every worker that a service level could choose for it."""
    return replace(shape, groups=None, application=None)


def cpu_seconds(outline: Outline) -> float:
    shapes = outline.shapes
    return sum(each.jobs * each.seconds * cpus_of(shapes[each.shape]) for each in outline.parts)


class Supply:
    def __init__(self, pool: Pool, outline: Outline, goal: Goal, now: float, *, hopeful: bool = False) -> None:
        """If `hopeful`, jobs of unknown length are no longer than those that run have shown."""
        self.groups: list[str | None] = []
        """Kinds have their places in this."""

        self.doubts: dict[str, None] = {}
        """What it has assumed of others' jobs."""

        self._pool, self._outline, self._goal, self._now = pool, outline, goal, now
        self._rules = pool.fleet.rules or Rules((0, 0))
        self._drags, self._is_hopeful = dict(goal.drags), hopeful
        self._lengths: dict[str, float] = {}
        self._named: dict[str, Worker] = {}
        self._stocks: dict[object, _Stock] = {}
        self._delays: defaultdict[int, float] = defaultdict(float)
        self._stretches: dict[int, float] = {}
        self._own: defaultdict[str, list[tuple[Part, float]]] = defaultdict(list)
        for part in outline.parts:
            for job in part.running:
                self._own[job.worker].append((part, job.age))

    def survey(self, clock: Callable[[], float]) -> Sliced[None]:
        fleet, partners = self._pool.fleet, []
        for each in crews.partners_of(self._pool, list(map(unbound, self._outline.shapes)), clock):
            if each is None:
                yield
            else:
                partners.append(each)
        cells: defaultdict[tuple[str | None, tuple[int, ...]], list[Worker]] = defaultdict(list)
        for matching, shapes in _cells(partners, fleet.usable):
            for number, worker in enumerate(list(fleet.among(matching & fleet.usable)), 1):
                cells[worker.offer.ad.group, shapes].append(worker)
                if not number % _WORKERS_A_SLICE:
                    yield
        self._named = {each.name: each for workers in cells.values() for each in workers if each.name in self._own}
        self._lengths = {part.step: self._seconds(part) for part in self._outline.parts}
        for (group, shapes), workers in cells.items():
            sample = sorted(workers, key=lambda each: each.name)[:: math.ceil(len(workers) / _SAMPLE)]
            for worker in sample:
                self._add(worker, group, shapes, len(workers) / len(sample))
            if len(workers) > _SAMPLE:
                yield
        self._meet_rivals([worker for workers in cells.values() for worker in workers[:_SAMPLE]])

    def place_of(self, group: str | None) -> int:
        if group not in self.groups:
            self.groups.append(group)
        return self.groups.index(group)

    def cpus_in(self, group: int) -> int:
        stocks = (each for each in self._stocks.values() if each.group == group and each.fits)
        return round(sum(sum(each.own.values()) + sum(each.rest.values()) for each in stocks))

    def cpu_price(self, group: int) -> float:
        """For a second."""
        return self._rules.prices_of(self.groups[group]).of(Resources(cpus=1), 1.0)

    def kinds(self, rooms: Sequence[Room] = (), *, only_reserved: bool = False) -> list[Kind]:
        """Two for each stock: its CPUs that are reserved, and the rest."""
        left = [[self.place_of(room.group), room.start, float(room.cpus)] for room in rooms]
        kinds = []
        for stock in self._stocks.values():
            reserved, others = defaultdict[float, float](float), defaultdict[float, float](float)
            delay = self._delays[stock.group]
            for is_own, cpus in ((True, stock.own), (False, stock.rest)):
                for moment, count in sorted(cpus.items()):
                    for room in (each for each in left if each[0] == stock.group and stock.fits):
                        taken = min(count, room[2])
                        sooner = room[1] if only_reserved else min(moment + delay, room[1])
                        reserved[moment if is_own else sooner] += taken
                        count, room[2] = count - taken, room[2] - taken
                    others[moment + delay] += 0.0 if only_reserved else count
            speed, stretch = fmean(stock.speeds), self._stretches.get(stock.group, 1.0)
            kinds += [Kind(stock.group, speed, reserved, 0.0), Kind(stock.group, speed, others, stock.workers, stretch)]
        return kinds

    def batches(self) -> list[Batch]:
        """One for each part."""
        outline, stocks = self._outline, list(self._stocks.values())
        alike: dict[object, dict[int, Fit]] = {}
        fits = []
        for shape in range(len(outline.shapes)):
            own = {
                2 * at + half: each.fits[shape]
                for at, each in enumerate(stocks)
                if shape in each.fits
                for half in (0, 1)
            }
            fits.append(alike.setdefault(tuple(own.items()), own))
        return [self._batch(part, fits[part.shape], self._lengths[part.step]) for part in outline.parts]

    def running_cost(self) -> float:
        """Of what is left of the jobs that are running."""
        total = 0.0
        for name, jobs in self._own.items():
            prices = self._rules.prices_of(self._named[name].offer.ad.group if name in self._named else None)
            for part, age in jobs:
                shape = self._outline.shapes[part.shape]
                total += prices.of(shape.resources, self._left(part, name, age)) * (shape.ranks or 1)
        return total

    def _batch(self, part: Part, fits: dict[int, Fit], seconds: float) -> Batch:
        shape, paces = self._outline.shapes[part.shape], self._outline.paces
        ends = [self._left(part, job.worker, job.age) for job in part.running]
        limit = min(
            filter(None, (part.max_running, self._pool.queue.user(shape.owner).policy.max_running)), default=None
        )
        fetched = sum(edge.size for edge in part.needs) + (0 if ends else sum(size for _, size in part.files))
        return Batch(
            jobs=part.unstarted * shape.quorum,
            seconds=seconds,
            fits=fits,
            needs=[edge.part for edge in part.needs],
            leader=part.leader.part if part.leader else None,
            ranks=shape.ranks or 1,
            workers=shape.quorum,
            limit=limit,
            transfer=fetched / paces.usual_rate,
            not_before=max(self._opening(shape), fmean(ends) if limit and len(ends) >= limit else 0.0),
            running_until=max(ends, default=0.0),
        )

    def _opening(self, shape: Shape) -> float:
        """Jobs wait for the reservation that they name."""
        starts = (each.start for each in self._rules.reservations if each.id == shape.reservation)
        return max(0.0, (next(starts, self._goal.now) - self._goal.now).total_seconds())

    def _seconds(self, part: Part) -> float:
        if not part.is_guess:
            return part.seconds
        shown = max((job.age * self._speed(job.worker) for job in part.running), default=0.0)
        return max(_INSTANT if self._is_hopeful else part.seconds, _AGES * shown)

    def _speed(self, name: str) -> float:
        if (worker := self._named.get(name)) is None:
            return self._outline.paces.speed(name, None)
        return self._speed_of(worker)

    def _speed_of(self, worker: Worker) -> float:
        return crews.speed_of(worker, self._outline) / self._drags.get(worker.offer.ad.group, 1.0)

    def _left(self, part: Part, worker: str, age: float) -> float:
        """One that is overdue is given half as long again as it is late."""
        expected = self._lengths[part.step] / self._speed(worker)
        drag = self._drags.get(self._named[worker].offer.ad.group, 1.0) if worker in self._named else 1.0
        return max(expected - age, (age - expected / max(1.0, drag)) / 2)

    def _add(self, worker: Worker, group: str | None, shapes: tuple[int, ...], scale: float) -> None:
        ad, speed = worker.offer.ad, self._speed_of(worker)
        whole, prices = Resources(ad.cpus, ad.memory, ad.gpus, ANY_DISK), self._rules.prices_of(group)
        fits = {}
        for at in shapes:
            shape = self._outline.shapes[at]
            fitting = max(1, slots(whole, shape.resources))
            if fitting >= shape.ranks or ad.attributes.get("AllowsNetwork"):
                fits[at] = Fit(ad.cpus / fitting, prices.of(shape.resources, 1.0))
        key = (group, round(math.log(speed) * _SPEEDS_TO_AN_E), tuple(fits.items()))
        stock = self._stocks.setdefault(key, _Stock(self.place_of(group), fits))
        stock.speeds.append(speed)
        stock.workers += scale
        own = [
            self._left(part, worker.name, age)
            for part, age in self._own.get(worker.name, ())
            for _ in range(self._outline.shapes[part.shape].cpus)
        ][: ad.cpus]
        rest = list(islice(self._others_ends(worker, len(own)), ad.cpus - len(own)))
        for cpus, ends in ((stock.own, own), (stock.rest, rest + [0.0] * (ad.cpus - len(own) - len(rest)))):
            for end, count in Counter(ends).items():
                cpus[end] += count * scale

    def _others_ends(self, worker: Worker, own_cpus: int) -> Iterator[float]:
        """For each busy CPU. A job of unknown length takes the usual minute, and after half of that is half done."""
        owner, elapsed = self._outline.shapes[0].owner, self._now - worker.heard
        loads = filterfalse(is_guest, worker.offer.capacity.loads)
        for load in sorted(loads, key=lambda load: (load.owner != owner, load.age)):
            own = min(own_cpus, load.cpus) if load.owner == owner else 0
            own_cpus -= own
            if own < load.cpus:
                age = load.age + elapsed
                if load.left is None:
                    self.doubts["other jobs of unknown length are half done, or take a minute"] = None
                left = max(age, ASSUMED_SECONDS - age) if load.left is None else load.left - elapsed
                yield from [left if load.left != 0 and left > 0 else age / 2] * (load.cpus - own)

    def _meet_rivals(self, workers: list[Worker]) -> None:
        """The owner's jobs that go first delay the application's. Other users' take turns with them."""
        pool, outline = self._pool, self._outline
        by_group: defaultdict[int, int] = defaultdict(int)
        for worker in filter(pool.fleet.is_usable, workers):
            by_group[self.place_of(worker.offer.ad.group)] |= pool.fleet.side.partners(worker.slot)
        owner = pool.queue.user(outline.shapes[0].owner)
        place = (-max(shape.priority for shape in outline.shapes), outline.application or math.inf)
        work = max(_INSTANT, cpu_seconds(outline))
        for group, wants in by_group.items():
            others, weights = 0.0, {}
            rivals = wants & pool.queue.active & ~pool.queue.flocked
            for want in map(pool.queue.wants.__getitem__, islice(members(rivals), _WANTS_ASKED)):
                backlog, shape = want.backlog, want.shape
                reach = max(1, (pool.queue.side.partners(want.slot) & pool.fleet.usable).bit_count())
                own_workers = sum(each.workers for each in self._stocks.values() if each.group == group)
                queued = backlog.count * shape.cpus * (backlog.expected_seconds or ASSUMED_SECONDS)
                queued *= min(1.0, own_workers / reach)
                if want.user is not owner:
                    others, weights[shape.owner] = others + queued, want.user.policy.weight
                elif (
                    backlog.oldest_application != outline.application
                    and (-shape.priority, backlog.oldest_application) < place
                ):
                    self._delays[group] += queued / max(1, self.cpus_in(group))
                    self.doubts["its owner's earlier and more urgent jobs go first"] = None
            if others:
                self._stretches[group] = 1 + min(others / work, sum(weights.values()) / owner.policy.weight)
                self.doubts["it gets its share of the workers that other users have jobs queued for"] = None


def _cells(partners: list[int], usable: int) -> list[tuple[int, tuple[int, ...]]]:
    """The sets of workers that match the same shapes, each with those."""
    shapes: defaultdict[int, list[int]] = defaultdict(list)
    for shape, workers in enumerate(partners):
        shapes[workers & usable].append(shape)
    cells: list[tuple[int, tuple[int, ...]]] = [(usable, ())]
    for workers, alike in shapes.items():
        halves = (((cell & workers, (*met, *alike)), (cell & ~workers, met)) for cell, met in cells)
        cells = [half for both in halves for half in both if half[0]]
    return [(cell, met) for cell, met in cells if met]
