"""What `--dry-run` shows of a workflow."""

import shlex
from collections.abc import Iterator

from idlegrid_model.graphs import step_order
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.template import Template
from idlegrid_model.units import format_duration
from idlegrid_model.words import count

_JOBS_SHOWN = 5


def describe_workflow(workflow: Workflow) -> Iterator[str]:
    swept = as_swept(workflow.steps)
    for name in step_order(workflow.steps):
        step = workflow.steps[name]
        yield f"{name}: {_extent(step)}" + (f", after {', '.join(step.needs)}" if step.needs else "")
        yield from (f"  {line}" for line in _flow(step))
        if step.workflow is None:
            yield from _describe(name, swept[name])
        else:
            yield from (f"  {line}" for line in describe_workflow(step.workflow))


def _extent(step: Step) -> str:
    if step.workflow is not None:
        return f"a workflow of {count(len(step.workflow.steps), 'step')}"
    if step.each_job is not None:
        return f"one job for each job of {step.each_job}"
    return (
        f"one job for each {step.each_file}" if isinstance(step.each_file, str) else count(len(sweep_of(step)), "job")
    )


def _flow(step: Step) -> Iterator[str]:
    if step.always:
        yield "always runs, after all other steps"
    if step.when is not None:
        yield f"when: {step.when}"
    if step.until is not None:
        yield f"until: {step.until}, at most {count(step.iteration_limit, 'time')}"
    yield from (f"{key}: {value}" for key in ("max_running", "max_failures") if (value := getattr(step, key)))


def _describe(name: str, step: Step) -> Iterator[str]:
    template, sweep = Template.of(name, step), sweep_of(step)
    if not sweep:
        yield f"  {step.shell or shlex.join(step.run or ())}"
    for position, index in enumerate(sweep.indexes[:_JOBS_SHOWN]):
        command = template.command(sweep.values(position))
        yield f"  {template.job_name(index)}: {shlex.join(command) if step.shell is None else command[-1]}"
    if len(sweep) > _JOBS_SHOWN:
        yield "  ..."
    for title, paths in (
        ("inputs", list(dict.fromkeys(file.path for file in step.files()))),
        ("outputs", step.outputs),
    ):
        if paths:
            more = f" and {len(paths) - _JOBS_SHOWN:,} more" if len(paths) > _JOBS_SHOWN else ""
            yield f"  {title}: {', '.join(paths[:_JOBS_SHOWN])}{more}"
    if step.image is not None:
        yield f"  image: {step.image}"
    if step.network:
        yield "  network: needed"
    if (saving := step.saving) is not None:
        at_exit = f", at exit status {saving.exit_code}" * bool(saving.paths)
        when = f"every {format_duration(saving.every)}{at_exit} and on eviction"
        yield f"  checkpoint: {', '.join(step.checkpoint_paths)}; saved {when}"
