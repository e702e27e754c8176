"""Whether an assignment is of jobs that a signed document describes. It needs nothing of the coordinator's state.

A submitter cannot sign what earlier jobs will make. Such a file may come only at a path where the document lets one.
"""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from idlegrid_model.files import File
from idlegrid_model.output_places import OutputPlaces
from idlegrid_model.placeholders import fill
from idlegrid_model.protocol import Assignment, Task
from idlegrid_model.signatures import Document, SignatureError
from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.states import ApplicationState
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.template import Template

_NAMES = {"run": "command", "shell": "command", "env": "environment", "key_id": "encryption", "saving": "checkpoint"}


class SignedStep:
    """Its methods raise SignatureError. Making one may cost as much as the step's sweep, so keep it."""

    def __init__(self, document: Document, path: Sequence[str]) -> None:
        self._document = document
        self._outer: dict[str, File] = {}
        """The inputs of the workflows that it lies within, which replace its own."""

        self._levels: list[tuple[dict[str, Step], str]] = []
        steps = document.workflow.steps
        _expect(bool(path), "its step")
        for depth, key in enumerate(path, start=1):
            _expect(key in steps and (steps[key].workflow is None) == (depth == len(path)), "its step")
            self._levels.append((steps, key))
            if (inner := steps[key].workflow) is not None:
                self._outer = {file.path: file for file in steps[key].inputs} | self._outer
                steps = inner.steps
        self._key, self.spec = key, steps[key]
        self._swept = as_swept(steps)[key] if self.spec.each_job else self.spec
        self._sweep = sweep_of(self._swept)
        self._own_paths = {file.path for file in self.spec.inputs}
        self.files = frozenset((*self._swept.files(), *self._outer.values()))
        """Those that were signed for its jobs."""

    def check(self, assignment: Assignment) -> None:
        _expect((assignment.origin or assignment).owner == self._document.owner, "its owner")
        self._check_template(assignment.template)
        _expect((assignment.gang.size if assignment.gang else 0) == assignment.template.ranks, "its number of ranks")
        builds = self._document.modules.get(self.spec.module or "", {}).values()
        _expect(assignment.module in builds if self.spec.module else assignment.module is None, "its module")
        self._check_shared_files(assignment)
        for task in assignment.tasks:
            self._check_task(assignment.template, task)

    @cached_property
    def _overlays(self) -> list[OutputPlaces]:
        """Of the steps whose outputs replace its inputs: a loop's own, and what a loop or sub-workflow needs."""
        return [
            OutputPlaces(steps, [key] * (steps[key].until is not None) + steps[key].needs)
            for steps, key in self._levels
            if steps[key].unfolds
        ]

    @cached_property
    def _addable(self) -> OutputPlaces:
        return OutputPlaces(self._levels[-1][0], self.spec.needs)

    def _is_replaceable(self, path: str) -> bool:
        return any(path in places for places in self._overlays)

    def _check_template(self, template: Template) -> None:
        signed = Template.of(self._key, self.spec)
        # `retry` may change the limits.
        free = {name: getattr(template, name) for name in ("memory", "disk", "timeout", "repetition")}
        signed = replace(
            signed,
            values=signed.values | self._set_by_the_grid(template),
            key_id=self._document.workflow.key_id,
            **free,
        )
        for name in Template.__struct_fields__:
            _expect(getattr(template, name) == getattr(signed, name), f"its {_NAMES.get(name, name)}")

    def _check_shared_files(self, assignment: Assignment) -> None:
        # A glob may have made one of the outer files a single job's.
        outer = [] if isinstance(self.spec.each_file, str) else self._outer.values()
        self._check_files(assignment.inputs, [*self.spec.inputs, *outer], [])
        _expect(
            [file.path for file in assignment.unpack] == [file.path for file in self.spec.unpack], "what it unpacks"
        )
        self._check_files(assignment.unpack, self.spec.unpack, [])

    def _check_task(self, template: Template, task: Task) -> None:
        swept = self._check_item(task)
        values = dict(template.with_constants({"index": str(task.index), **task.params}))
        chosen = {pattern: choices.get(fill(pattern, values)) for pattern, choices in self.spec.job_inputs.items()}
        own = [file for files in chosen.values() for file in files or ()]
        self._check_files(task.inputs, own + swept * (not self.spec.each_job), swept)
        stdin = self.spec.stdin and (files[0].path if (files := chosen.get(self.spec.stdin)) else None)
        _expect(task.stdin == (stdin or (self.spec.stdin and fill(self.spec.stdin, values))), "its standard input")
        if task.checkpoint is not None:
            _expect(template.saving is not None, "its checkpoint")
            saved = template.checkpoint_paths(values)
            for file in task.checkpoint.files if saved else ():
                _expect(any(f"{file.path}/".startswith(f"{path}/") for path in saved), "its checkpoint")

    def _check_item(self, task: Task) -> list[File]:
        """Returns the signed file that the job stands for, if there is one."""
        if isinstance(self._swept.each_file, str):
            path = task.params.get("file", "")
            _expect(task.params == sweep_of(self._swept, [File(path, "", 0)]).params(0), "its parameters")
            _expect(bool(self.spec.each_job) or any(file.path == path for file in task.inputs), "its parameters")
            return []
        _expect(task.index in self._sweep.indexes, "its index")
        position = self._sweep.indexes.index(task.index)
        _expect(task.params == self._sweep.params(position), "its parameters")
        return list(self._sweep.files[position : position + 1])

    def _check_files(self, files: list[File], required: list[File], optional: list[File]) -> None:
        signed = {file.path: file for file in (*optional, *required)}
        # The job that it follows may have rewritten their item's file.
        fixed = {file.path for file in required}
        for file in files:
            expected = self._outer.get(file.path) or signed.get(file.path)
            is_free = file.path in self._outer or not (file.path in fixed or file.path in self._own_paths)
            is_handed_on = file != expected and (
                self._is_replaceable(file.path) or (is_free and file.path in self._addable)
            )
            _expect(file == expected or is_handed_on, f"its input {file.path!r}")
        for path in {file.path for file in required} - {file.path for file in files}:
            _expect(self._is_taken_by_glob(path), f"its input {path!r}")

    def _is_taken_by_glob(self, path: str) -> bool:
        """One of its inputs that an outer file has replaced is left out, if that file has a job of its own."""
        return isinstance(self.spec.each_file, str) and (path in self._outer or self._is_replaceable(path))

    def _set_by_the_grid(self, template: Template) -> dict[str, str]:
        values = {}
        is_repeated = any(steps[key].until is not None for steps, key in self._levels)
        if is_repeated and (iteration := template.values.get(ITERATION, "")).isdecimal():
            values[ITERATION] = iteration
        if self.spec.always and (outcome := template.values.get(OUTCOME)) in tuple(ApplicationState):
            values[OUTCOME] = str(outcome)
        return values


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise SignatureError(f"{what} is not as its submitter signed it")
