"""Which jobs of an open step go into the queue, and what a job's success sets free."""

from idlegrid_coordinator.core.cache import searches
from idlegrid_coordinator.core.htcondor.careers import Enlistment
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import findings
from idlegrid_model.files import File
from idlegrid_model.views import Result


def admit(partition: Partition, step: StepRun) -> None:
    """What is queued is not stored: it follows from the other steps, and is done again after loading."""
    if step.spec.policy is not None and step.enlistment is None:
        now = partition.now.wall
        partition.keep_enlistment(step, Enlistment(now, now, step.spec.memory_bytes, step.spec.disk_bytes))
    if step.gate is not None:
        searches.review(partition, step)
    if not step.jobs.counts[Phase.WAITING]:
        return
    if step.leader is None:
        let_in(partition, step, step.jobs.everything)
    for position in step.fed:
        let_in(partition, step, range(position, position + 1))
    partition.backlogs.update(step)


def let_in(partition: Partition, step: StepRun, span: range) -> None:
    """Those that are waiting are queued; with `cache`, once no earlier result has been found for them."""
    if step.gate is None:
        step.jobs.queue_waiting(span)
    else:
        searches.seek(partition, step, span)


def on_success(partition: Partition, step: StepRun, job: int, result: Result) -> None:
    position = step.position(job)
    findings.on_success(partition, step, job, result)
    if step.fed.pop(position, None) is not None:
        partition.pending.items[step, position] = None
    for follower in step.followers:
        feed(follower, position, result.outputs)
        partition.pending.items[follower, position] = None
        if follower.is_open:
            let_in(partition, follower, range(position, position + 1))
        partition.touch(follower)


def feed(follower: StepRun, position: int, outputs: list[File]) -> None:
    follower.fed[position] = outputs
    follower.inputs.note_own(outputs)


def skip_unfed(step: StepRun) -> bool:
    """Once its leader has ended, no more will come. Returns whether any job was waiting in vain."""
    unfed = [at for at in step.jobs.positions(step.jobs.everything, (Phase.WAITING, Phase.HELD)) if at not in step.fed]
    for position in unfed:
        step.jobs.set_phase(position, Phase.SKIPPED)
    return bool(unfed)
