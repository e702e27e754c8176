"""The planner alone: against plain HEFT on random graphs, and on problems too large to search."""

import itertools
import random
import statistics
import time

from idlegrid_planning import Machine, Problem, Task, plan, plan_in_slices
from tests.benchmarks.report import number
from tests.idlegrid_planning.graphs import PAPER, from_table, layered, random_graphs
from tests.idlegrid_planning.yardsticks import faults, heft, lower_bound


def planner(bench, report, runs):
    paper = from_table(PAPER)
    report.row("the HEFT paper's example", f"plain HEFT {heft(paper).makespan:g}", plan(paper).makespan, "<=", 76)
    gains, seconds = {}, []
    for (_, _, transfer_ratio, _), problem in random_graphs():
        began = time.perf_counter()
        schedule = plan(problem)
        seconds.append(time.perf_counter() - began)
        assert not faults(problem, schedule)
        gains.setdefault(transfer_ratio, []).append(100 * (1 - schedule.makespan / heft(problem).makespan))
    every = list(itertools.chain(*gains.values()))
    by_ratio = ", ".join(f"{statistics.mean(each):.1f}% at {ratio}" for ratio, each in gains.items())
    figures = f"by transfer over compute: {by_ratio}"
    report.row(f"mean gain on HEFT, {len(every)} graphs", figures, statistics.mean(every), ">=", 7, "%")
    report.row("least gain", f"the greatest is {max(every):.1f}%", min(every), ">=", 0, "%")
    report.row("longest time to plan one", f"median {number(statistics.median(seconds))} s", max(seconds), "<", 1, "s")
    for size, machines in (2_000, 100), (5_000, 400), (20_000, 1_000):
        _large(report, size, machines)


def _large(report, size, count):
    """Twenty steps' worth of costs, on workers of four CPUs whose speeds range from 1 to 4."""
    rng = random.Random(size)
    speeds = [1 + 3 * (machine // 4) / (count // 4) for machine in range(count)]
    costs = [[work / speed for speed in speeds] for work in range(10, 210, 10)]
    tasks = [Task(rng.choice(costs), task.needs) for task in layered(rng, size, 1, 0.1, 0).tasks]
    problem = Problem(tasks, [Machine(machine // 4) for machine in range(count)])
    moments, best = [time.perf_counter()], None
    for best in plan_in_slices(problem):  # noqa: B007
        moments.append(time.perf_counter())
    assert not faults(problem, best)
    slices = [after - before for before, after in itertools.pairwise(moments)]
    figures = (
        f"{number(sum(slices))} s in slices of {number(1000 * statistics.median(slices))} ms, at most "
        f"{number(1000 * max(slices))}; {best.makespan / lower_bound(problem):.2f} x the lower bound"
    )
    ratio = best.makespan / heft(problem).makespan
    report.row(f"{size:,} tasks on {count:,} CPUs", figures, ratio, "<=", 1.1, "x HEFT's makespan")
