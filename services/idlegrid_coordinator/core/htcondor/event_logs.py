"""Where a job's events go in HTCondor's log, and under which numbers. The client writes them."""

from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.transfers import CLUSTER, PROCESS
from idlegrid_model.views import EventLog


def event_log_of(step: StepRun, position: int) -> EventLog | None:
    if step.inputs.folder is None or step.spec.transfer is None or not step.spec.transfer.log:
        return None
    values, node = step.inputs.values(position), step.round.node
    return EventLog(
        path=step.inputs.folder.route(position).path(step.spec.transfer.log),
        cluster=_number(values.get(CLUSTER), 0),
        process=_number(values.get(PROCESS), step.sweep.indexes[position]),
        node=None if node is None else node.name,
    )


def _number(text: str | None, default: int) -> int:
    return int(text) if text and text.isascii() and text.isdecimal() and len(text) < 19 else default
