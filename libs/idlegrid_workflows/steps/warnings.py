"""Local files that a step sends and perhaps should not, or the reverse; and placeholders that look mistyped."""

import posixpath
from collections.abc import Iterator

from idlegrid_model.parameters import Scope
from idlegrid_model.placeholders import unknown_placeholders
from idlegrid_model.spec import ITERATION, OUTCOME
from idlegrid_workflows import patterns
from idlegrid_workflows.folders import Folder
from idlegrid_workflows.steps.context import StepContext
from idlegrid_workflows.steps.inputs import InputsDraft
from idlegrid_workflows.steps.scripts import script_commands, script_words

_FILES_NAMED = 5


def warnings_of(context: StepContext, inputs: InputsDraft, out_of_reach: Scope) -> Iterator[str]:
    step = context.step
    sent = {source.path for source in inputs.sources()}
    if stale := sorted(path for path in sent if context.made and patterns.fits(path, context.made)):
        yield context.about(
            f"the local {stale[0]!r} is sent, although it fits the outputs of a needed step,"
            " which arrive by themselves; if it is left from an earlier run, take it out of inputs"
        )
    yield from map(context.about, _of_parameters(context, out_of_reach))
    if step.transfer is None:
        # A parameter's files are not among the sources.
        swept = step.each_file if isinstance(step.each_file, list) else ()
        yield from _of_unsent(context, inputs, sent | {file.path for file in swept})


def _of_unsent(context: StepContext, inputs: InputsDraft, sent: set[str]) -> Iterator[str]:
    step = context.step
    words = [context.example(word) for word in step.run or script_words(step.shell or "")]
    program = words.pop(0) if step.run else ""
    if step.module or step.volunteers:
        # A bare command is then the module's, whatever has its name here.
        commands = {program, *map(context.example, script_commands(step.shell or ""))}
        words, program = [word for word in words if "/" in word or word not in commands], ""
    if (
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
