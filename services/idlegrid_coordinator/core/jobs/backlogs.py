"""The queued jobs of a partition, by shape: what the scheduler is told, and where its proposals are filled from."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from idlegrid_coordinator.core.jobs import lots
from idlegrid_coordinator.core.jobs.shortlist import Shortlist
from idlegrid_coordinator.core.predictions.predictor import Predictor
from idlegrid_coordinator.core.state.round import Place
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.affinity import LargeFiles
from idlegrid_model.messages import Backlog
from idlegrid_model.predictions import Basis
from idlegrid_model.shapes import Shape
from idlegrid_model.timing import LOOKAHEAD

_STEPS_TOLD = 256

_Place = tuple[int, Place, int, int]


@dataclass
class _Line:
    """The steps of one shape that have queued jobs, oldest application first."""

    count: int = 0
    steps: dict[_Place, StepRun] = field(default_factory=dict)
    order: list[_Place] = field(default_factory=list)
    with_large_files: set[_Place] = field(default_factory=set)

    def __iter__(self) -> Iterator[StepRun]:
        return map(self.steps.__getitem__, self.order)

    def head(self) -> StepRun:
        return self.steps[self.order[0]]

    def add(self, place: _Place, step: StepRun) -> None:
        if place not in self.steps:
            bisect.insort(self.order, place)
            self.steps[place] = step
        if step.inputs.has_large_files:
            self.with_large_files.add(place)

    def remove(self, place: _Place) -> None:
        if self.steps.pop(place, None) is not None:
            del self.order[bisect.bisect_left(self.order, place)]
            self.with_large_files.discard(place)


class Backlogs:
    def __init__(self, predictor: Predictor) -> None:
        self.tell_all = False
        """The next news is to have every shape, not only those that have changed."""

        self.planned: dict[int, str] = {}
        """The applications that follow a plan, with their owners."""

        self._lines: dict[Shape, _Line] = {}
        self._shortlist = Shortlist()
        self._counted: dict[StepRun, dict[Shape, int]] = {}
        self._predictor = predictor

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def has_news(self) -> bool:
        return self.tell_all or bool(self._shortlist.changed)

    def update(self, step: StepRun) -> None:
        """Call after the step's number of queued jobs, or its shape, may have changed."""
        old, new = self._counted.pop(step, {}), step.queued_by_shape()
        if new:
            self._counted[step] = new
        for shape in old | new if old != new else ():
            if old.get(shape) != new.get(shape):
                self._set(step, shape, old.get(shape, 0), new.get(shape, 0))

    def retell(self, shape: Shape) -> None:
        """Had the scheduler missed that the shape is gone, it would go on proposing it until the next tick."""
        self._shortlist.changed[shape] = None

    def heads(self) -> list[StepRun]:
        return [line.head() for line in self._lines.values()]

    def next_jobs(
        self, shape: Shape, preferred: Sequence[LargeFiles], worker: str | None = None
    ) -> tuple[StepRun, Iterable[int]] | None:
        """Positions in one step: of jobs that need the preferred files if there are any, or else the first."""
        if (line := self._lines.get(shape)) is None:
            return None
        if shape.spare:
            step = line.head()
            return step, [step.position(job) for job in step.late_jobs() if step.stragglers[job].shape == shape]
        if (polls := line.head().polls) is not None:
            return None if worker in shape.voters else (line.head(), polls.open_to(worker))
        if shape.checkpoint_platform is not None and shape.guest is None:
            return line.head(), lots.bound_to(line.head(), shape.checkpoint_platform)
        return (lots.jobs_in(line, preferred) if preferred else None) or (line.head(), lots.all_queued(line.head()))

    def next_jobs_of(self, step: StepRun, shape: Shape, preferred: Sequence[LargeFiles]) -> Iterable[int] | None:
        """None unless it has such jobs queued."""
        if shape not in self._counted.get(step, ()) or shape.is_particular or shape.spare:
            return None
        found = lots.jobs_in([step], preferred) if preferred else None
        return found[1] if found else lots.all_queued(step)

    def only_plain_shape(self) -> Shape | None:
        if len(self._lines) != 1:
            return None
        ((shape, line),) = self._lines.items()
        return None if line.with_large_files or line.head().application.id in self.planned else shape

    def take_news(self) -> list[Backlog]:
        """A shape that the scheduler should forget comes with a count of 0."""
        if self.tell_all:
            self._shortlist.reconsider()
        shapes = self._shortlist.shapes if self.tell_all else self._shortlist.changed
        self._shortlist.changed, self.tell_all = {}, False
        return list(map(self._backlog, shapes))

    def expected_seconds(self, step: StepRun) -> float | None:
        return self._predictor.of_late(step.application.owner, step.likeness)

    def at_most(self, step: StepRun, position: int) -> float | None:
        """Only its own command's past is trusted so far as to lend it room."""
        if (self.expected_seconds(step) or LOOKAHEAD) < LOOKAHEAD:
            return 2 * LOOKAHEAD
        prediction = step.prediction(self._predictor, position)
        return prediction.at_most if prediction.basis is Basis.TIMED else None

    def reconsider(self, step: StepRun) -> None:
        """More is known of how long its jobs take."""
        self._shortlist.touch(step.shape)

    def _backlog(self, shape: Shape) -> Backlog:
        if shape not in self._shortlist.shapes:
            return Backlog(shape, 0, None, 0)
        line = self._lines[shape]
        head = line.head()
        if shape.spare:
            return Backlog(shape, line.count, None, head.application.id)
        by_files = lots.lots_of(line) if line.with_large_files and not shape.is_particular else []
        backlog = Backlog(shape, line.count, self.expected_seconds(head), head.application.id, by_files)
        backlog.steps = self._steps_in(line, shape)
        if (first := self.next_jobs(shape, ())) is not None:
            backlog.at_most = self.at_most(head, next(iter(first[1]), 0))
        return backlog

    def _steps_in(self, line: _Line, shape: Shape) -> list[tuple[int, str, int]]:
        if shape.is_particular or shape.owner not in self.planned.values():
            return []
        steps = list(islice(line, _STEPS_TOLD))
        if not any(step.application.id in self.planned for step in steps):
            return []
        return [(step.application.id, step.name, self._counted[step][shape]) for step in steps]

    def _set(self, step: StepRun, shape: Shape, old_count: int, count: int) -> None:
        place = _place_of(step)
        line = self._lines.get(shape) or self._add_line(shape)
        line.count += count - old_count
        self._shortlist.touch(shape)
        if count:
            line.add(place, step)
        else:
            line.remove(place)
        if not line.steps:
            del self._lines[shape]
            self._shortlist.remove(shape)

    def _add_line(self, shape: Shape) -> _Line:
        self._shortlist.add(shape)
        return self._lines.setdefault(shape, _Line())


def _place_of(step: StepRun) -> _Place:
    """A step goes before the one that it follows item by item, so that items are finished and not only begun."""
    return step.application.id, step.source.place, -step.stage, step.serial
