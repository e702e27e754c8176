"""An application whose one step is an assignment from another grid. Its job N is that assignment's task N."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_coordinator.core.state.step_inputs import StepInputs
from idlegrid_model.files import File
from idlegrid_model.protocol import Assignment, Ended, Origin, Task
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import Sweep
from idlegrid_model.visits import NewVisit

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.application import Application
    from idlegrid_coordinator.core.state.step_run import StepRun
    from idlegrid_coordinator.core.visits.guestbook import Guestbook


class Departure(Struct, omit_defaults=True):
    """A guest is done with here. The numbers are the host's."""

    job: int
    time: datetime
    ended: Ended | None = None
    """None if it never started."""

    worker: str = ""


class Visit:
    def __init__(self, application: "Application", brought: NewVisit) -> None:
        self.application = application
        self.brought = brought
        self.assignment = assignment = brought.assignment
        self.book: Guestbook | None = None
        self.departures: dict[int, Departure] = {}
        self.unstored: list[Departure] = []
        first = assignment.origin or Origin(assignment.owner, assignment.application, ())
        self._origin = replace(first, way=(*first.way, (brought.home, assignment.owner)))

    @property
    def step(self) -> "StepRun":
        return self.application.ordered[0]

    def take_over(self, step: "StepRun") -> None:
        """What the step would otherwise take from its workflow."""
        assignment = self.assignment
        assert assignment.shape is not None
        step.spec = replace(step.spec, inputs=assignment.inputs, unpack=assignment.unpack)
        step.template = assignment.template
        step.sweep = _sweep_of(assignment.tasks)
        step.inputs = _TaskInputs(step.spec, step.sweep, assignment)
        step.shape = assignment.shape

    def dress(self, frame: Assignment) -> None:
        """Makes an assignment of its jobs say what the home's did."""
        assignment = self.assignment
        frame.module, frame.seal, frame.origin = assignment.module, assignment.seal, self._origin
        frame.tasks = [_renumbered(assignment.tasks[task.job], task) for task in frame.tasks]

    def note_changes(self, jobs: Iterable[int]) -> None:
        if self.book is not None:
            for job in jobs:
                self.book.note_change(self, job)


class _TaskInputs(StepInputs):
    def __init__(self, spec: Step, sweep: Sweep, assignment: Assignment) -> None:
        build = [assignment.module.file] if assignment.module else []
        super().__init__(spec, sweep, build, None, {})
        self._tasks = assignment.tasks
        self.vary = any(task.inputs for task in self._tasks)
        self.note_own(file for task in self._tasks for file in task.inputs)

    def own_files(self, position: int) -> list[File]:
        return self._tasks[position].inputs


def _sweep_of(tasks: Sequence[Task]) -> Sweep:
    """For the host's users to look at. A job's index at home shows as a parameter."""
    names = tuple(dict.fromkeys(("index", *tasks[0].params)))
    return Sweep(
        range(len(tasks)), names, lambda at: [tasks[at].params.get(name, str(tasks[at].index)) for name in names]
    )


def _renumbered(brought: Task, own: Task) -> Task:
    return replace(brought, job=own.job, attempt=own.attempt, origin=brought.origin or (brought.job, brought.attempt))
