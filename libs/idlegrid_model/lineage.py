"""What each job of a signed workflow should have been given, by the document and the outputs of the jobs before it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from idlegrid_model.files import File, laid_over
from idlegrid_model.graphs import step_order
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.sweeps import Sweep, divide_files, following, sweep_of

Outputs = Mapping[str, Mapping[int, Sequence[File]]]
"""Of the jobs that have succeeded, by their steps' whole names and then their indexes."""


class Expected(NamedTuple):
    """Of one step, in one iteration."""

    path: list[str]
    iteration: str | None
    sweep: Sweep
    inherited: list[File]
    fed: Mapping[int, Sequence[File]]
    """By index, from the sweep that it follows."""

    is_fixed: bool
    """Its jobs are known without any output, and are listed however it ends."""

    def own_files(self, position: int) -> list[File]:
        return [*self.sweep.files[position : position + 1], *self.fed.get(self.sweep.indexes[position], ())]


class _Place(NamedTuple):
    path: list[str]
    prefix: str
    iteration: str | None


def trace(workflow: Workflow, outputs: Outputs) -> dict[str, Expected]:
    """By whole name. A loop is followed for as long as its iterations have jobs in `outputs`."""
    tracer = _Tracer(outputs)
    tracer.round(workflow.steps, _Place([], "", None), [])
    return tracer.found


class _Tracer:
    def __init__(self, outputs: Outputs) -> None:
        self.found: dict[str, Expected] = {}
        self._outputs = outputs
        self._begun = {name[:end] for name in outputs for end, letter in enumerate(f"{name}.") if letter == "."}

    def round(self, steps: dict[str, Step], place: _Place, given: list[File]) -> list[File]:
        """Returns the outputs of its last steps."""
        made: dict[str, list[File]] = {}
        for key in step_order(steps):
            step, name, path = steps[key], place.prefix + key, [*place.path, key]
            needed = [file for need in dict.fromkeys(step.needs) if need != step.each_job for file in made[need]]
            if step.unfolds:
                made[key] = self._unfold(step, _Place(path, name, place.iteration), laid_over(given, needed))
                continue
            source = key
            while (leader := steps[source].each_job) is not None:
                source = leader
            leading = self.found[place.prefix + source].sweep if step.each_job else None
            fed = self._outputs.get(f"{place.prefix}{step.each_job}", {}) if step.each_job else {}
            made[key] = self._step(step, _Place(path, name, place.iteration), given, needed, leading, fed)
        wanted = {need for step in steps.values() for need in step.needs}
        return [file for key in steps if key not in wanted for file in made[key]]

    def _step(
        self,
        step: Step,
        place: _Place,
        given: list[File],
        needed: list[File],
        leading: Sweep | None = None,
        fed: Mapping[int, Sequence[File]] = {},
    ) -> list[File]:
        inherited, matched = divide_files(step, given, sorted(needed, key=lambda file: file.path), place.iteration)
        sweep = sweep_of(step, matched) if leading is None else following(leading, step)
        is_fixed = leading is None and not isinstance(step.each_file, str)
        self.found[place.prefix] = Expected(place.path, place.iteration, sweep, inherited, fed, is_fixed)
        return [file for files in self._outputs.get(place.prefix, {}).values() for file in files]

    def _unfold(self, step: Step, place: _Place, inherited: list[File]) -> list[File]:
        carried: list[File] = []
        for name, iteration in self._rounds(step, place):
            if step.workflow is None:
                made = self._step(step.body(), _Place(place.path, name, iteration), laid_over(inherited, carried), [])
            else:
                given = laid_over(laid_over(step.inputs, inherited), carried)
                made = self.round(step.workflow.steps, _Place(place.path, f"{name}.", iteration), given)
            carried = laid_over(carried, sorted(made, key=lambda file: file.path))
        return carried

    def _rounds(self, step: Step, place: _Place) -> Iterator[tuple[str, str | None]]:
        if step.until is None:
            yield place.prefix, place.iteration
            return
        for number in count(1):
            if f"{place.prefix}.{number}" not in self._begun:
                return
            yield f"{place.prefix}.{number}", str(number)
