"""One pass of list scheduling: each task in turn takes the machine, and the gap in its time, that suits it best."""

from collections.abc import Collection, Sequence
from heapq import heapify, heappop, heappush
from math import inf

from idlegrid_planning.graph import Graph
from idlegrid_planning.problem import Input, Schedule, Slot, Task
from idlegrid_planning.timelines import Timeline, fit_all
from idlegrid_planning.work import Meter, Sliced

# For each task and machine, the seconds by which choosing that machine is thought to delay the end. None is negative.
Penalties = Sequence[Sequence[float]]

_UNPLACED = Slot(0, 0.0, 0.0)


def place(
    graph: Graph, priorities: Sequence[float], meter: Meter, penalties: Penalties | None = None, stride: int = 1
) -> Sliced[Schedule]:
    """Of the tasks whose needs have been placed, the one of highest priority goes next.

    It tries every `stride`th machine in order of speed, and those at which its files lie.
    """
    tasks = graph.problem.tasks
    board = _Board(graph, stride)
    no_penalty = [0.0] * len(graph.sites)
    waits = [len(task.needs) for task in tasks]
    ready = [(-priorities[index], index) for index, count in enumerate(waits) if not count]
    heapify(ready)
    while ready:
        index = heappop(ready)[1]
        work = board.put(index, penalties[index] if penalties else no_penalty)
        for child, _ in graph.children[index]:
            waits[child] -= 1
            if not waits[child]:
                heappush(ready, (-priorities[child], child))
        if meter.spend(work):
            yield
    return Schedule(board.slots, max([slot.end for slot in board.slots], default=0.0))


def arrivals(
    needs: Sequence[tuple[int, float]],
    inputs: Sequence[Input],
    not_before: float,
    slots: Sequence[Slot],
    sites: list[int],
) -> tuple[float, dict[int, float]]:
    """When a task has all its files: at any site, and at those where that may be sooner."""
    anywhere = not_before
    # Only a site that is spared the last arrival can be ready sooner.
    spared: Collection[int] = ()
    for parent, transfer in needs:
        slot = slots[parent]
        if slot.end + transfer > anywhere:
            anywhere = slot.end + transfer
            spared = (sites[slot.machine],) if transfer else ()
    for held in inputs:
        if held.transfer > anywhere:
            anywhere, spared = held.transfer, held.sites
    sooner = {}
    for site in spared:
        ready = not_before
        for parent, transfer in needs:
            slot = slots[parent]
            arrival = slot.end if sites[slot.machine] == site else slot.end + transfer
            if arrival > ready:
                ready = arrival
        for held in inputs:
            if held.transfer > ready and site not in held.sites:
                ready = held.transfer
        sooner[site] = ready
    return anywhere, sooner


class _Board:
    """A schedule in the making."""

    def __init__(self, graph: Graph, stride: int) -> None:
        problem = graph.problem
        self._graph, self._stride = graph, stride
        self._turn = 0
        self.slots = [task.running or _UNPLACED for task in problem.tasks]
        free_at = [machine.free_at for machine in problem.machines]
        busy: dict[int | None, list[float]] = {group: [] for group in problem.limits}
        for task in problem.tasks:
            if task.running:
                for machine in task.running.machines if task.width else ():
                    free_at[machine] = max(free_at[machine], task.running.end)
                busy.get(task.group, []).append(task.running.end)
        self._machines = [Timeline(moment) for moment in free_at]
        # A group that may run n tasks at once has n lanes, and each of its tasks takes one as it does a machine.
        self._lanes: dict[int | None, list[Timeline]] = {
            group: [Timeline(moment) for moment in sorted(busy[group] + [0.0] * limit)[-limit:]]
            for group, limit in problem.limits.items()
            if limit < len(problem.tasks)
        }

    def put(self, index: int, penalty: Sequence[float]) -> int:
        """Places a task, and returns the work that this took."""
        task = self._graph.problem.tasks[index]
        if task.running:
            return 1
        if task.width == 1 and task.group not in self._lanes:
            return self._put_alone(index, task, penalty)
        return self._put_together(index, task, penalty)

    def _sample(self, choices: list[int]) -> list[int]:
        """Each task's begins one further on, so that a sweep reaches every machine."""
        self._turn += 1
        return choices[self._turn % min(self._stride, len(choices)) :: self._stride]

    def _put_alone(self, index: int, task: Task, penalty: Sequence[float]) -> int:
        anywhere, sooner = arrivals(task.needs, task.inputs, task.not_before, self.slots, self._graph.sites)
        costs, sites, timelines = task.costs, self._graph.sites, self._machines
        options = self._graph.options[index].machines
        if self._stride > 1:
            by_site = self._graph.options[index].by_site
            options = self._sample(options) + [machine for site in sooner for machine in by_site.get(site, ())]
        best, chosen, start = inf, options[0], 0.0
        for machine in options:
            ready = sooner.get(sites[machine], anywhere)
            cost = costs[machine]
            if ready + cost + penalty[machine] <= best:
                ready = timelines[machine].fit(ready, cost)
                score = ready + cost + penalty[machine]
                if score < best or (score == best and machine < chosen):
                    best, chosen, start = score, machine, ready
        end = start + costs[chosen]
        timelines[chosen].take(start, end)
        self.slots[index] = Slot(chosen, start, end)
        return 8 + len(options) + len(task.needs) + len(sooner)

    def _put_together(self, index: int, task: Task, penalty: Sequence[float]) -> int:
        """Places a task that takes a lane, or any number of machines but one."""
        anywhere, sooner = arrivals(task.needs, task.inputs, task.not_before, self.slots, self._graph.sites)
        options = self._graph.options[index]
        lanes = self._lanes.get(task.group, [])
        lane = [min(lanes, key=lambda lane: lane.fit(anywhere, options.least))] if lanes else []
        tried = {site: options.by_site.get(site) for site in [*self._sample(list(options.by_site)), *sooner]}
        if task.spreads:
            tried, sooner = {0: options.machines}, {}
        offers = [self._offer(task, able, sooner.get(site, anywhere), lane) for site, able in tried.items() if able]
        slot = self.slots[index] = min(offers, key=lambda offer: offer.end + penalty[offer.machine])
        for timeline in [self._machines[machine] for machine in slot.machines[: task.width]] + lane:
            timeline.take(slot.start, slot.end)
        return 16 + sum(16 + len(able) for able in tried.values() if able) + len(lanes) + len(task.needs)

    def _offer(self, task: Task, machines: list[int], ready: float, lane: list[Timeline]) -> Slot:
        """The slot that some machines have for a task, on those that would each end it soonest."""
        costs, timelines = task.costs, self._machines
        ready = fit_all(lane, ready, costs[machines[0]])
        if task.width:
            machines = sorted(machines, key=lambda each: timelines[each].fit(ready, costs[each]) + costs[each])
        chosen = machines[: task.width or 1]
        cost = max(costs[machine] for machine in chosen)
        start = fit_all([timelines[machine] for machine in chosen[: task.width]] + lane, ready, cost)
        return Slot(chosen[0], start, start + cost, tuple(chosen[1:]))
