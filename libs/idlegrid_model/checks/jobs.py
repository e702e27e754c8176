"""What makes a step's sweep acceptable, and the jobs that it gives."""

from collections.abc import Iterable

from idlegrid_model.errors import InvalidError, TooLargeError
from idlegrid_model.limits import (
    MAX_JOBS_PER_APPLICATION,
)
from idlegrid_model.paths import clean_path, escape_glob, is_glob
from idlegrid_model.placeholders import fill, has_placeholder
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import Sweep, sweep_forms, sweep_of
from idlegrid_model.template import Template


def check_jobs(name: str, step: Step, count: int) -> int:
    """Looks at the first `count` of them. Returns how many there are."""
    sweep = _checked_sweep(step)
    _check_filled(Template.of(name, step), step, sweep, count)
    return len(sweep)


def check_job_count(count: int) -> None:
    if count > MAX_JOBS_PER_APPLICATION:
        raise TooLargeError(
            f"the limit on jobs per application allows at most {MAX_JOBS_PER_APPLICATION:,} jobs; split the sweep"
        )


def check_texts(texts: Iterable[str]) -> None:
    for text in texts:
        if "\0" in text:
            raise InvalidError(f"{text[:60]!r} contains a NUL character, which no program can be given")


def _checked_sweep(step: Step) -> Sweep:
    sweep = sweep_of(step)
    check_job_count(len(sweep.indexes[: MAX_JOBS_PER_APPLICATION + 1]))
    if isinstance(step.each_file, str):
        clean_path(fill(step.each_file, step.values, escape_glob))
    elif not sweep:
        raise InvalidError(f"the sweep is empty: {sweep_forms(step)[0]} gives no jobs")
    names = [*sweep.names, *step.values]
    if "" in names or len(set(names)) < len(names):
        raise InvalidError(f"every placeholder needs a name of its own, but they are {names}")
    check_texts(step.each_line or ())
    for values in (step.param or {}).values():
        check_texts(values)
    for number, row in enumerate(step.each_row.rows if step.each_row else (), start=1):
        check_texts(row)
        if len(row) != len(sweep.names):
            raise InvalidError(f"row {number} has {len(row)} values for {len(sweep.names)} columns")
    return sweep


def _check_filled(template: Template, step: Step, sweep: Sweep, count: int) -> None:
    """Finds what would go wrong only once the placeholders are filled."""
    names = ["index", *sweep.names]
    if step.stdin is not None and step.stdin not in step.job_inputs:
        clean_path(fill(step.stdin, step.values))
    varying = [pattern for pattern in step.outputs if has_placeholder(pattern, names) and not is_glob(pattern)]
    if not (step.job_inputs or ((sweep.names or step.values) and (step.outputs or step.shell or step.checkpoint))):
        return
    if not sweep:
        # A sweep over earlier outputs has no jobs yet.
        template.command({})
        template.checkpoint_paths({})
    writers: dict[str, int] = {}
    for position, index in enumerate(sweep.indexes[:count]):
        values = sweep.values(position)
        template.command(values)
        template.output_rules(index, values)
        template.checkpoint_paths(values)
        for pattern, choices in step.job_inputs.items():
            if (text := fill(pattern, template.with_constants(values))) not in choices:
                raise InvalidError(f"the input {text!r} of job {index} is missing")
        for path in (clean_path(fill(pattern, template.with_constants(values))) for pattern in varying):
            if writers.setdefault(path, index) != index:
                raise InvalidError(
                    f"jobs {writers[path]} and {index} would both write the output {path!r}; add {{index}} to its name"
                )
