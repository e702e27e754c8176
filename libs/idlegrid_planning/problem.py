"""What the planner is asked, and what it answers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Machine(NamedTuple):
    """Runs one task at a time. A worker with several CPUs is several machines at one site."""

    site: int
    free_at: float = 0.0


class Need(NamedTuple):
    """A task that must end first, and the seconds that its files take to reach any site but its own."""

    task: int
    transfer: float = 0.0


class Input(NamedTuple):
    """Files that exist already: they lie at `sites`, and reach any other `transfer` seconds from now."""

    transfer: float
    sites: Collection[int] = ()


class Slot(NamedTuple):
    """Where and when a task runs. `others` are the further machines of a task that takes several."""

    machine: int
    start: float
    end: float
    others: tuple[int, ...] = ()

    @property
    def machines(self) -> tuple[int, ...]:
        return (self.machine, *self.others)


class Task(NamedTuple):
    # Seconds on each machine; `inf` where it cannot run. Tasks that share one sequence object are quicker to plan.
    costs: Sequence[float]
    needs: Sequence[Need] = ()
    not_before: float = 0.0
    inputs: Sequence[Input] = ()
    # How many of one site's machines it takes; it lasts as long as on the slowest. With 0 it waits for no machine,
    # which lets many tasks wait for many others through one.
    width: int = 1
    # A key of `Problem.limits`.
    group: int | None = None
    # It keeps this slot, whose start may be in the past, and its machines do nothing else before the end.
    running: Slot | None = None
    # Its machines may be at any sites. Its files are taken to be at the first one's.
    spreads: bool = False


@dataclass(frozen=True, slots=True)
class Problem:
    """Tasks may be listed in any order; of two that are alike, HEFT takes the first one first."""

    tasks: Sequence[Task]
    machines: Sequence[Machine]
    # How many tasks of each group may run at once.
    limits: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Schedule:
    # One for each task, in the problem's order.
    slots: Sequence[Slot]
    makespan: float


class PlanningError(ValueError):
    """The problem has no schedule."""


class CycleError(PlanningError):
    def __init__(self, tasks: Sequence[int]) -> None:
        super().__init__(f"tasks {list(tasks)} wait for each other")
        # Each is needed by the next, and the last by the first.
        self.tasks = tasks


class UnplaceableError(PlanningError):
    def __init__(self, task: int) -> None:
        super().__init__(f"task {task} can run nowhere")
        self.task = task
