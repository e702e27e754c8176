"""The queued jobs of a partition, by shape: what the scheduler is told, and where its proposals are filled from."""

import bisect
import heapq
from collections import OrderedDict
from dataclasses import dataclass, field

from msgspec.structs import replace

from idlegrid_coordinator.core.application import StepRun
from idlegrid_coordinator.core.job_table import Phase
from idlegrid_model.messages import Backlog, Shape

_COMMANDS_REMEMBERED = 10_000

# The scheduler hears only of the most urgent shapes, and of the rest as those drain. The first bound is for shapes that
# differ in nothing but priority, so that jobs which no worker can take do not hide those that one can.
_PRIORITIES_TOLD = 32
_SHAPES_TOLD = 2000

# What a worker spends on a job besides running it, so that an instant program does not count as free.
_OVERHEAD_SECONDS = 0.001

_Place = tuple[int, int]


@dataclass
class _Line:
    """The steps of one shape that have queued jobs, oldest application first."""

    count: int = 0
    steps: dict[_Place, StepRun] = field(default_factory=dict)
    order: list[_Place] = field(default_factory=list)

    def head(self) -> StepRun:
        while self.order[0] not in self.steps:
            heapq.heappop(self.order)
        return self.steps[self.order[0]]


class Backlogs:
    def __init__(self) -> None:
        self.changed = False
        self._lines: dict[Shape, _Line] = {}
        self._priorities: dict[Shape, list[int]] = {}
        """In rising order, by the rest of the shape."""

        self._counted: dict[StepRun, tuple[Shape, int]] = {}
        self._durations: OrderedDict[int, float] = OrderedDict()

    def update(self, step: StepRun) -> None:
        """Call after the step's number of queued jobs, or its shape, may have changed."""
        count = step.jobs.counts[Phase.QUEUED] if step.is_open else 0
        old_shape, old_count = self._counted.get(step, (step.shape, 0))
        if (old_shape, old_count) == (step.shape, count):
            return
        self.changed = True
        if old_shape != step.shape:
            self._set(step, old_shape, old_count, 0)
            old_count = 0
        self._set(step, step.shape, old_count, count)

    def head(self, shape: Shape) -> StepRun | None:
        line = self._lines.get(shape)
        return line.head() if line else None

    def only_shape(self) -> Shape | None:
        return next(iter(self._lines)) if len(self._lines) == 1 else None

    def snapshot(self) -> list[Backlog]:
        self.changed = False
        shapes = [
            replace(rest, priority=priority)
            for rest, priorities in self._priorities.items()
            for priority in priorities[-_PRIORITIES_TOLD:]
        ]
        backlogs = [self._backlog(shape) for shape in shapes]
        return heapq.nsmallest(_SHAPES_TOLD, backlogs, key=lambda each: (-each.shape.priority, each.oldest_application))

    def expected_seconds(self, step: StepRun) -> float | None:
        return self._durations.get(_command_of(step))

    def observe(self, step: StepRun, seconds: float) -> None:
        """Believes a longer time at once and a shorter one by halves: handing out too much is the dearer mistake."""
        command = _command_of(step)
        seconds += _OVERHEAD_SECONDS
        self._durations[command] = max(seconds, (self._durations.pop(command, seconds) + seconds) / 2)
        if len(self._durations) > _COMMANDS_REMEMBERED:
            self._durations.popitem(last=False)
        self.changed |= bool(self._lines)

    def doubt(self, step: StepRun) -> None:
        """The step's jobs were not as short as expected."""
        self._durations.pop(_command_of(step), None)

    def _backlog(self, shape: Shape) -> Backlog:
        line = self._lines[shape]
        return Backlog(shape, line.count, self.expected_seconds(line.head()), line.head().application.id)

    def _set(self, step: StepRun, shape: Shape, old_count: int, count: int) -> None:
        place = (step.application.id, step.order)
        line = self._lines.get(shape) or self._add_line(shape)
        line.count += count - old_count
        if count:
            if place not in line.steps:
                heapq.heappush(line.order, place)
            line.steps[place] = step
            self._counted[step] = (shape, count)
        else:
            line.steps.pop(place, None)
            self._counted.pop(step, None)
        if not line.steps:
            self._remove_line(shape)

    def _add_line(self, shape: Shape) -> _Line:
        bisect.insort(self._priorities.setdefault(replace(shape, priority=0), []), shape.priority)
        return self._lines.setdefault(shape, _Line())

    def _remove_line(self, shape: Shape) -> None:
        rest = replace(shape, priority=0)
        del self._lines[shape], self._priorities[rest][bisect.bisect_left(self._priorities[rest], shape.priority)]
        if not self._priorities[rest]:
            del self._priorities[rest]


def _command_of(step: StepRun) -> int:
    return hash((step.application.owner, step.spec.module, step.spec.shell, *(step.spec.run or ())))
