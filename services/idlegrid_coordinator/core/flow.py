"""The order of a workflow: steps open when what they wait for has succeeded, and are skipped when it has not."""

from idlegrid_coordinator.core.application import Application, Fault, Opening, StepRun
from idlegrid_coordinator.core.job_table import Phase
from idlegrid_coordinator.core.partition import Partition
from idlegrid_model.errors import ConflictError
from idlegrid_model.files import File, merge_files
from idlegrid_model.limits import MAX_JOBS_PER_APPLICATION
from idlegrid_model.messages import Message
from idlegrid_model.paths import clean_path, glob_matches
from idlegrid_model.states import ApplicationState, Reason

_NOT_STARTED = (Phase.WAITING, Phase.HELD)


class OutputsFound(Message):
    """The shell's answer about a step in `Partition.wanted_outputs`."""

    application: int
    step: str
    files: list[File]


def review(partition: Partition, application: Application) -> None:
    """Works out from scratch what each step waits for: after a submit, a load or a retry."""
    for id, state in application.awaited.items():
        if state is ApplicationState.ACTIVE:
            partition.waiters[id].add(application.id)
    for step in application.steps.values():
        step.unmet = {need for need in step.spec.needs if not application.steps[need].jobs.succeeded}
        _advance(partition, step)
        step.concluded = step.jobs.ended
        partition.backlogs.update(step)


def settle(partition: Partition) -> None:
    """Draws the consequences of the steps that were touched, and the consequences of those."""
    while partition.unsettled:
        step, _ = partition.unsettled.popitem()
        partition.backlogs.update(step)
        was_concluded, step.concluded = step.concluded, step.jobs.ended
        if step.concluded and not was_concluded:
            _tell_dependants(partition, step)
        _note_end(partition, step.application)


def on_outputs_found(partition: Partition, found: OutputsFound) -> None:
    application = partition.applications.get(found.application)
    if application is None or (step := application.steps[found.step]) not in application.opening_steps:
        return
    application.opening_steps.remove(step)
    if not step.jobs.ended:
        opening = _opening_for(step, found.files)
        adopt_opening(step, opening)
        if opening.fault:
            step.jobs.move(step.jobs.everything, _NOT_STARTED, Phase.FAILED)
        step.jobs.queue_waiting()
        partition.pending.openings[step] = None
    partition.touch(step)


def adopt_opening(step: StepRun, opening: Opening) -> None:
    step.opening = opening
    if opening.first_job is not None:
        step.read_spec()
        step.jobs.grow(len(opening.matched))
        step.application.number_jobs(step, opening.first_job)


def obstacle(step: StepRun) -> str | None:
    """What the step waited for that has ended without success."""
    application = step.application
    for need in step.spec.needs:
        jobs = application.steps[need].jobs
        if jobs.ended and not jobs.succeeded:
            return f"step {need!r}"
    for id in map(int, step.spec.after):
        if application.awaited[id] not in (ApplicationState.ACTIVE, ApplicationState.SUCCEEDED):
            return f"application {id}"
    return None


def _advance(partition: Partition, step: StepRun) -> None:
    application = step.application
    if step.is_open:
        step.jobs.queue_waiting()
    elif step.jobs.ended or step in application.opening_steps:
        return
    elif obstacle(step):
        _skip(partition, step)
    elif step.unmet or any(application.awaited[int(id)] is ApplicationState.ACTIVE for id in step.spec.after):
        return
    elif not step.sweep or any(application.steps[need].spec.outputs for need in step.spec.needs):
        application.opening_steps.add(step)
        partition.wanted_outputs.append(step)
    else:
        step.opening = Opening()
        step.jobs.queue_waiting()
        partition.backlogs.update(step)


def _skip(partition: Partition, step: StepRun) -> None:
    if step.jobs.move(step.jobs.everything, _NOT_STARTED, Phase.SKIPPED):
        partition.touch(step)


def _tell_dependants(partition: Partition, step: StepRun) -> None:
    for dependant in step.dependants:
        if not step.jobs.succeeded:
            _skip(partition, dependant)
            continue
        dependant.unmet.discard(step.name)
        if not dependant.unmet:
            _advance(partition, dependant)


def _note_end(partition: Partition, application: Application) -> None:
    state = application.state
    if state is ApplicationState.ACTIVE:
        application.ended = None
    elif application.ended is None:
        application.ended = partition.now.wall
        for id in sorted(partition.waiters.pop(application.id, ())):
            if (waiter := partition.applications.get(id)) is not None:
                waiter.awaited[application.id] = state
                partition.pending.applications[waiter] = None
                for step in waiter.steps.values():
                    if step.spec.after:
                        _advance(partition, step)


def _opening_for(step: StepRun, outputs: list[File]) -> Opening:
    try:
        outputs = sorted(merge_files(outputs), key=lambda file: file.path)
        merge_files([*outputs, *step.spec.inputs])
        by_path = {file.path: file for file in outputs}
        for file in step.spec.files():
            merge_files([file, by_path.get(file.path, file)])
    except ConflictError as error:
        message = f"{error}, among this step's inputs and the outputs of the steps that it needs; rename one"
        return Opening(fault=Fault(Reason.FILE_CONFLICT, message))
    if not isinstance(step.spec.each_file, str):
        return Opening(inherited=outputs)
    pattern = clean_path(step.spec.each_file)
    opening = Opening(first_job=step.application.next_job)
    for file in outputs:
        (opening.matched if glob_matches(pattern, file.path) else opening.inherited).append(file)
    if not opening.matched:
        examples = ", ".join(file.path for file in outputs[:5]) or "no files"
        message = f"each_file {pattern!r} matches no output of the steps that it needs; they made {examples}"
        return Opening(fault=Fault(Reason.INPUT_MISSING, message))
    if step.application.next_job + len(opening.matched) > MAX_JOBS_PER_APPLICATION:
        message = f"each_file would take the application past its limit of {MAX_JOBS_PER_APPLICATION:,} jobs"
        return Opening(fault=Fault(Reason.INPUT_INVALID, message))
    return opening
