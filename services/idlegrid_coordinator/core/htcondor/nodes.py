"""The course of a DAG's node: from stage to stage, and from try to try.

A stage is a round of steps within the node. Between two stages, while the next waits to be read, one job stands for it.
"""

from msgspec.structs import replace

from idlegrid_coordinator.core.htcondor import dagman, node_lines
from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import NodeProgress, NodeRun, Unreadable
from idlegrid_coordinator.core.jobs import cancelling
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.opening import Opening
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.protocol import Ended
from idlegrid_model.states import EventKind, Outcome, Reason
from idlegrid_model.views import Result

_SIBLING_FAILED = "another job of its node did not succeed"


def go_on(partition: Partition, node: NodeRun) -> None:
    """Of a node whose parents have succeeded."""
    jobs, stage = node.step.jobs, node.progress.stage
    if node.verdict is not None:
        return
    if (round := node.under_way) is not None:
        if round.has_ended:
            _on_round_ended(partition, node, round)
    elif jobs.ended:
        _enter(partition, node, Stage.CANCELLED)
    elif jobs.counts[Phase.HELD]:
        node_lines.leave(partition, node)
    elif stage is None:
        _enter(partition, node, dagman.first_stage(node.spec))
    elif stage is Stage.JOB and node.spec.noop:
        _conclude(partition, node, 0)
    else:
        node_lines.join(partition, node)


def keep(partition: Partition, node: NodeRun) -> None:
    node.dag.count(node)
    partition.pending.nodes[node] = None
    partition.touch(node.step)


def restart(partition: Partition, node: NodeRun) -> None:
    """It waits for its parents again, with all of its retries. Its DAG is then to be reviewed."""
    step = node.step
    if node.under_way is not None:
        _halt(partition, step, "its node is to run again")
    node_lines.leave(partition, node)
    if (aborter := node.dag.aborter) is not None and not step.spec.always:
        aborter.progress.abort = None
        keep(partition, aborter)
    if step.opening not in (None, Opening()):
        partition.pending.openings[step] = None
    node.progress, step.opening = NodeProgress(), None
    step.jobs.stand_in(Phase.WAITING)
    step.read_spec()
    keep(partition, node)


def to_restart(step: StepRun) -> NodeRun | None:
    """For a retry of a node, or of a step within one: the outermost node that has ended, unless that ended well."""
    for each in reversed(step.ancestry):
        outer = each.round.node
        if each.is_settled or (outer is not None and outer.under_way is not each.round):
            return None
        if each.node is not None and each.verdict is not None:
            return each.node
    return None


def on_unreadable(partition: Partition, node: NodeRun, error: Unreadable) -> None:
    node.progress.error = error
    _conclude(partition, node, dagman.UNREADABLE)
    if node.verdict is None:
        partition.note(node.step, EventKind.NOTED, message=error.message)


def excused(step: StepRun, ended: Ended) -> Ended:
    """A PRE script that exits with PRE_SKIP's status has done well."""
    node = step.round.node if step.round.stage is Stage.PRE else None
    if node is not None and ended.reason is Reason.EXIT_CODE and ended.exit_code == node.spec.pre_skip:
        return replace(ended, outcome=Outcome.SUCCEEDED, reason=None, message="PRE_SKIP: its node has no more to run")
    return ended


def on_result(partition: Partition, node: NodeRun, result: Result) -> None:
    """Of one of its scripts or jobs."""
    progress, status = node.progress, dagman.status_of(result)
    if progress.stage is Stage.PRE and status == 0:
        status = result.exit_code or 0
    if progress.stage is Stage.JOB and node.spec.post is not None and result.exit_code is not None:
        progress.exit_codes[result.exit_code] = progress.exit_codes.get(result.exit_code, 0) + 1
        keep(partition, node)
    if status and progress.status in (None, dagman.REMOVED):
        progress.status = status
        keep(partition, node)


def on_jobs_changed(partition: Partition, step: StepRun) -> None:
    """A job that exits badly for good, or that is removed, takes the other jobs of its node with it.

    Other failures may be their worker's fault, and HTCondor would only hold that one job.
    """
    counts, node = step.jobs.counts, step.round.node
    assert node is not None
    has_exited_badly = counts[Phase.FAILED] and node.progress.status != dagman.REMOVED
    removals = (each.is_removed for each in step.careers.values())
    if has_exited_badly or (counts[Phase.CANCELLED] and (node.progress.has_removal or any(removals))):
        _cancel(partition, list(step.round.steps.values()), _SIBLING_FAILED)


