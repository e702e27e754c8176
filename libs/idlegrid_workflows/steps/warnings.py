"""Local files that a step sends and perhaps should not, or the reverse; and values that look mistyped."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from idlegrid_model.limits import MIB
from idlegrid_model.parameters import Scope
from idlegrid_model.placeholders import has_placeholder, unknown_placeholders
from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.sweeps import FILE_PLACEHOLDERS
from idlegrid_workflows import patterns
from idlegrid_workflows.folders import Folder
from idlegrid_workflows.steps.context import StepContext, is_absolute
from idlegrid_workflows.steps.inputs import InputsDraft
from idlegrid_workflows.steps.scripts import script_commands, script_words

_FILES_NAMED = 5
_WORKFLOW_SUFFIXES = (".yaml", ".yml", ".json", ".sub", ".dag")


def warnings_of(context: StepContext, inputs: InputsDraft, out_of_reach: Scope) -> Iterator[str]:
    step = context.step
    sent = {source.path for source in inputs.sources()}
    if stale := sorted(path for path in sent if context.made and patterns.fits(path, context.made)):
        yield context.about(
            f"the local {stale[0]!r} is sent, although it fits the outputs of a needed step,"
            " which arrive by themselves; if it is left from an earlier run, take it out of inputs"
        )
    yield from map(context.about, _of_parameters(context, out_of_reach))
    yield from map(context.about, of_sizes(context.keys))
    if step.transfer is None:
        yield from map(context.about, _of_slashes(step))
        # A parameter's files are not among the sources.
        swept = step.each_file if isinstance(step.each_file, list) else ()
        yield from _of_unsent(context, inputs, sent | {file.path for file in swept})


def of_sizes(keys: Mapping[str, object]) -> Iterator[str]:
    for key in ("memory", "disk"):
        if isinstance(size := keys.get(key), int) and 0 < size < MIB:
            yield f"{key}={size} is in bytes; for a larger unit, write it as text, such as '{size}M'"


def _of_slashes(step: Step) -> Iterator[str]:
    """Where all the values have a slash, they are meant as paths."""
    for name, values in _values_in_outputs(step):
        if 0 < len(odd := [value for value in values if "/" in value]) < len(values):
            yield f"{{{name}}} is {odd[0]!r} in one job, so its output goes into a subfolder, where a * would miss it"


def _values_in_outputs(step: Step) -> Iterator[tuple[str, Sequence[str]]]:
    def is_used(name: str) -> bool:
        return name not in FILE_PLACEHOLDERS and any(has_placeholder(output, [name]) for output in step.outputs)

    if table := step.each_row:
        for at, column in enumerate(table.columns):
            if is_used(column):
                yield column, [row[at] for row in table.rows]
    lists = {"line": step.each_line} if step.each_line else step.param or {}
    yield from ((name, values) for name, values in lists.items() if is_used(name))


def _of_unsent(context: StepContext, inputs: InputsDraft, sent: set[str]) -> Iterator[str]:
    step = context.step
    words = [context.example(word) for word in step.run or script_words(step.shell or "")]
    program = words.pop(0) if step.run else ""
    if step.module or step.volunteers:
        # A bare command is then the module's, whatever has its name here.
        commands = {program, *map(context.example, script_commands(step.shell or ""))}
        words, program = [word for word in words if "/" in word or word not in commands], ""
    if program.lower().endswith(_WORKFLOW_SUFFIXES) and _is_here(context.folder, program):
        yield context.about(
            f"{program!r} is taken for a program; for a workflow, leave out --, or in Python use submit_workflow"
        )
    elif (
        "/" not in program
        and _is_here(context.folder, program)
        and not (step.image or context.folder.disk.is_on_path(program))
    ):
        yield context.about(f"{program!r} is looked up on the worker's PATH; to run the file here, write ./{program}")
    outputs = [context.example(pattern) for pattern in step.outputs]
    named = dict.fromkeys(posixpath.normpath(word) for word in words if _is_here(context.folder, word))
    option = context.origin.place(("steps", context.name, "inputs"))[-1]
    for path in [path for path in named if path not in sent][:_FILES_NAMED]:
        if not (patterns.fits(path, outputs) or inputs.is_provided(path)):
            yield context.about(f"{path!r} is here but is not sent; if the job reads it, add it to {option}")
    programs = script_commands(step.shell or "")
    for word in (word for word in words if word not in programs):
        if own := _path_within(context.folder, word):
            yield context.about(
                f"{word!r} is looked for on the worker; for the file here, write {own!r} and have it in {option}"
            )
            break


def _of_parameters(context: StepContext, out_of_reach: Scope) -> Iterator[str]:
    step = context.step
    if not (context.scope.values or out_of_reach.values):
        return
    known = [*context.scope.values, *step.values, *patterns.placeholder_names(step), ITERATION, OUTCOME]
    for typed, close in unknown_placeholders(step.templates(), known).items():
        if typed in out_of_reach.values:
            yield f"{{{typed}}} stays as typed: a sub-workflow's file must declare it, and be given it with set"
        elif close in context.scope.values:
            yield f"{{{typed}}} is not a placeholder and stays as typed; did you mean {{{close}}}?"


def _is_here(folder: Folder, word: str) -> bool:
    """An absolute path is taken for one of the worker's."""
    return not word.startswith(("/", "~", "../")) and folder.has_file(word)


def _path_within(folder: Folder, word: str) -> str | None:
    """If it is the absolute path of a file in the folder. One that lies elsewhere may well be on the workers."""
    if not (is_absolute(word) and folder.has_file(word)):
        return None
    base, local = folder.disk.resolved(folder.base), folder.disk.resolved(folder.locate(word))
    return folder.job_path(word) if base.name and local.is_relative_to(base) else None
