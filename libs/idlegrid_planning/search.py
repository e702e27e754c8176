"""A local search that plans backwards from the end and forwards again, each pass learning from the one before.

A pass in one direction tells the next, in the other, how much must still follow each task, with the waits for machines
included, and where the tasks that follow it would like to be.
"""

from dataclasses import replace
from random import Random

from idlegrid_planning.graph import Graph
from idlegrid_planning.lookahead import distances
from idlegrid_planning.placing import place
from idlegrid_planning.problem import Machine, Need, Problem, Schedule, Task
from idlegrid_planning.work import Meter, Sliced

# The search goes on from a schedule that is longer than the best by up to this share, to leave a local optimum.
_TOLERANCE = 0.1


class Search:
    def __init__(self, graph: Graph, mirror: Graph, start: Schedule, seed: int) -> None:
        self._graph, self._mirror = graph, mirror
        self._current = start
        self._shortest = start.makespan
        self._random = Random(seed).random
        self._mean_cost = sum(options.mean for options in graph.options) / len(graph.options)

    def step(self, meter: Meter) -> Sliced[Schedule]:
        backwards = yield from self._turn(self._mirror, self._current, meter)
        found = yield from self._turn(self._graph, backwards, meter)
        self._shortest = min(self._shortest, found.makespan)
        if found.makespan <= self._shortest * (1 + _TOLERANCE * self._random()):
            self._current = found
        return found

    def _turn(self, graph: Graph, opposite: Schedule, meter: Meter) -> Sliced[Schedule]:
        # How much to heed the last pass differs from graph to graph, and trying all degrees beats any one.
        penalties = yield from distances(graph, opposite, self._random(), meter)
        noise = self._mean_cost * self._random()
        priorities = [slot.end + noise * self._random() for slot in opposite.slots]
        return (yield from place(graph, priorities, meter, penalties))


def mirrored(graph: Graph, meter: Meter) -> Sliced[Graph]:
    """The graph with time running backwards. It is only a guide, so it leaves out what is tied to a moment."""
    problem = graph.problem
    tasks = []
    for task, children, options in zip(problem.tasks, graph.children, graph.options, strict=True):
        needs = [Need(*child) for child in children]
        if task.running:
            tasks.append(Task([options.least] * len(graph.sites), needs))
        else:
            tasks.append(Task(task.costs, needs, width=task.width, group=task.group, spreads=task.spreads))
        if meter.spend(4 + 2 * len(needs)):
            yield
    return replace(
        graph,
        problem=Problem(tasks, [Machine(site) for site in graph.sites], problem.limits),
        children=[task.needs for task in problem.tasks],
        order=graph.order[::-1],
    )