def on_cancelled(partition: Partition, step: StepRun, *, is_one_job: bool = False) -> None:
    """By its user. As with condor_rm, a node goes on to its POST script and its retries without one of its jobs."""
    if (node := step.node or step.round.node) is not None:
        if is_one_job and step.is_cluster:
            node.progress.has_removal = True
        else:
            node.progress.is_stopped = True
        keep(partition, node)


def hold_next(partition: Partition, node: NodeRun, *, is_held: bool) -> None:
    if node.under_way is not None and node.progress.is_held != is_held:
        node.progress.is_held = is_held
        keep(partition, node)


def why_cancelled(step: StepRun) -> str | None:
    """None if its user did it."""
    if (node := step.node or step.round.node) is None or node.progress.is_stopped:
        return None
    aborters = (each.node.dag.aborter for each in step.ancestry if each.node is not None)
    if (aborter := next(filter(None, aborters), node)) is not node:
        return _aborted_by(aborter)
    if step.is_cluster and node.progress.has_removal:
        return "it was cancelled, or another job of its node was"
    has_failed = step.node is None and (node.progress.status or node.progress.job_status)
    return _SIBLING_FAILED if has_failed else None


def may_run_more(step: StepRun) -> bool:
    """Of a step within a node: whether its jobs may run again by themselves, or further jobs of that node may come."""
    return any(
        node.spec.retries or each.round is not node.under_way or (each.node is None and node.spec.post)
        for each in step.ancestry
        if (node := each.round.node) is not None and node.verdict is None
    )


def _on_round_ended(partition: Partition, node: NodeRun, round: Round) -> None:
    progress = node.progress
    progress.is_stopped |= bool(round.dag and round.dag.stopped)
    if progress.is_stopped:
        _enter(partition, node, Stage.CANCELLED)
    elif not round.is_unsuccessful:
        _conclude(partition, node, (progress.status or 0) if round.stage is Stage.PRE else 0)
    elif round.dag is not None:
        _conclude(partition, node, round.dag.abort or 1)
    else:
        _conclude(partition, node, progress.status or dagman.REMOVED)


def _conclude(partition: Partition, node: NodeRun, status: int) -> None:
    progress = node.progress
    assert progress.stage is not None
    if progress.stage is Stage.PRE:
        progress.pre_status = status
    elif progress.stage is Stage.JOB:
        progress.job_status = status
    # Only a script could mend a description that is wrong, and reading it may be costly.
    is_hopeless = (
        progress.error and progress.error.reason is Reason.INPUT_INVALID and not (node.spec.pre or node.spec.post)
    )
    decision = dagman.decide(node.spec, progress.stage, status, node.spec.retries if is_hopeless else progress.retry)
    if decision.is_retry:
        node.progress = NodeProgress(retry=progress.retry + 1, is_held=progress.is_held)
        message = f"the node's status was {status}; retry {node.progress.retry} of {node.spec.retries} follows"
        partition.note(node.step, EventKind.NOTED, message=message)
    node.progress.abort = decision.abort
    _enter(partition, node, decision.stage)
    if decision.abort is not None:
        for other in node.step.round.steps.values():
            if other is not node.step and other.verdict is None and not other.spec.always:
                _halt(partition, other, _aborted_by(node))


def _enter(partition: Partition, node: NodeRun, stage: Stage) -> None:
    node_lines.leave(partition, node)
    step, progress = node.step, node.progress
    progress.stage, progress.status = stage, None
    if node.verdict is None:
        step.jobs.stand_in(Phase.HELD if progress.is_held else Phase.WAITING)
    elif stage is Stage.FAILED and progress.error is not None:
        step.jobs.stand_in(Phase.FAILED)
        partition.note(step, EventKind.FAILED, message=progress.error.message)
    elif stage is Stage.SUCCEEDED and not node.stages:
        step.jobs.stand_in(Phase.SUCCEEDED)
    elif stage is not Stage.CANCELLED:
        step.jobs.clear()
    progress.is_held = False
    keep(partition, node)


def _halt(partition: Partition, step: StepRun, message: str) -> None:
    """Cancels the step and all that is within it. No script or retry follows."""
    steps = [each for each in step.application.within(step) if each.verdict is None]
    for each in steps:
        if (node := each.node) is not None and node.verdict is None and not (len(each.jobs) and each.jobs.ended):
            _enter(partition, node, Stage.CANCELLED)
    _cancel(partition, steps, message)


def _cancel(partition: Partition, steps: list[StepRun], message: str) -> None:
    for step in steps:
        if cancelling.cancel(partition, step, [step.jobs.everything]):
            partition.note(step, EventKind.CANCELLED, message=message)


def _aborted_by(node: NodeRun) -> str:
    return f"node {node.step.name!r} aborted the DAG"
