"""What `--dry-run` shows of a workflow."""

import shlex
from collections.abc import Callable, Iterator, Mapping

import msgspec

from idlegrid_model.checkpoints import Saving
from idlegrid_model.graphs import step_order
from idlegrid_model.nodes import Node
from idlegrid_model.placeholders import fill
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.template import Template
from idlegrid_model.transfers import Transfer, is_mark, typed_path
from idlegrid_model.units import format_duration
from idlegrid_model.words import count, listing

_JOBS_SHOWN = 5
_SHOWN_AS_THEY_ARE = ("mpi", "reservation", "max_running", "max_failures")


def describe_workflow(workflow: Workflow) -> Iterator[str]:
    swept = as_swept(workflow.steps)
    for name in step_order(workflow.steps):
        step = workflow.steps[name]
        yield f"{name}: {_extent(step)}" + (f", after {', '.join(step.needs)}" if step.needs else "")
        yield from (f"  {line}" for line in _flow(step))
        if step.node is not None:
            yield from (f"  {line}" for line in describe_node(step.node, workflow.categories))
        elif step.workflow is None:
            yield from _describe(name, swept[name])
        else:
            yield from (f"  {line}" for line in describe_workflow(step.workflow))
    if workflow.deadline is not None:
        yield f"deadline: {workflow.deadline}" + ", with reservations" * workflow.reserve
    if workflow.budget is not None:
        yield f"budget: {workflow.budget:g}"
    if workflow.folder is not None:
        yield from (f"sends {typed_path(file.path)}" for file in workflow.folder.files if not is_mark(file.path))


def describe_node(node: Node, categories: Mapping[str, int]) -> Iterator[str]:
    if node.name:
        yield f"name: {node.name}"
    if node.done:
        return
    if node.dir:
        yield f"in: {node.dir}"
    for title, pairs in (("vars", node.vars), ("appended vars", node.appended_vars)):
        if pairs:
            yield f"{title}: {shlex.join(f'{name}={value}' for name, value in pairs.items())}"
    yield from _listed("environment", list(node.env))
    for title, script in (("before", node.pre), ("afterwards", node.post)):
        if script is not None:
            deferred = f"; on status {script.defer_status}, again after {script.defer_seconds}s"
            yield f"{title}: {' '.join(script.run)}" + deferred * (script.defer_status is not None)
    if node.pre_skip is not None:
        yield f"has succeeded if the script before it exits with {node.pre_skip}"
    if node.retries:
        yield f"retries: {node.retries}" + f", unless the status is {node.unless_exit}" * (node.unless_exit is not None)
    if node.abort_on is not None:
        yield f"stops the workflow on status {node.abort_on}"
    if node.category is not None:
        limit = categories.get(node.category)
        yield f"category: {node.category}" + (f", at most {count(limit, 'node')} at once" if limit else "")


def node_work(node: Node) -> str:
    if node.done or node.noop:
        return "a node that is done already" if node.done else "a node with no jobs"
    if node.dag is not None:
        return f"the DAG {node.dag}, read when it is ready"
    return f"the jobs of {node.submit or 'its own description'}, read when it is ready"


def _extent(step: Step) -> str:
    if step.node is not None:
        return node_work(step.node)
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
    yield from (f"{key}: {value}" for key in _SHOWN_AS_THEY_ARE if (value := getattr(step, key)))
    if step.quorum_size > 1:
        yield f"quorum: {step.quorum_size}"
    if step.volunteers:
        yield "volunteers may run it"
    if not step.flock:
        yield "it stays in this grid"


def _describe(name: str, step: Step) -> Iterator[str]:
    template, sweep = Template.of(name, step), sweep_of(step)
    if not sweep:
        yield f"  {step.shell or shlex.join(step.run or ())}"
    for position, index in enumerate(sweep.indexes[:_JOBS_SHOWN]):
        command = template.command(sweep.values(position))
        yield f"  {template.job_name(index)}: {shlex.join(command) if step.shell is None else command[-1]}"
    if len(sweep) > _JOBS_SHOWN:
        yield "  ..."
    yield from _listed("  inputs", list(dict.fromkeys(file.path for file in step.files())))
    yield from _listed("  mounts", [mount.path + " (writable)" * mount.writable for mount in step.mount])
    yield from _listed("  outputs", step.outputs)
    if step.transfer is not None:
        first = template.with_constants(sweep.values(0) if sweep else {})
        title = f"  {template.job_name(sweep.indexes[0])} " if len(sweep) > 1 else "  "
        yield from (title + line for line in _describe_transfer(step.transfer, lambda text: fill(text, first)))
    if step.policy is not None:
        yield from (f"  {key}: {value}" for key, value in msgspec.to_builtins(step.policy).items())
    if step.image is not None:
        yield f"  image: {step.image}"
    if step.network:
        yield "  network: needed"
    if (saving := template.saving) is not None:
        yield f"  checkpoint: {', '.join(step.checkpoint_paths)}; saved {listing(_occasions(saving))}"


def _occasions(saving: Saving) -> Iterator[str]:
    if "interval" in saving.occasions:
        yield f"every {format_duration(saving.every)}"
    if "exit" in saving.occasions and saving.paths:
        yield f"at exit status {saving.exit_code}"
    if "eviction" in saving.occasions:
        yield "on eviction"


def _describe_transfer(transfer: Transfer, filled: Callable[[str], str]) -> Iterator[str]:
    if transfer.initialdir:
        yield f"is relative to: {filled(transfer.initialdir)}"
    taken = [*["the whole folder"] * transfer.whole, transfer.program, transfer.stdin, *transfer.inputs]
    yield from _listed("takes", [filled(path) for path in taken if path])
    changed = "all that it changes" if transfer.whole else "each new or changed file at its top"
    yield from _listed("returns", [changed] if transfer.outputs is None else [*map(filled, transfer.outputs)])
    yield from _listed("moves", [f"{filled(name)} to {filled(path)}" for name, path in transfer.remaps.items()])
    streams = {"output": transfer.stdout, "errors": transfer.stderr, "events": transfer.log}
    yield from _listed("writes", [f"{what} to {filled(path)}" for what, path in streams.items() if path])


def _listed(title: str, texts: list[str]) -> Iterator[str]:
    if texts:
        more = f" and {len(texts) - _JOBS_SHOWN:,} more" if len(texts) > _JOBS_SHOWN else ""
        yield f"{title}: {', '.join(texts[:_JOBS_SHOWN])}{more}"
