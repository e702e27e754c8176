"""The order of a workflow: steps open when what they wait for has succeeded, and are skipped when it has not."""

import itertools

from idlegrid_coordinator.core.application import Application, Fault, Opening, StepRun
from idlegrid_coordinator.core.job_table import Phase
from idlegrid_coordinator.core.partition import Partition
from idlegrid_model.errors import ConflictError
from idlegrid_model.files import File, listing_bytes, merge_files
from idlegrid_model.limits import MAX_JOBS_PER_APPLICATION, MAX_LISTING_BYTES
from idlegrid_model.messages import Message
from idlegrid_model.paths import clean_path, glob_matches
from idlegrid_model.states import ApplicationState, EventKind, Reason

_NOT_STARTED = (Phase.WAITING, Phase.HELD)


class OutputsFound(Message):
    """The shell's answer about the steps in `Partition.wanted_outputs`."""

    application: int
    outputs: dict[str, list[File]]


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
            _forget_inquiry(step)
            _tell_dependants(partition, step)
        _note_end(partition, step.application)


def on_outputs_found(partition: Partition, found: OutputsFound) -> None:
    if (application := partition.applications.get(found.application)) is None:
        return
    steps = [application.steps[name] for name in found.outputs if application.steps[name] in application.looking_up]
    for step in steps:
        application.looking_up.remove(step)
        step.outputs = sorted(found.outputs[step.name], key=lambda file: file.path)
        partition.pending.outputs.append(step)
        partition.touch(step)
    for dependant in dict.fromkeys(dependant for step in steps for dependant in step.dependants):
        _advance(partition, dependant)


def adopt_opening(step: StepRun, opening: Opening) -> None:
    step.opening = opening
    if opening.first_job is not None:
        step.inherited, step.matched = _divided(step, _outputs_for(step))
        step.read_spec()
        step.jobs.grow(len(step.matched))
        step.application.number_jobs(step, opening.first_job)
    elif opening.fault is None:
        step.inherited = _outputs_for(step)
        if step.inherited:
            step.read_inputs()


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


def why_skipped(step: StepRun) -> str:
    return f"{obstacle(step) or 'what it waited for'} did not succeed"


def _advance(partition: Partition, step: StepRun) -> None:
    application = step.application
    if step.is_open:
        step.jobs.queue_waiting()
    elif step.jobs.ended:
        return
    elif obstacle(step):
        _skip(partition, step)
    elif step.unmet or any(application.awaited[int(id)] is ApplicationState.ACTIVE for id in step.spec.after):
        return
    elif unknown := [need for need in _providers(step) if need.outputs is None]:
        if unasked := [need for need in unknown if need not in application.looking_up]:
            application.looking_up.update(unasked)
            partition.wanted_outputs.append(unasked)
    else:
        _open(partition, step)


def _open(partition: Partition, step: StepRun) -> None:
    """Stores nothing unless the step is expanded or at fault: the rest follows from its needs, after loading too."""
    opening = _opening_for(step)
    adopt_opening(step, opening)
    if opening.fault:
        step.jobs.move(step.jobs.everything, _NOT_STARTED, Phase.FAILED)
        partition.note(step, EventKind.FAILED, message=opening.fault.message)
    elif step.waits:
        partition.note(step, EventKind.QUEUED)
    step.jobs.queue_waiting()
    partition.backlogs.update(step)
    if opening != Opening():
        partition.pending.openings[step] = None
        partition.touch(step)


def _skip(partition: Partition, step: StepRun) -> None:
    if step.jobs.move(step.jobs.everything, _NOT_STARTED, Phase.SKIPPED):
        partition.note(step, EventKind.SKIPPED, message=why_skipped(step))
        partition.touch(step)


def _forget_inquiry(step: StepRun) -> None:
    if step.inquiry is not None:
        step.inquiry = None
        step.reshape()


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


def _providers(step: StepRun) -> list[StepRun]:
    needs = (step.application.steps[need] for need in dict.fromkeys(step.spec.needs))
    return [need for need in needs if need.spec.outputs]


def _outputs_for(step: StepRun) -> list[File]:
    """With one provider it is that step's own list, shared by all of its dependants."""
    lists = [need.outputs or [] for need in _providers(step)]
    return lists[0] if len(lists) == 1 else sorted(itertools.chain(*lists), key=lambda file: file.path)


def _divided(step: StepRun, outputs: list[File]) -> tuple[list[File], list[File]]:
    """The outputs that every job gets, and those that get a job each."""
    if not isinstance(step.spec.each_file, str):
        return outputs, []
    pattern = clean_path(step.spec.each_file)
    shared: list[File] = []
    matched: list[File] = []
    for file in merge_files(outputs):
        (matched if glob_matches(pattern, file.path) else shared).append(file)
    return shared, matched


def _opening_for(step: StepRun) -> Opening:
    outputs = _outputs_for(step)
    if conflict := outputs and _conflict(step, outputs):
        message = f"{conflict}, among this step's inputs and the outputs of the steps that it needs; rename one"
        return Opening(fault=Fault(Reason.FILE_CONFLICT, message))
    shared, matched = _divided(step, outputs)
    if listing_bytes(shared) > MAX_LISTING_BYTES:
        message = f"each job would get {len(shared):,} files from earlier steps, which is too many; have them archived"
        return Opening(fault=Fault(Reason.INPUT_INVALID, message))
    if not isinstance(step.spec.each_file, str):
        return Opening()
    if not matched:
        examples = ", ".join(file.path for file in outputs[:5]) or "no files"
        message = (
            f"each_file {step.spec.each_file!r} matches no output of the steps that it needs; they made {examples}"
        )
        return Opening(fault=Fault(Reason.INPUT_MISSING, message))
    if step.application.next_job + len(matched) > MAX_JOBS_PER_APPLICATION:
        message = f"each_file would take the application past its limit of {MAX_JOBS_PER_APPLICATION:,} jobs"
        return Opening(fault=Fault(Reason.INPUT_INVALID, message))
    return Opening(first_job=step.application.next_job)


def _conflict(step: StepRun, outputs: list[File]) -> ConflictError | None:
    try:
        by_path = {file.path: file for file in merge_files([*outputs, *step.spec.inputs])}
        # One at a time, because the files of different jobs may share a path.
        for file in step.spec.files():
            merge_files([file, by_path.get(file.path, file)])
    except ConflictError as error:
        return error
    return None
