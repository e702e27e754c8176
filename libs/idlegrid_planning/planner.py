"""HEFT (Topcuoglu, Hariri and Wu, IEEE TPDS, 2002), and the planner that starts from it."""

from collections.abc import Iterator

from idlegrid_planning import graph as graphs
from idlegrid_planning.graph import Graph
from idlegrid_planning.lookahead import optimistic_costs
from idlegrid_planning.placing import place
from idlegrid_planning.problem import Problem, Schedule
from idlegrid_planning.work import Meter, Sliced, finish

# The work after which no further pass is begun.
EFFORT = 600_000


def upward_ranks(problem: Problem) -> list[float]:
    """For each task, the longest way from its start to the end, at mean costs and with every transfer made."""
    meter = Meter()
    return finish(_upward_ranks(finish(graphs.read(problem, meter)), meter))


def heft(problem: Problem) -> Schedule:
    """In order of upward rank, each task takes the gap in which it ends soonest."""
    return plan(problem, effort=0)


def plan(problem: Problem, *, effort: int = EFFORT, seed: int = 0) -> Schedule:
    """The best schedule found, which is never longer than HEFT's. Raises `PlanningError` if there is none."""
    return finish(_Planning(problem, effort, seed).run())


def plan_in_slices(problem: Problem, *, effort: int = EFFORT, seed: int = 0) -> Iterator[Schedule | None]:
    """`plan`, pausing every millisecond or two with the best so far (None at first). The last is the best."""
    planning = _Planning(problem, effort, seed)
    for _ in planning.run():
        yield planning.best
    yield planning.best


def _upward_ranks(graph: Graph, meter: Meter) -> Sliced[list[float]]:
    return graphs.ranks(graph, [options.mean for options in graph.options], meter)


class _Planning:
    def __init__(self, problem: Problem, effort: int, seed: int) -> None:
        self._problem, self._effort, self._seed = problem, effort, seed
        self.best: Schedule | None = None

    def run(self) -> Sliced[Schedule]:
        meter = Meter()
        graph = yield from graphs.read(self._problem, meter)
        ranks = yield from _upward_ranks(graph, meter)
        best = self.best = yield from place(graph, ranks, meter)
        if 3 * meter.spent < self._effort:
            table = yield from optimistic_costs(graph, meter)
            other = yield from place(graph, ranks, meter, table)
            best = self.best = min(best, other, key=lambda schedule: schedule.makespan)
        return best
