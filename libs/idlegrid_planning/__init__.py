"""Plans a graph of tasks on unlike machines. It does no I/O and reads no clock, so a problem always gets one answer.

Tasks, machines and sites are numbers, and times are seconds from now.

- `problem`: what is asked, and the `Schedule` that answers it.
- `planner`: `plan`, the same in slices, and plain `heft`. The rest serve it.
- `graph`: a problem's order and ranks. `lookahead`: what a choice of machine costs the tasks that follow.
- `placing`, `timelines`: one pass that gives each task its machine. `search`: many such passes.
- `analysis`: a schedule's critical path and faults, and a bound that none can beat.
- `forecasts`, `economy`: the end and cost of jobs in bulk, and by those, the groups of workers for a service level.
"""

from idlegrid_planning.analysis import critical_path, faults, lower_bound
from idlegrid_planning.planner import EFFORT, heft, plan, plan_in_slices, upward_ranks
from idlegrid_planning.problem import (
    CycleError,
    Input,
    Machine,
    Need,
    PlanningError,
    Problem,
    Schedule,
    Slot,
    Task,
    UnplaceableError,
)

__all__ = [
    "EFFORT",
    "CycleError",
    "Input",
    "Machine",
    "Need",
    "PlanningError",
    "Problem",
    "Schedule",
    "Slot",
    "Task",
    "UnplaceableError",
    "critical_path",
    "faults",
    "heft",
    "lower_bound",
    "plan",
    "plan_in_slices",
    "upward_ranks",
]
