"""Cancelling jobs, whoever asks for it: their user, their node, or the grid that they came from."""

from collections.abc import Collection, Iterable

from idlegrid_coordinator.core.jobs import dispatch
from idlegrid_coordinator.core.state.job_table import ON_WORKER, UNFINISHED, Phase
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun


def cancel(partition: Partition, step: StepRun, spans: Iterable[range], phases: Collection[Phase] = UNFINISHED) -> int:
    """Those that are in one of these phases. Their workers are told to stop them. Returns how many there were."""
    jobs, cancelled = step.jobs, 0
    running: list[OpenAssignment] = []
    on_workers = [phase for phase in ON_WORKER if phase in phases and jobs.counts[phase]]
    for span in spans:
        for position in jobs.tallied(span, on_workers) if on_workers else ():
            running += step.live_assignments(step.numbers[position])
        cancelled += jobs.move(span, phases, Phase.CANCELLED)
    if cancelled:
        partition.touch(step)
        dispatch.stop_unwanted(partition, running)
    return cancelled
