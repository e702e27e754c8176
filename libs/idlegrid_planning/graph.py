"""What every pass over a problem needs to know of it, worked out once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

from idlegrid_planning.problem import CycleError, Problem, Task, UnplaceableError
from idlegrid_planning.work import Meter, Sliced


@dataclass(frozen=True, slots=True)
class Options:
    """The machines that a task can run on, quickest first."""

    machines: list[int]
    # The same, site by site.
    by_site: dict[int, list[int]]
    least: float
    mean: float


@dataclass(frozen=True, slots=True)
class Graph:
    problem: Problem
    # Each machine's site.
    sites: list[int]
    machines_at: dict[int, list[int]]
    # For each task, those that need it, with the seconds of transfer.
    children: Sequence[Sequence[tuple[int, float]]]
    # Every task comes after those that it needs.
    order: list[int]
    options: list[Options]


def read(problem: Problem, meter: Meter) -> Sliced[Graph]:
    sites = [machine.site for machine in problem.machines]
    children: list[list[tuple[int, float]]] = [[] for _ in problem.tasks]
    options = []
    known: dict[tuple[int, int, bool], Options] = {}
    for index, task in enumerate(problem.tasks):
        for parent, transfer in task.needs:
            children[parent].append((index, transfer))
        key = (id(task.costs), task.width, task.spreads)
        work = 2 + len(task.needs)
        if task.running:
            left = max(0.0, task.running.end)
            options.append(Options([task.running.machine], _by_site([task.running.machine], sites), left, left))
        else:
            if key not in known:
                known[key] = _options(index, task, sites)
                work += 2 * len(sites)
            if task.group is not None and problem.limits.get(task.group, 1) < 1:
                raise UnplaceableError(index)
            options.append(known[key])
        if meter.spend(work):
            yield
    order = yield from _order(problem.tasks, children, meter)
    return Graph(problem, sites, _by_site(range(len(sites)), sites), children, order, options)


def ranks(graph: Graph, costs: Sequence[float], meter: Meter, transfers: float = 1.0) -> Sliced[list[float]]:
    """For each task, the longest way from its start to the end, with transfers weighed by `transfers`."""
    ranked = [0.0] * len(costs)
    for task in reversed(graph.order):
        children = graph.children[task]
        after = max([transfers * transfer + ranked[child] for child, transfer in children], default=0.0)
        ranked[task] = costs[task] + after
        if meter.spend(2 + len(children)):
            yield
    return ranked


def upward_ranks(graph: Graph, meter: Meter) -> Sliced[list[float]]:
    """As HEFT ranks them: at mean costs, and with every transfer made."""
    return ranks(graph, [options.mean for options in graph.options], meter)


def bound(graph: Graph, meter: Meter) -> Sliced[float]:
    """No schedule is shorter: the longest chain at its quickest, or all the work spread over all the machines."""
    tasks = graph.problem.tasks
    ends = [0.0] * len(tasks)
    work = 0.0
    for index in graph.order:
        task, least = tasks[index], graph.options[index].least
        if task.running:
            ends[index] = task.running.end
        else:
            ends[index] = max([task.not_before] + [ends[parent] for parent, _ in task.needs]) + least
            work += least * task.width
        if meter.spend(3 + len(task.needs)):
            yield
    return max([*ends, work / max(1, len(graph.sites))])


def _by_site(machines: Iterable[int], sites: list[int]) -> dict[int, list[int]]:
    grouped: dict[int, list[int]] = {}
    for machine in machines:
        grouped.setdefault(sites[machine], []).append(machine)
    return grouped


def _options(index: int, task: Task, sites: list[int]) -> Options:
    costs = task.costs
    able = [machine for machine in range(len(sites)) if costs[machine] < inf]
    if task.spreads:
        able = able if len(able) >= task.width else []
    elif task.width > 1:
        sizes = Counter(sites[machine] for machine in able)
        able = [machine for machine in able if sizes[sites[machine]] >= task.width]
    if not able:
        raise UnplaceableError(index)
    able.sort(key=costs.__getitem__)
    return Options(able, _by_site(able, sites), costs[able[0]], sum(map(costs.__getitem__, able)) / len(able))


def _order(tasks: Sequence[Task], children: list[list[tuple[int, float]]], meter: Meter) -> Sliced[list[int]]:
    waits = [len(task.needs) for task in tasks]
    order = [task for task, count in enumerate(waits) if not count]
    for task in order:
        for child, _ in children[task]:
            waits[child] -= 1
            if not waits[child]:
                order.append(child)
        if meter.spend(1 + len(children[task])):
            yield
    if len(order) < len(tasks):
        raise CycleError(_cycle(tasks, waits))
    return order


def _cycle(tasks: Sequence[Task], waits: list[int]) -> list[int]:
    # Each task that still waits needs another that does, so walking back must come round.
    task = next(task for task, count in enumerate(waits) if count)
    visited: dict[int, int] = {}
    while task not in visited:
        visited[task] = len(visited)
        task = next(need.task for need in tasks[task].needs if waits[need.task])
    return [task, *reversed(list(visited)[visited[task] + 1 :])]
