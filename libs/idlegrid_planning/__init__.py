"""Plans a graph of tasks on unlike machines. It does no I/O and reads no clock, so a problem always gets one answer.

Tasks, machines and sites are numbers, and times are seconds from now.

- `problem`: what is asked, and the `Schedule` that answers it.
- `planner`: `plan`, and the same in slices. The rest serve it.
- `graph`: a problem's order and ranks. `lookahead`: what a choice of machine costs the tasks that follow.
- `placing`, `timelines`: one pass that gives each task its machine. `search`: many such passes.
- `analysis`: a schedule's critical path.
- `forecasts`, `economy`: the end and cost of jobs in bulk, and by those, the groups of workers for a service level.
"""

from idlegrid_planning.analysis import critical_path
from idlegrid_planning.planner import EFFORT, plan, plan_in_slices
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
    "plan",
    "plan_in_slices",
]
