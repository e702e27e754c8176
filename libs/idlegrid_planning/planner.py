"""HEFT (Topcuoglu, Hariri and Wu, IEEE TPDS, 2002), and the planner that starts from it."""

from collections.abc import Iterator
from math import inf

from idlegrid_planning import graph as graphs
from idlegrid_planning.graph import Graph
from idlegrid_planning.lookahead import optimistic_costs
from idlegrid_planning.placing import place
from idlegrid_planning.problem import Problem, Schedule
from idlegrid_planning.search import Search, mirrored
from idlegrid_planning.work import Meter, Sliced

# The work allowed, in the units of `work`. The first pass is made whatever it takes.
EFFORT = 400_000
# With more pairs of a task and a machine than this, each task tries only a sample of the machines.
PAIRS_TRIED = 2_000_000
_SMALLEST_SAMPLE = 16
# The search gives up after this many steps for each task without a gain.
_PATIENCE = 30
# A difference of this share is rounding.
_ROUNDING = 1e-9


def plan(problem: Problem, *, effort: int = EFFORT, seed: int = 0) -> Schedule:
    """The last of `plan_in_slices`."""
    *_, best = plan_in_slices(problem, effort=effort, seed=seed)
    assert best is not None
    return best


def plan_in_slices(problem: Problem, *, effort: int = EFFORT, seed: int = 0) -> Iterator[Schedule | None]:
    """Pauses every millisecond or two with the best so far (None at first). Raises `PlanningError` if there is none.

    The last is the best. Up to `PAIRS_TRIED`, it is never longer than HEFT's.
    """
    planning = _Planning(problem, effort, seed)
    for _ in planning.run():
        yield planning.best
    yield planning.best


class _Planning:
    def __init__(self, problem: Problem, effort: int, seed: int) -> None:
        self._problem, self._effort, self._seed = problem, effort, seed
        self._meter = Meter()
        self._bound = 0.0
        self._pass_work = 0
        self._shortest = inf
        self.best: Schedule | None = None

    def run(self) -> Sliced[Schedule]:
        meter = self._meter
        graph = yield from graphs.read(self._problem, meter)
        ranks = yield from graphs.upward_ranks(graph, meter)
        machines = len(graph.sites)
        stride = min(1 + (len(ranks) * machines - 1) // PAIRS_TRIED, machines // _SMALLEST_SAMPLE)
        first = yield from place(graph, ranks, meter, stride=max(1, stride))
        self._keep(first)
        self._pass_work = meter.spent
        self._bound = yield from graphs.bound(graph, meter)
        yield from self._vary(graph, ranks)
        yield from self._search(graph, self.best or first)
        return self.best or first

    def _keep(self, schedule: Schedule) -> bool:
        better = self.best is None or schedule.makespan < self._shortest * (1 - _ROUNDING)
        if better:
            self.best, self._shortest = schedule, schedule.makespan
        return better

    def _goes_on(self) -> bool:
        """Whether there is something to gain, and the effort left for a step, which is about two passes."""
        return self._shortest > self._bound * (1 + _ROUNDING) and self._meter.spent + 2 * self._pass_work < self._effort

    def _vary(self, graph: Graph, ranks: list[float]) -> Sliced[None]:
        """Three orders of the tasks, each with and without looking ahead."""
        if not self._goes_on():
            return
        meter = self._meter
        ahead = yield from optimistic_costs(graph, meter)
        optimistic = [sum(row) / len(row) for row in ahead]
        quickest = yield from graphs.ranks(graph, [options.least for options in graph.options], meter, transfers=0.0)
        variants = [(ranks, ahead), (optimistic, ahead), (quickest, None), (quickest, ahead), (optimistic, None)]
        for priorities, penalties in variants:
            if self._goes_on():
                self._keep((yield from place(graph, priorities, meter, penalties)))

    def _search(self, graph: Graph, start: Schedule) -> Sliced[None]:
        if not self._goes_on():
            return
        search = Search(graph, (yield from mirrored(graph, self._meter)), start, self._seed)
        in_vain = 0
        while self._goes_on() and in_vain < _PATIENCE * len(start.slots):
            in_vain = 0 if self._keep((yield from search.step(self._meter))) else in_vain + 1
