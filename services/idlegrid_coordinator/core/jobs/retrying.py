"""Going on from a failure: what did not succeed starts a new generation, perhaps with other inputs or limits."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from idlegrid_coordinator.core.htcondor import deliveries, nodes
from idlegrid_coordinator.core.jobs import checkpoints
from idlegrid_coordinator.core.quorum import voting
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import RUNNABLE, UNFINISHED, UNSUCCESSFUL, Phase, Tally
from idlegrid_coordinator.core.state.opening import Opening
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.selection import Selection
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import findings, flow, openings, unfolding
from idlegrid_model.checks import naming_step
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File, merge_files
from idlegrid_model.spec import Overrides, Step
from idlegrid_model.states import ApplicationState, Reason

_BEGUN = (*RUNNABLE, *UNSUCCESSFUL, Phase.SUCCEEDED)


def unsuccessful(application: Application, selection: Selection) -> Selection:
    """Failures that their step has tolerated stand, since later steps have gone on without those jobs."""
    restarted = dict.fromkeys(nodes.to_restart(step) for step, _ in selection if step.node or step.round.node)
    return [
        *((node.step, node.step.jobs.everything) for node in restarted if node is not None),
        *(
            (step, part)
            for step, span in selection
            if not (step.is_settled or step.node or step.round.node)
            for part in application.undeleted(step, span)
            if next(step.jobs.positions(part, UNSUCCESSFUL), None) is not None
        ),
    ]


def retry(partition: Partition, application: Application, selection: Selection) -> int:
    before = application.counts.among(UNFINISHED)
    exhausted = [step for step, _ in selection if _has_run_out(step)]
    for step, span in selection:
        _retry_jobs(partition, step, span)
    # What was skipped gets another chance; the review skips again whatever is still cut off.
    for step in application.ordered:
        is_cut_off = not step.is_settled and not (step.opening and step.opening.fault)
        if is_cut_off and step.jobs.move(step.jobs.everything, (Phase.SKIPPED,), Phase.WAITING):
            partition.touch(step)
    for id, last_seen in application.awaited.items():
        if id in partition.applications:
            application.awaited[id] = partition.applications[id].state
        elif last_seen is ApplicationState.ACTIVE:
            # It was deleted, and nothing says how it ended.
            application.awaited[id] = ApplicationState.CANCELLED
    for step in exhausted:
        flow.begin_round(partition, step)
    flow.review(partition, application)
    while early := list(filter(_came_too_early, application.ordered)):
        for step in early:
            rearm(partition, step)
        flow.review(partition, application)
    changed = application.counts.among(UNFINISHED) - before
    application.cancelled &= changed == 0
    return changed


def rearm(partition: Partition, step: StepRun) -> None:
    """All of it runs again: a step that always runs, after those that now do; or a stage in its node's next try."""
    if step.node is not None:
        nodes.restart(partition, step.node)
        return
    for span in step.application.undeleted(step, step.jobs.everything):
        checkpoints.on_delete(partition, step, span)
        _start_generation(partition, step, span, _BEGUN)
    _close(partition, step)
    findings.keep(partition, step, None)


def override(partition: Partition, application: Application, selection: Selection, overrides: Overrides | None) -> None:
    if overrides is None or overrides == Overrides():
        return
    # A sub-DAG's limits would go to all of its nodes.
    owners = (each for step, _ in selection for each in step.ancestry if each is step or each.node is None)
    steps = list(dict.fromkeys(owners))
    known = {file.path for step in steps for file in step.definitions[step.key].files()}
    for_folder = overrides.inputs if application.submission.workflow.folder is not None else []
    if for_folder:
        overrides = replace(overrides, inputs=[file for file in for_folder if file.path in known])
    added = [file for file in overrides.inputs if file.path not in known]
    if known and added and len(added) == len(overrides.inputs):
        inputs = ", ".join(sorted(known)[:10])
        advice = _advice_on_adding(application, steps)
        raise InvalidError(f"{added[0].path!r} replaces none of the inputs, which are {inputs}. {advice}")
    specs = {step: _overridden(step.definitions[step.key], overrides, added) for step in steps}
    for step, spec in specs.items():
        with naming_step(step.name):
            merge_files(spec.inputs)
            if (conflict := openings.conflict(step, spec)) and not openings.conflict(step, step.spec):
                raise conflict
    heirs = _with_heirs(application, steps)
    had = {step: {*step.spec.files(), *step.shared_files(), *step.sweep.files} for step in heirs}
    for step, spec in specs.items():
        step.definitions[step.key] = spec
    if for_folder:
        deliveries.on_new_inputs(partition, application, for_folder)
    respecify(partition, application, had)
    for step, files in had.items():
        is_new = (set(overrides.inputs) - files).__contains__
        checkpoints.on_new_inputs(partition, step, is_new)
        voting.on_new_inputs(partition, step, is_new)


