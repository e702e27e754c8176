"""The graph of a workflow file or of an application."""

import hashlib
import itertools
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from idlegrid._arguments import WorkflowSource
from idlegrid._charts import dot, mermaid
from idlegrid._charts.outline import Node, numbered
from idlegrid._htcondor.graphs import outline_of_condor
from idlegrid._submission.local_files import LocalDisk
from idlegrid._submission.prepare import path_or_keys
from idlegrid._watching.counts import describe_counts
from idlegrid_model.blueprints import Blanks, Form, texts_in
from idlegrid_model.errors import InvalidError
from idlegrid_model.parameters import Argument, Parameter
from idlegrid_model.spec import Step
from idlegrid_model.states import JobState, Verdict
from idlegrid_model.sweeps import SWEEP_KEYS, is_sweep, sweep_of
from idlegrid_model.views import StepStatus
from idlegrid_model.words import count, listing
from idlegrid_workflows.drafting import Unset, checked, draft_workflow
from idlegrid_workflows.folders import Folder
from idlegrid_workflows.keys import Keys
from idlegrid_workflows.origins import Origin
from idlegrid_workflows.parameters import ArgumentFiles, from_common_folder
from idlegrid_workflows.workflows import WorkflowDraft

log = logging.getLogger("idlegrid")

_FORMATS = {"mermaid": mermaid.draw, "dot": dot.draw}
# A step has the first of these that any of its jobs has.
_UNDER_WAY = (JobState.RUNNING, JobState.SUSPENDED, JobState.QUEUED, JobState.HELD, JobState.WAITING)
_ENDED_BADLY = (JobState.FAILED, JobState.CANCELLED, JobState.SKIPPED)


def graph(workflow: WorkflowSource, *, format: str = "mermaid", set: Mapping[str, object] | None = None) -> str:
    """A workflow file or dict, drawn in Mermaid or DOT. It needs no grid, and none of the workflow's inputs."""
    return draw(outline_of_workflow(workflow, {"set": set}, Origin()), format)


def draw(nodes: list[Node], format: str) -> str:
    if format not in _FORMATS:
        raise InvalidError(f"{format!r} is not a format of graphs; they are {listing(_FORMATS)}")
    return _FORMATS[format](numbered(nodes))


def outline_of_workflow(workflow: WorkflowSource, options: Mapping[str, object], origin: Origin) -> list[Node]:
    if (nodes := outline_of_condor(workflow, options, origin)) is not None:
        return nodes
    drafted = draft_workflow(path_or_keys(workflow), options, origin, _ListedFiles(LocalDisk()), Unset.DEFAULT_OR_OPEN)
    try:
        drafted.draft.read_sweeps()
    except InvalidError as error:
        log.warning("%s; so some sweeps are drawn without their size", error)
    else:
        checked(drafted)
    return _drafted(drafted.draft, drafted.draft.form())


def outline_of_application(steps: Sequence[StepStatus]) -> list[Node]:
    """Of a loop, only the latest iteration is drawn; and within a node, only the nodes of its latest sub-DAG."""
    within: dict[str, list[StepStatus]] = defaultdict(list)
    for step in steps:
        within[step.name.rpartition(".")[0]].append(step)

    def nodes(prefix: str) -> list[Node]:
        return [_running(step, inner(step)) for step in within.get(prefix, ())]

    def inner(step: StepStatus) -> list[Node]:
        if not step.node:
            return nodes(f"{step.name}.{step.iterations}" if step.until else step.name)
        editions = itertools.takewhile(within.__contains__, (f"{step.name}.{number}" for number in itertools.count(2)))
        return [_running(each, inner(each)) for each in within.get([step.name, *editions][-1], ()) if each.node]

    return nodes("")


class _ListedFiles(ArgumentFiles):
    """The files of parameters are not hashed, and a parameter whose files are not there is left open."""

    def argument(self, parameter: Parameter, typed: list[str], base: PurePath) -> Argument | None:
        if not (parameter.takes_files and typed):
            return super().argument(parameter, typed, base)
        try:
            sources = from_common_folder(Folder(self.disk, base), typed)
        except InvalidError as error:
            log.warning("%s; it is drawn without", error)
            return None
        by_key = {hashlib.sha256(os.fsencode(source.local)).hexdigest(): source for source in sources}
        self.sources |= by_key
        return [source.as_file(key) for key, source in by_key.items()]


def _drafted(draft: WorkflowDraft, form: Form) -> list[Node]:
    nodes = []
    sizes: dict[str, str | None] = {}
    for name, keys, step, inner in draft.parts():
        # Keys with parameters that have no value are shown as they were typed.
        blanks = form.steps.get(name) or Blanks()
        size = sizes[name] = sizes[keys["each_job"]] if "each_job" in keys else _size(keys, step, blanks)
        until, limit = blanks.keys.get("until", step.until), blanks.keys.get("max_iterations", step.iteration_limit)
        at_once = blanks.keys.get("max_running", step.max_running)
        node = Node(
            name=name,
            needs=step.needs,
            each_job=keys.get("each_job"),
            when=blanks.keys.get("when", step.when),
            repeats=until and f"until {until}, at most {limit} times",
            always=step.always,
            sweep=size is not None,
            notes=[note for note in (size, at_once and f"{at_once} at a time") if note],
            inner=_drafted(inner, blanks.form or Form()) if inner else [],
        )
        nodes.append(node)
    return nodes


def _size(keys: Keys, step: Step, blanks: Blanks) -> str | None:
    """How many jobs a sweep has, or else what decides that."""
    if open_key := next((key for key in SWEEP_KEYS if key in blanks.keys), None):
        return f"{open_key} {', '.join(texts_in(blanks.keys[open_key]))}"
    if isinstance(step.each_file, str):
        return f"each {step.each_file}"
    # The files of an open parameter are stand-ins, with a hash of zeros.
    is_open = blanks.each_file and any(not file.sha256.strip("0") for file in step.each_file or ())
    if is_sweep(step) and not is_open:
        return count(len(sweep_of(step)), "job")
    if globs := blanks.each_file or keys.get("each_file"):
        return f"each {', '.join(globs)}"
    return next((f"each {what}" for what in ("line", "row") if f"each_{what}" in keys), None)


def _running(step: StepStatus, inner: list[Node]) -> Node:
    state = _state(step)
    notes = [f"iteration {step.iterations}"] if step.iterations else []
    has_many = step.sweep and (step.node or not step.unfolds) and sum(step.counts.values()) > 1
    return Node(
        name=_own_name(step.name),
        needs=[_own_name(need) for need in step.needs],
        each_job=step.each_job and _own_name(step.each_job),
        when=step.when,
        repeats=step.until and f"until {step.until}",
        always=step.always,
        sweep=step.sweep,
        state=state,
        notes=[*notes, describe_counts(step.counts) if has_many else state],
        inner=inner,
    )


def _state(step: StepStatus) -> str:
    if step.verdict is Verdict.SUCCEEDED:
        return JobState.SUCCEEDED.value
    states = _ENDED_BADLY if step.verdict else _UNDER_WAY
    return next((state for state in states if step.counts.get(state)), states[-1]).value


def _own_name(name: str) -> str:
    return name.rpartition(".")[2]
