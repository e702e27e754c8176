"""A job as the worker knows it."""

from dataclasses import dataclass
from typing import NamedTuple

from idlegrid_model.ids import AssignmentId
from idlegrid_model.protocol import Assignment, Task
from idlegrid_model.states import Outcome

StepKey = tuple[int, str]
"""An application, and the name of one of its steps."""


class AttemptKey(NamedTuple):
    assignment: AssignmentId
    application: int
    job: int
    attempt: int


@dataclass(slots=True, eq=False)
class Job:
    """From its assignment until its process ends, or it is returned."""

    key: AttemptKey
    step: StepKey
    assignment: Assignment
    task: Task
    cpus: int
    memory: int
    placed_at: float | None = None
    """When it was given its CPUs. It may have had to wait for its inputs after that."""

    announced: bool = False
    """Whether the grid is being told that it has started, after which it cannot be returned."""

    stopping: Outcome | None = None
    """The outcome that it has been told to end with."""


def jobs_of(assignment: Assignment) -> list[Job]:
    template = assignment.template
    step = (assignment.application, template.step)
    return [
        Job(
            AttemptKey(assignment.id, assignment.application, task.job, task.attempt),
            step,
            assignment,
            task,
            template.cpus,
            template.memory,
        )
        for task in assignment.tasks
    ]
