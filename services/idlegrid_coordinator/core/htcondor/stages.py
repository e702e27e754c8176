"""A node's stage begins once it has been read: with the jobs of its last try if those fit, and else with new ones."""

from msgspec.structs import replace

from idlegrid_coordinator.core.htcondor import nodes
from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import NodeRun, Unreadable
from idlegrid_coordinator.core.htcondor.readings import Description, Read
from idlegrid_coordinator.core.jobs import quotas, retrying
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import flow
from idlegrid_model.graphs import step_order
from idlegrid_model.limits import MAX_JOBS_PER_APPLICATION, MAX_READ_BYTES_PER_APPLICATION, MAX_STEPS_WITH_STAGES
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.states import EventKind, Reason
from idlegrid_model.sweeps import sweep_of


def on_read(partition: Partition, read: Read) -> None:
    application = partition.applications.get(read.application)
    if application is None or application.intake.errand != read.id:
        return
    for name in (*read.descriptions, *read.errors):
        if (node := application.steps[name].node) in application.intake.asked and node is not None:
            application.intake.asked.remove(node)
            if name in read.errors:
                nodes.on_unreadable(partition, node, read.errors[name])
            else:
                _begin(partition, node, read.descriptions[name])
    application.intake.errand = None
    partition.readings.due[application] = partition.pending.applications[application] = None


def unfold(node: NodeRun, stage: Stage, workflow: Workflow, size: int, first_job: int, first_serial: int) -> Round:
    earlier = node.latest(stage)
    round = Round(node.step, len(node.stages) + 1, first_job, first_serial, workflow=workflow, stage=stage, size=size)
    round.edition = earlier.edition + 1 if earlier else 1
    node.stages.append(round)
    node.step.application.intake.size += size
    node.step.application.fill(round, step_order(workflow.steps), workflow.steps)
    return round


def _begin(partition: Partition, node: NodeRun, description: Description) -> None:
    application, stage, workflow = node.step.application, node.progress.stage, description.workflow
    assert stage is not None
    earlier = node.latest(stage)
    round = earlier if earlier is not None and _fits(earlier, workflow) else None
    if (error := _beyond_limits(node, description, round)) is not None:
        nodes.on_unreadable(partition, node, error)
        return
    if fault := quotas.fault(partition, node.step, sum(map(_job_count, workflow.steps.values()))):
        nodes.on_unreadable(partition, node, Unreadable(fault.reason, fault.message))
        return
    for warning in description.warnings:
        partition.note(node.step, EventKind.NOTED, message=warning)
    if round is None:
        _mark_done(workflow, earlier)
        round = unfold(node, stage, workflow, description.size, application.next_job, len(application.steps))
    else:
        _renew(partition, round, description)
    if stage is Stage.JOB:
        node.progress.cluster = description.cluster
    node.step.jobs.clear()
    partition.pending.stages[round] = None
    nodes.keep(partition, node)
    flow.review_round(partition, round)


def _fits(round: Round, workflow: Workflow) -> bool:
    if round.steps.keys() != workflow.steps.keys() or list(round.steps) != step_order(workflow.steps):
        return False
    return all(_outline(step.spec) == _outline(workflow.steps[key]) for key, step in round.steps.items())


def _outline(step: Step) -> tuple[int, bool, set[str]]:
    return _job_count(step), step.always, set(step.needs)


def _job_count(step: Step) -> int:
    return 0 if step.unfolds else len(sweep_of(step))


def _beyond_limits(node: NodeRun, description: Description, reused: Round | None) -> Unreadable | None:
    application, steps = node.step.application, [] if reused else description.workflow.steps.values()
    size = application.intake.size + description.size - (reused.size if reused else 0)
    for total, limit, what in (
        (len(application.steps) + len(steps), MAX_STEPS_WITH_STAGES, "nodes, scripts and descriptions"),
        (application.next_job + sum(map(_job_count, steps)), MAX_JOBS_PER_APPLICATION, "jobs"),
        (size, MAX_READ_BYTES_PER_APPLICATION, "bytes in its nodes' descriptions"),
    ):
        if total > limit:
            return Unreadable(Reason.INPUT_INVALID, f"it would take the application past its limit of {limit:,} {what}")
    return None


def _rescued(round: Round | None) -> set[str]:
    """The nodes of a sub-DAG that need not run again. One that ended well has no rescue DAG, and begins afresh."""
    if round is None or round.dag is None or not round.is_unsuccessful:
        return set()
    return {key for key, step in round.steps.items() if step.is_settled and not step.spec.always}


def _mark_done(workflow: Workflow, earlier: Round | None) -> None:
    for key in _rescued(earlier) & workflow.steps.keys():
        if (node := workflow.steps[key].node) is not None:
            workflow.steps[key].node = replace(node, done=True)


def _renew(partition: Partition, round: Round, description: Description) -> None:
    rescued, workflow = _rescued(round), description.workflow
    for key, step in round.steps.items():
        step.definitions = workflow.steps
        if key not in rescued:
            _run_again(partition, step)
            step.application.judge(step, None)
    if round.dag is not None:
        round.dag.categories.clear()
    assert round.parent is not None
    round.parent.application.intake.size += description.size - round.size
    round.workflow, round.size = workflow, description.size


def _run_again(partition: Partition, step: StepRun) -> None:
    retrying.rearm(partition, step)
    step.is_held = False
    if step.node is None:
        partition.note(step, EventKind.RETRIED, message="its node runs again")
        if step.spec.policy is not None and step.spec.policy.hold:
            step.jobs.move(step.jobs.everything, (Phase.WAITING,), Phase.HELD)
