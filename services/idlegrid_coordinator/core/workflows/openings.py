"""What a step finds when its turn comes: whether its condition holds, which files it gets, and so which jobs it has."""

from collections.abc import Callable

from idlegrid_coordinator.core.state.opening import Fault, Opening
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import findings
from idlegrid_model import conditions
from idlegrid_model.errors import ConflictError, InvalidError
from idlegrid_model.files import File, laid_over, listing_bytes, merge_files
from idlegrid_model.limits import MAX_JOBS_PER_APPLICATION, MAX_LISTING_BYTES
from idlegrid_model.spec import ITERATION, OUTCOME, Step
from idlegrid_model.states import ApplicationState, Reason, Verdict
from idlegrid_model.sweeps import divide_files


def opening_for(step: StepRun, over_quota: Callable[[int], Fault | None]) -> Opening:
    """The findings of the steps that it needs must be known."""
    opening = Opening(outcome=_outcome(step.round) if step.spec.always else None)
    opening.fault = _condition_fault(step, opening) or _file_fault(step)
    if opening.fault is None and step.first_job is None and not step.spec.unfolds:
        count = len(step.leader.sweep if step.leader else _divided(step)[1])
        if step.application.next_job + count > MAX_JOBS_PER_APPLICATION:
            message = f"its jobs would take the application past its limit of {MAX_JOBS_PER_APPLICATION:,} jobs"
            return Opening(fault=Fault(Reason.INPUT_INVALID, message))
        if fault := over_quota(count):
            return Opening(fault=fault)
        opening.first_job = step.application.next_job
    return opening


def adopt(step: StepRun, opening: Opening) -> None:
    step.opening = opening
    if opening.fault is not None and not step.spec.unfolds:
        return
    receive(step)
    if step.inherited or opening != Opening() or (step.spec.transfer and step.waits):
        step.read_spec()
    if opening.first_job is not None:
        step.jobs.grow(len(step.sweep))
        step.application.number_jobs(step, opening.first_job)


def receive(step: StepRun) -> None:
    step.inherited, step.matched = _divided(step)


def conflict(step: StepRun, spec: Step) -> ConflictError | None:
    """What its round is given replaces its own files, but what it needs must not."""
    given, outputs = step.round.given(), findings.outputs_of(step.providers)
    if not (given or outputs):
        return None
    replaced = {file.path for file in given}
    try:
        inputs = [file for file in spec.inputs if file.path not in replaced]
        by_path = {file.path: file for file in merge_files([*laid_over(given, outputs), *inputs])}
        # One at a time, because the files of different jobs may share a path.
        for file in spec.files():
            if file.path not in replaced:
                merge_files([file, by_path.get(file.path, file)])
    except ConflictError as error:
        return error
    return None


def _outcome(round: Round) -> ApplicationState:
    unsuccessful = [step for step in round.steps.values() if step.verdict is Verdict.UNSUCCESSFUL]
    if not (unsuccessful := [step for step in unsuccessful if not step.spec.always]):
        return ApplicationState.SUCCEEDED
    application, has_failed = unsuccessful[0].application, any(step.has_failed for step in unsuccessful)
    return ApplicationState.FAILED if has_failed and not application.cancelled else ApplicationState.CANCELLED


def _condition_fault(step: StepRun, opening: Opening) -> Fault | None:
    if (when := step.spec.when) is None:
        return None
    own: dict[str, object] = {ITERATION: iteration.number} if (iteration := step.round.iteration) else {}
    if opening.outcome is not None:
        own[OUTCOME] = opening.outcome.value
    try:
        holds, values = conditions.decide(when, {**own, **findings.results_of(step.providers)})
    except InvalidError as error:
        return Fault(Reason.CONDITION_INVALID, f"when: {error}")
    return None if holds else Fault(Reason.CONDITION_FALSE, f"{when} is false" + (f": {values}" if values else ""))


def _divided(step: StepRun) -> tuple[list[File], list[File]]:
    return divide_files(step.spec, step.round.given(), findings.outputs_of(step.providers))


def _file_fault(step: StepRun) -> Fault | None:
    if error := conflict(step, step.spec):
        message = f"{error}, among this step's inputs and the outputs of the steps that it needs; rename one"
        return Fault(Reason.FILE_CONFLICT, message)
    if step.spec.unfolds:
        return None
    shared, matched = _divided(step)
    listed = [*shared, *step.inputs.folder.common()] if step.inputs.folder else shared
    if listing_bytes(listed) > MAX_LISTING_BYTES:
        message = f"each job would get {len(listed):,} files from earlier steps, which is too many; have them archived"
        return Fault(Reason.INPUT_INVALID, message)
    if isinstance(step.spec.each_file, str) and not matched:
        examples = ", ".join(file.path for file in shared[:5]) or "no files"
        message = (
            f"each_file {step.spec.each_file!r} matches no output of the steps that it needs; they made {examples}"
        )
        return Fault(Reason.INPUT_MISSING, message)
    return None
