"""What is acceptable, but looks like a mistake."""

from collections.abc import Iterable, Iterator

from idlegrid_model.checks.naming import step_prefix
from idlegrid_model.gangs import RANK
from idlegrid_model.graphs import grid_placeholders
from idlegrid_model.placeholders import has_placeholder, unknown_placeholders
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.sweeps import as_swept, is_sweep, sweep_of


def warnings_for(workflow: Workflow, prefix: str = "", in_loop: bool = False) -> Iterator[str]:
    for name, step in as_swept(workflow.steps).items():
        loops, about = in_loop or bool(step.until), step_prefix(prefix + name)
        if step.workflow is not None:
            yield from warnings_for(step.workflow, f"{prefix}{name}.", loops)
        if is_sweep(step):
            constants = [*step.values, *grid_placeholders(step, in_loop=loops), *[RANK] * bool(step.mpi)]
            yield from (about + each for each in _placeholder_warnings(step, constants))
        if not (step.mpi or is_sweep(step) or RANK in step.values) and any(
            has_placeholder(text, [RANK]) for text in step.templates()
        ):
            yield f"{about}{{rank}} is a placeholder only with mpi, and stays as typed"
        if step.attr:
            yield from (about + warning for warning in _attribute_warnings(step))


def _attribute_warnings(step: Step) -> Iterator[str]:
    from idlegrid_model.ads import JOB_ATTRIBUTES
    from idlegrid_model.expressions import bare_word_warnings

    return bare_word_warnings(step.attr, JOB_ATTRIBUTES)


def _placeholder_warnings(step: Step, constants: Iterable[str]) -> Iterator[str]:
    names = sweep_of(step).names
    if "index" in names:
        kind = "column" if step.each_row else "parameter"
        yield f"the {kind} named 'index' replaces {{index}}; a job's position is still in $IDLEGRID_INDEX"
    known = dict.fromkeys(("index", *names, *constants))
    choices = ", ".join(f"{{{word}}}" for word in known)
    for typed, close in unknown_placeholders(step.templates(), known).items():
        advice = f"did you mean {{{close}}}?" if close else f"the sweep has {choices}"
        yield f"{{{typed}}} is not a placeholder and stays as typed; {advice}"
