"""An outline and the workers that may run it, as a problem for the planner; and the answer, back in terms of jobs."""

import bisect
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, filterfalse, pairwise
from typing import NamedTuple

from idlegrid_model.messages import Rules
from idlegrid_model.outlines import Edge, Outline, Part, Underway
from idlegrid_model.plans import Plan, PlannedJob
from idlegrid_model.protocol import ANY_DISK
from idlegrid_model.shapes import Resources, Shape
from idlegrid_planning import Input, Machine, Need, Problem, Schedule, Slot, Task, critical_path, plan_in_slices
from idlegrid_planning.work import Meter, Sliced
from idlegrid_scheduler.hosting.admission import is_guest
from idlegrid_scheduler.plans.crews import Crews, speed_of
from idlegrid_scheduler.plans.followed import Lanes, Stint
from idlegrid_scheduler.resources import cpus_of, slots
from idlegrid_scheduler.workers import Worker

# Sweeps are cut into runs of jobs: so many in all, or more where it takes that to share one evenly among the CPUs.
_RUNS = 1024
_RUNS_A_CPU = 4
_MOST_RUNS = 20_000

# In the planner's units.
_WORK_A_TASK = 12


class Run(NamedTuple):
    """The jobs that one task stands for."""

    part: Part
    first_index: int
    jobs: int
    running_on: str | None = None


def time_left(predicted: float, age: float) -> float:
    """A job that is overdue is taken to need as long again as it is late."""
    return abs(predicted - age)


