"""The graph of a submit or DAG file."""

from collections.abc import Mapping

from idlegrid._arguments import WorkflowSource
from idlegrid._charts.outline import Node
from idlegrid._submission.prepare import condor_kind
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import is_sweep, sweep_of
from idlegrid_model.words import count
from idlegrid_workflows.origins import Origin


def outline_of_condor(workflow: WorkflowSource, options: Mapping[str, object], origin: Origin) -> list[Node] | None:
    """None if it is neither. The files of a DAG's nodes are not read."""
    if (found := condor_kind(workflow)) is None:
        return None
    from idlegrid._htcondor.shared_folder import open_with_options

    steps = open_with_options(*found, options, origin).reading.workflow.steps
    names = {name: step.node.name or name if step.node else name for name, step in steps.items()}
    return [
        Node(
            name=names[name],
            needs=[names[need] for need in step.needs],
            always=step.always,
            sweep=is_sweep(step),
            notes=_notes(step),
        )
        for name, step in steps.items()
    ]


def _notes(step: Step) -> list[str]:
    if (node := step.node) is None:
        return [count(len(sweep_of(step)), "job")] * is_sweep(step)
    notes = (
        node.submit or node.dag,
        node.pre and "PRE",
        node.post and "POST",
        node.noop and "NOOP",
        node.done and "DONE",
    )
    return [note for note in notes if note]
