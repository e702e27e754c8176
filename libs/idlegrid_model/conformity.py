"""Whether an assignment is of jobs that a signed document describes. It needs nothing of the coordinator's state.

A submitter cannot sign what earlier jobs will make. Such a file may come only at a path where the document lets one.
"""

import fnmatch
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.paths import clean_path, escape_glob
from idlegrid_model.placeholders import fill
from idlegrid_model.protocol import Assignment, Task
from idlegrid_model.signatures import Document, SignatureError
from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.states import ApplicationState
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.template import Template

_PLACEHOLDER_OR_FOLDERS = re.compile(r"(?:\{+[^{}]*\}+|\*\*)/?")
_NAMES = {"run": "command", "shell": "command", "env": "environment", "key_id": "encryption", "saving": "checkpoint"}


def check_assignment(document: Document, path: list[str], assignment: Assignment) -> None:
    """Raises SignatureError."""
    _expect(assignment.owner == document.owner, "its owner")
    step = _SignedStep(document, path)
    step.check_template(assignment.template)
    builds = document.modules.get(step.spec.module or "", {}).values()
    _expect(assignment.module in builds if step.spec.module else assignment.module is None, "its module")
    step.check_shared_files(assignment)
    for task in assignment.tasks:
        step.check_task(assignment.template, task)


class _Places:
    """The paths that some steps' outputs may have. A placeholder may stand for anything."""

    def __init__(self, steps: Iterable[tuple[str, Step]]) -> None:
        globs = {glob for key, step in steps for glob in _output_globs(key, step)}
        self._pattern = re.compile("|".join(map(fnmatch.translate, globs))) if globs else None

    def __contains__(self, path: str) -> bool:
        return self._pattern is not None and self._pattern.match(path) is not None


class _SignedStep:
    def __init__(self, document: Document, path: list[str]) -> None:
        self._key_id = document.workflow.key_id
        self._outer: dict[str, File] = {}
        """The inputs of the workflows that it lies within, which replace its own."""

        self._is_repeated = False
        steps, overlaying = document.workflow.steps, list[tuple[str, Step]]()
        for depth, key in enumerate(path, start=1):
            _expect(key in steps and (steps[key].workflow is None) == (depth == len(path)), "its step")
            spec, needs = steps[key], [(need, steps[need]) for need in steps[key].needs]
            self._is_repeated |= spec.until is not None
            overlaying += [(key, spec)] * (spec.until is not None) + needs * spec.unfolds
            if spec.workflow is not None:
                self._outer = {file.path: file for file in spec.inputs} | self._outer
                steps = spec.workflow.steps
        _expect(bool(path), "its step")
        self._key, self.spec = key, spec
        self._swept = as_swept(steps)[key] if spec.each_job else spec
        self._sweep = sweep_of(self._swept)
        self._replaceable, self._addable = _Places(overlaying), _Places(needs)
        self._own_paths = {file.path for file in spec.inputs}

    def check_template(self, template: Template) -> None:
        signed = Template.of(self._key, self.spec)
        # `retry` may change the limits.
        free = {name: getattr(template, name) for name in ("memory", "disk", "timeout", "repetition")}
        signed = replace(signed, values=signed.values | self._set_by_the_grid(template), key_id=self._key_id, **free)
        for name in Template.__struct_fields__:
            _expect(getattr(template, name) == getattr(signed, name), f"its {_NAMES.get(name, name)}")

    def check_shared_files(self, assignment: Assignment) -> None:
        # A glob may have made one of the outer files a single job's.
        outer = [] if isinstance(self.spec.each_file, str) else self._outer.values()
        self._check_files(assignment.inputs, [*self.spec.inputs, *outer], [])
        _expect(
            [file.path for file in assignment.unpack] == [file.path for file in self.spec.unpack], "what it unpacks"
        )
        self._check_files(assignment.unpack, self.spec.unpack, [])

    def check_task(self, template: Template, task: Task) -> None:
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
        for file in files:
            expected = self._outer.get(file.path) or signed.get(file.path)
            is_free = file.path in self._outer or not (file.path in signed or file.path in self._own_paths)
            is_handed_on = file != expected and (
                file.path in self._replaceable or (is_free and file.path in self._addable)
            )
            _expect(file == expected or is_handed_on, f"its input {file.path!r}")
        for path in {file.path for file in required} - {file.path for file in files}:
            _expect(self._is_taken_by_glob(path), f"its input {path!r}")

    def _is_taken_by_glob(self, path: str) -> bool:
        """One of its inputs that an outer file has replaced is left out, if that file has a job of its own."""
        return isinstance(self.spec.each_file, str) and (path in self._outer or path in self._replaceable)

    def _set_by_the_grid(self, template: Template) -> dict[str, str]:
        values = {}
        if self._is_repeated and (iteration := template.values.get(ITERATION, "")).isdecimal():
            values[ITERATION] = iteration
        if self.spec.always and (outcome := template.values.get(OUTCOME)) in tuple(ApplicationState):
            values[OUTCOME] = str(outcome)
        return values


def _output_globs(key: str, step: Step) -> Iterator[str]:
    for inner in step.workflow.steps.items() if step.workflow else ():
        yield from _output_globs(*inner)
    for pattern in step.outputs:
        try:
            glob = _PLACEHOLDER_OR_FOLDERS.sub("*", clean_path(pattern))
        except InvalidError:
            continue
        for start in (glob, f"{escape_glob(key)}/*/{glob}"):
            yield from (start, f"{start}/*")


def _expect(holds: bool, what: str) -> None:
    if not holds:
        raise SignatureError(f"{what} is not as its submitter signed it")