class Layout:
    def __init__(self, outline: Outline, crews: Crews, now: float) -> None:
        """Every shape must have a worker."""
        self.outline, self.crews, self.made = outline, crews, now
        self.workers = crews.workers()
        self.runs: list[Run | None] = []
        """For each task. None is for one that only lets many others wait for many."""

        self._rate = statistics.harmonic_mean([outline.paces.rate(each.name) for each in self.workers])
        self._tasks: list[Task] = []
        self._machines: list[Machine] = []
        self._limits: dict[int, int] = {}
        self._first_machine: list[int] = []
        self._sites = {worker: site for site, worker in enumerate(self.workers)}
        self._vacant: dict[str, list[int]] = {}
        self._of_part: list[range] = []
        self._costs: dict[tuple[int, Resources, float], list[float]] = {}
        self._barriers: dict[tuple[int, int], int] = {}
        self._sweeps = max(1, sum(part.unstarted > 1 for part in outline.parts))
        self._meter = Meter()

    @property
    def problem(self) -> Problem:
        return Problem(self._tasks, self._machines, self._limits)

    def solve(self, effort: int) -> Sliced[Schedule]:
        yield from self._build()
        slices = plan_in_slices(self.problem, effort=effort)
        best = next(slices)
        for best in slices:  # noqa: B007
            yield
        assert best is not None
        return best

    def _build(self) -> Sliced[None]:
        own = Counter[str]()
        for part in self.outline.parts:
            for job in part.running:
                own[job.worker] += self.outline.shapes[part.shape].cpus
        for worker in self.workers:
            self._add_machines(worker, own[worker.name])
        for number, part in enumerate(self.outline.parts):
            before, rows = len(self._tasks), len(self._costs)
            self._add_part(number, part)
            added = len(self._tasks) - before + len(part.needs)
            if self._meter.spend(_WORK_A_TASK * added + (len(self._costs) - rows) * len(self._machines)):
                yield

    def worker_at(self, slot: Slot) -> Worker:
        return self.workers[self._machines[slot.machine].site]

    def assumptions(self) -> list[str]:
        scale = max(crew.scale for crew in self.crews.by_shape)
        sampled = [f"only one worker in {scale:,} is used, and for a sweep it stands for them all"] * (scale > 1)
        contested = ["no other application's queued jobs go first"] * self.crews.is_contested
        gangs = ["MPI jobs' workers reach each other"] * any(shape.ranks > 1 for shape in self.outline.shapes)
        return self.outline.assumptions + contested + sampled + gangs

    def as_plan(self, schedule: Schedule, rules: Rules | None) -> Sliced[Plan]:
        jobs, seen, cost = {}, Counter[str](), 0.0
        for task, (run, slot) in enumerate(zip(self.runs, schedule.slots, strict=True)):
            if self._meter.spend(_WORK_A_TASK):
                yield
            if run is not None:
                cost += self._cost_of(run, slot, rules or Rules((0, 0)))
                # Of a step whose unstarted jobs are very scattered, the outline has only the number of the last.
                seen[name := run.part.job_name(run.first_index)] += 1
                jobs[task] = PlannedJob(
                    name=name if seen[name] == 1 else f"{name}#{seen[name]}",
                    step=run.part.step,
                    worker=run.running_on or self.worker_at(slot).name,
                    slot=slot.machine - self._first_machine[self._machines[slot.machine].site],
                    start=slot.start,
                    end=slot.end,
                    jobs=run.jobs,
                )
        return Plan(
            makespan=schedule.makespan,
            schedule=sorted(jobs.values(), key=lambda job: job.start),
            critical_path=[jobs[task].name for task in critical_path(self.problem, schedule) if task in jobs],
            assumptions=self.assumptions(),
            cost=cost,
        )

    def _cost_of(self, run: Run, slot: Slot, rules: Rules) -> float:
        shape = self.outline.shapes[run.part.shape]
        workers = [self.workers[self._machines[machine].site] for machine in slot.machines]
        if run.running_on is None:
            seconds = run.jobs * shape.quorum * run.part.seconds / min(speed_of(each, self.outline) for each in workers)
        else:
            seconds = slot.end
        prices = (rules.prices_of(each.offer.ad.group).of(shape.resources, seconds) for each in workers)
        return statistics.fmean(prices) * (shape.ranks or 1)

    def as_stints(self, schedule: Schedule) -> Sliced[tuple[dict[str, list[Stint]], Lanes]]:
        """By step, the most urgent first; and by CPU. It works backwards from the end."""
        stints: dict[str, list[Stint]] = {part.step: [] for part in self.outline.parts}
        lanes: list[list[Stint]] = [[] for _ in self._machines]
        after, next_on = [0.0] * len(self._tasks), [0.0] * len(self._machines)
        for at in sorted(range(len(after)), key=lambda at: (schedule.slots[at].start, at), reverse=True):
            task, run, slot = self._tasks[at], self.runs[at], schedule.slots[at]
            machines, seconds = slot.machines[: task.width], slot.end - slot.start
            urgency = seconds + max([after[at], *(next_on[machine] for machine in machines)])
            for machine in machines:
                next_on[machine] = urgency
            for need in task.needs:
                after[need.task] = max(after[need.task], urgency)
            if run is not None and run.running_on is None:
                stint = Stint(self.worker_at(slot), run.jobs, seconds, after[at], urgency, lanes[slot.machine])
                stint.lane.insert(0, stint)
                stints[run.part.step].append(stint)
            if self._meter.spend(_WORK_A_TASK + len(task.needs)):
                yield
        for each in stints.values():
            each.sort(key=lambda stint: -stint.urgency)
        spans = pairwise([*self._first_machine, len(lanes)])
        return stints, {worker: lanes[first:stop] for worker, (first, stop) in zip(self.workers, spans, strict=True)}

    def _add_machines(self, worker: Worker, own_cpus: int) -> None:
        """The application's own jobs will be put on the first. The last are busy with others' jobs."""
        first, cpus, elapsed = len(self._machines), worker.offer.ad.cpus, self.made - worker.heard
        owner, ends = self.outline.shapes[0].owner, list[float]()
        for load in sorted(filterfalse(is_guest, worker.loads()), key=lambda load: load.owner != owner):
            is_known = load.left is not None
            ends += [time_left(load.left or 0.0, elapsed) if is_known else load.age + elapsed] * load.cpus
        others = sorted(ends[own_cpus:])
        used = max(1, min(cpus, self.crews.demand))
        free_at = ([0.0] * min(used, cpus - len(others)) + others)[:used]
        self._first_machine.append(first)
        self._machines += [Machine(self._sites[worker], moment) for moment in free_at]
        self._vacant[worker.name] = list(range(first, len(self._machines)))

    def _add_part(self, number: int, part: Part) -> None:
        shape, scale = self.outline.shapes[part.shape], self.crews.by_shape[part.shape].scale
        if part.max_running is not None:
            scale = min(scale, part.max_running)
            self._limits[number] = part.max_running // scale
        needs = [self._need(edge) for edge in part.needs] if part.spans else []
        scale = max(1, scale // (shape.ranks or 1))
        sizes = self._sizes(part, scale)
        if len(needs) > 1 and len(sizes) > 1:
            needs = [Need(self._add_barrier(needs, max(need.transfer for need in needs)))]
        first, inputs = len(self._tasks), self._inputs(part)
        for job in part.running:
            self._add_running(number, part, job, shape.cpus)
        for index, jobs, items in zip(_first_indexes(part, sizes), sizes, self._items(part, sizes), strict=True):
            costs = self._costs_of(part, shape, part.seconds * math.ceil(jobs / scale))
            # A sample of the workers may have fewer CPUs than an MPI job.
            width = min(cpus_of(shape), sum(cost < math.inf for cost in costs)) if shape.ranks else shape.cpus
            self._tasks.append(
                Task(costs, needs + items, inputs=inputs, width=width, group=number, spreads=shape.ranks > 1)
            )
            self.runs.append(Run(part, index, jobs))
        self._of_part.append(range(first, len(self._tasks)))

    def _add_running(self, number: int, part: Part, job: Underway, cpus: int) -> None:
        """On a worker that the plan does not use, it takes no machine."""
        vacant = self._vacant.get(job.worker, [])
        taken = vacant[:cpus] if len(vacant) >= cpus else []
        del vacant[: len(taken)]
        known = self.outline.paces.speed(job.worker, None)
        speed = speed_of(self.worker_at(Slot(taken[0], 0, 0)), self.outline) if taken else known
        slot = Slot(taken[0] if taken else 0, -job.age, time_left(part.seconds / speed, job.age), tuple(taken[1:]))
        self._tasks.append(Task(self._everywhere(0.0), width=len(taken), group=number, running=slot))
        self.runs.append(Run(part, job.index, 1, job.worker))

    def _sizes(self, part: Part, scale: int) -> list[int]:
        jobs = part.unstarted
        wanted = min(max(_RUNS // self._sweeps, _RUNS_A_CPU * len(self._machines)), _MOST_RUNS // self._sweeps)
        runs = min(math.ceil(jobs / scale), max(1, wanted))
        return [stop - start for start, stop in pairwise(jobs * run // runs for run in range(runs + 1))] if jobs else []

    def _need(self, edge: Edge) -> Need:
        tasks, transfer = self._of_part[edge.part], edge.size / self._rate
        if len(tasks) == 1:
            return Need(tasks[0], transfer)
        if (edge.part, edge.size) not in self._barriers:
            self._barriers[edge.part, edge.size] = self._add_barrier([Need(task) for task in tasks], transfer)
        return Need(self._barriers[edge.part, edge.size])

    def _add_barrier(self, needs: Sequence[Need], seconds: float) -> int:
        self._tasks.append(Task(self._everywhere(seconds), [Need(need.task) for need in needs], width=0))
        self.runs.append(None)
        return len(self._tasks) - 1

    def _items(self, part: Part, sizes: list[int]) -> list[list[Need]]:
        """The leader's last job feeds the follower's last, and so on backwards. The rest have been fed."""
        if part.leader is None:
            return [[] for _ in sizes]
        tasks, transfer = self._of_part[part.leader.part], part.leader.size / self._rate
        ends = list(accumulate(run.jobs if (run := self.runs[task]) else 0 for task in tasks))
        lasts = (ends[-1] - part.unstarted + last for last in accumulate(sizes))
        return [[Need(tasks[bisect.bisect_left(ends, last)], transfer)] if last > 0 else [] for last in lasts]

    def _inputs(self, part: Part) -> list[Input]:
        self._meter.spent += len(part.files) * len(self.workers)
        return [
            Input(size / self._rate, {site for worker, site in self._sites.items() if key in worker.files})
            for key, size in part.files
        ]

    def _costs_of(self, part: Part, shape: Shape, seconds: float) -> list[float]:
        """Where memory or GPUs allow fewer jobs than the CPUs do, it may use only so many of the CPUs."""
        crew = self.crews.by_shape[part.shape]
        key = (id(crew), shape.resources, float(f"{seconds:.4g}"))
        if key not in self._costs:
            costs = self._costs[key] = [math.inf] * len(self._machines)
            for worker in crew.workers:
                ad, first = worker.offer.ad, self._first_machine[self._sites[worker]]
                fitting = max(1, slots(Resources(ad.cpus, ad.memory, ad.gpus, ANY_DISK), shape.resources))
                usable = min(fitting * shape.cpus, self.crews.demand)
                costs[first : first + usable] = [key[2] / speed_of(worker, self.outline)] * usable
        return self._costs[key]

    def _everywhere(self, seconds: float) -> list[float]:
        key = (0, Resources(), float(f"{seconds:.2g}"))
        if key not in self._costs:
            self._costs[key] = [key[2]] * len(self._machines)
        return self._costs[key]


def _first_indexes(part: Part, sizes: list[int]) -> Iterator[int]:
    spans, passed, at = iter(part.spans), 0, 0
    first, length = 0, 0
    for size in sizes:
        while at >= passed + length:
            passed += length
            first, length = next(spans)
        yield first + (at - passed) * (part.stride or 1)
        at += size