def _advice_on_adding(application: Application, steps: list[StepRun]) -> str:
    specs = {step.name: step.definitions[step.key] for step in steps}
    bare = next((name for name, spec in specs.items() if spec.workflow is None and not any(spec.files())), None)
    way = f"retry only the step that has no inputs, {application.id}:{bare}" if bare else "send one of those with it"
    advice = f"To replace one, send it at that path. To add a new file, {way}"
    if any(spec.each_row or spec.each_line for spec in specs.values()):
        return f"A sweep's rows and lines were read at submit: to change them, submit again. {advice}"
    return advice


def respecify(partition: Partition, application: Application, steps: Iterable[StepRun]) -> None:
    """Each must come after the steps that give it files: those that it lies within, and the one that it follows."""
    for step in steps:
        if step.round.stage is None:
            partition.pending.submissions[application] = None
        else:
            partition.pending.stages[step.round] = None
        if step.is_open and not step.is_settled and step.round.parent is not None:
            openings.receive(step)
        step.read_spec()
        partition.touch(step)


def _with_heirs(application: Application, steps: Iterable[StepRun]) -> list[StepRun]:
    """With the steps that are still to run and have files from these: those within them, and their followers."""
    chosen = set(steps)
    return [
        step
        for step in application.steps.values()
        if step in chosen or (not step.is_settled and not chosen.isdisjoint((step.source, *step.ancestry)))
    ]


def _has_run_out(step: StepRun) -> bool:
    fault = step.opening.fault if step.opening else None
    return fault is not None and fault.reason is Reason.MAX_ITERATIONS and not unfolding.beyond_limits(step)


def _retry_jobs(partition: Partition, step: StepRun, span: range) -> None:
    if step.node is not None:
        nodes.restart(partition, step.node)
        return
    checkpoints.on_retry(partition, step, span)
    _start_generation(partition, step, span, UNSUCCESSFUL)
    if step.opening and step.opening.fault:
        _close(partition, step)


def _start_generation(partition: Partition, step: StepRun, span: range, phases: Collection[Phase]) -> None:
    jobs = step.jobs
    for position in jobs.tallied(span, phases):
        jobs.set_tally(position, Tally.RETIRED, jobs.tally(position, Tally.ATTEMPTS))
        for tally in (Tally.FAILURES, Tally.LOSSES, Tally.WRITTEN_OFF):
            jobs.set_tally(position, tally, 0)
        if step.polls is not None:
            step.polls.close(position)
    for job, _ in step.careers_in(span):
        if jobs.phase(step.position(job)) in phases:
            partition.keep_career(step, job, None)
    if step.enlistment is not None:
        partition.keep_enlistment(step, None)
    jobs.move(span, phases, Phase.WAITING)
    partition.touch(step)


def _close(partition: Partition, step: StepRun) -> None:
    """So that it is opened afresh. A loop goes on from its last round."""
    step.opening = Opening() if step.rounds else None
    step.read_spec()
    partition.pending.openings[step] = None


def _came_too_early(step: StepRun) -> bool:
    if not (step.spec.always and step.opening and flow.is_waiting(step)):
        return False
    return step.node is not None or any(step.application.undeleted(step, step.jobs.everything))


def _overridden(spec: Step, overrides: Overrides, added: list[File]) -> Step:
    spec = spec.with_files({file.path: file for file in overrides.inputs})
    if spec.workflow is not None:
        return spec
    return replace(
        spec,
        inputs=spec.inputs + added,
        memory=overrides.memory or spec.memory,
        disk=overrides.disk or spec.disk,
        timeout=overrides.timeout or spec.timeout,
    )
