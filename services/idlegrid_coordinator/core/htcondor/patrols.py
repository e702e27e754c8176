"""Whose periodic expressions are evaluated on a tick. Each application has its share, however long the others are."""

from collections.abc import Iterator
from itertools import islice

from idlegrid_coordinator.core.htcondor import job_policies
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import ON_WORKER, RUNNABLE, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.job_policies import JobPolicy

_JOBS_PER_TICK = 200
_LEAST_SHARE = 10


def on_tick(partition: Partition) -> None:
    policed = [each for each in partition.applications.values() if each.policed and each.is_live]
    for application in policed:
        share = max(_LEAST_SHARE, _JOBS_PER_TICK // len(policed))
        if not _go_on(partition, application, share):
            application.patrol = _round_of(application)
            _go_on(partition, application, share)


def _go_on(partition: Partition, application: Application, share: int) -> int:
    examined = 0
    for step, position in islice(application.patrol, share):
        job_policies.examine(partition, step, position)
        examined += 1
    return examined


def _round_of(application: Application) -> Iterator[tuple[StepRun, int]]:
    for step in [step for step in application.policed if step.jobs.counts.among((*RUNNABLE, Phase.HELD))]:
        yield from ((step, position) for position in _worth_examining(step))


def _worth_examining(step: StepRun) -> Iterator[int]:
    """Jobs that have yet to run are all alike, so one that is left in the queue answers for a million."""
    policy, jobs = step.spec.policy or JobPolicy(), step.jobs
    if policy.periodic_hold or policy.periodic_remove or policy.periodic_release:
        yield from [step.position(job) for job in step.careers]
    if policy.periodic_hold or policy.periodic_remove:
        for position in jobs.tallied(jobs.everything, ON_WORKER):
            yield from [position] * (step.numbers[position] not in step.careers)
        for position in jobs.positions(jobs.everything, (Phase.QUEUED,)):
            if step.numbers[position] not in step.careers:
                yield position
                if jobs.phase(position) in RUNNABLE:
                    return
