"""What the predictor is told of the attempts that end, and what it can add to them."""

from collections.abc import Sequence

from idlegrid_coordinator.core.mpi.spans import timed_as
from idlegrid_coordinator.core.predictions.predictor import OVERHEAD_SECONDS
from idlegrid_coordinator.core.predictions.timings import Sample
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.protocol import Ended
from idlegrid_model.states import Outcome
from idlegrid_model.units import format_size
from idlegrid_model.views import Attempt
from idlegrid_model.volunteers import is_volunteer

_SAMPLES_PER_REPORT = 4

# What is learned from shorter jobs, and of commands that are well known, is stored on the next tick.
_WORTH_STORING_AT_ONCE = 1.0


def on_ended(partition: Partition, assignment: OpenAssignment, ended: Sequence[Ended]) -> None:
    """Call while the jobs still have their inputs. Only an attempt that did the whole job says how long that takes."""
    whole = [each for each in ended if each.outcome is Outcome.SUCCEEDED and not each.resumed_from]
    # A stranger's times and memory may be made up, and would steer the user's other jobs.
    if not whole or (assignment.step.spec.volunteers and is_volunteer(assignment.to.worker)):
        return
    step, worker = assignment.step, timed_as(assignment.to.worker, assignment.seats)
    samples = [
        Sample(
            worker,
            step.inputs.bytes_of(step.position(each.job)),
            round(each.seconds + OVERHEAD_SECONDS, 4),
            _per_rank(step, each.peak_memory),
            sum(file.size for file in each.outputs),
            assignment.tariff.group,
        )
        for each in whole[:: -(-len(whole) // _SAMPLES_PER_REPORT)]
    ]
    mean = sum(each.seconds for each in whole) / len(whole) + OVERHEAD_SECONDS
    predictor, owner = partition.predictor, step.application.owner
    partition.pending.lessons |= mean >= _WORTH_STORING_AT_ONCE and predictor.is_new_to(owner, step.likeness)
    predictor.observe(owner, step.likeness, samples, len(whole), mean)
    partition.backlogs.reconsider(step)


def advise_on_memory(partition: Partition, step: StepRun, job: int, attempt: Attempt) -> None:
    """A job that was stopped at its limit cannot show how much it needed, but those that succeeded can."""
    needed = step.prediction(partition.predictor, step.position(job)).peak_memory
    if needed > max(step.spec.memory_bytes, _per_rank(step, attempt.peak_memory)):
        attempt.message = f"{attempt.message}; by earlier jobs like it, it needs up to {format_size(needed)}"


def _per_rank(step: StepRun, memory: int) -> int:
    """As it is asked for."""
    return memory // (step.shape.ranks or 1)
