"""Which files must be pinned in a warehouse before a message may take effect, and what follows if one is not there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_coordinator.core.jobs import checkpoints, seals
from idlegrid_coordinator.core.jobs.new_builds import extended_by
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.selection import select
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.ids import application_holder, build_holder, checkpoint_holder
from idlegrid_model.messages import Message, ModuleExtended, Reports
from idlegrid_model.modules import Module
from idlegrid_model.protocol import Ended, Progress
from idlegrid_model.requests import Act, AddBuild, Submit
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.storage import Pin
from idlegrid_model.transfers import EMPTY_SHA256, is_mark
from idlegrid_model.views import Result

_HASHES_PER_PIN = 10_000
_CHECKPOINT_MISSING = "its last checkpoint does not count, since the warehouse does not have all of its files"

# A pin is made a moment before what it is for is stored.
_PIN_LEAD_SECONDS = 60


class Keeping(NamedTuple):
    owner: str
    holder: str
    replicas: int | None = None


class Claim(NamedTuple):
    """One file that a message needs: an input by its path, or something that a job made."""

    keeping: Keeping
    sha256: str
    path: str = ""
    job: int | None = None


def claims_of(partition: Partition, message: Message) -> Iterator[Claim]:
    match message:
        case Submit(caller=caller, visit=visit) if visit is not None:
            keeping = Keeping(caller.user, application_holder(caller.user, message.key))
            yield from _inputs(keeping, visit.assignment.files())
        case Submit(caller=caller):
            holder = application_holder(caller.user, message.key)
            for _, spec in message.workflow.walk():
                for file in spec.files():
                    owner = message.lenders.get(file.sha256, caller.user)
                    yield Claim(Keeping(owner, holder, spec.replicas), file.sha256, file.path)
            replicas = max(spec.replicas or 0 for _, spec in message.workflow.walk())
            for_all_steps = Keeping(caller.user, holder, replicas if replicas > 1 else None)
            if (folder := message.workflow.folder) is not None:
                yield from _inputs(for_all_steps, folder.files)
            if message.signed is not None:
                yield from _inputs(for_all_steps, [seals.document_file(message.signed)])
            for module in message.modules.values():
                yield from _builds(holder, module)
        case Act(overrides=overrides) if overrides and overrides.inputs:
            application = partition.application(message.target.application, message.caller)
            replicas = max(step.spec.replicas or 0 for step, _ in select(application, message.target))
            # Whoever retries has uploaded them, though the application's owner pays for them.
            yield from _inputs(Keeping(message.caller.user, application.holder, replicas or None), overrides.inputs)
        case ModuleExtended():
            for application, _ in extended_by(partition, message.module):
                yield from _builds(application.holder, message.module)
        case Reports():
            for progress in (progress for each in message.reports for progress in each.report.progress):
                if (known := partition.application_of(progress)) is not None:
                    yield from _results(known, progress)
                    yield from _checkpoints(known, progress)


def claims_of_build(request: AddBuild) -> Iterator[Claim]:
    file = request.new.build.file
    return _inputs(Keeping(request.caller.user, build_holder(request.caller.user, file.sha256)), [file])


def claims_of_results(step: StepRun, results: Iterable[tuple[int, Result]]) -> Iterator[Claim]:
    """Each with its job."""
    keeping = Keeping(step.application.owner, step.application.holder, step.spec.replicas)
    return (Claim(keeping, sha256, job=job) for job, result in results for sha256 in result.stored_hashes())


def pins_for(claims: Iterable[Claim]) -> Iterator[Pin]:
    groups: defaultdict[Keeping, dict[tuple[str, int | None], None]] = defaultdict(dict)
    for claim in claims:
        groups[claim.keeping][claim.sha256, claim.job] = None
    for (owner, holder, replicas), distinct in groups.items():
        pairs = list(distinct)
        for start in range(0, len(pairs), _HASHES_PER_PIN):
            batch = pairs[start : start + _HASHES_PER_PIN]
            jobs = [job for _, job in batch if job is not None]
            yield Pin(owner, holder, [sha256 for sha256, _ in batch], jobs, replicas)


def refuse_missing(claims: Iterable[Claim], missing: Set[str]) -> None:
    if absent := next((claim for claim in claims if claim.sha256 in missing), None):
        raise InvalidError(f"the file {absent.path!r} is not in the warehouse; upload it first")


def lose(message: Reports, missing: Set[str]) -> None:
    """A result that names a missing file is lost, so that its job runs again. A checkpoint is only left out."""
    for progress in (progress for each in message.reports for progress in each.report.progress) if missing else ():
        _leave_out_checkpoints(progress, missing)
        for end in progress.ended:
            if _names_any(end.checkpoint, missing):
                end.checkpoint, end.notes = None, [*end.notes[:10], _CHECKPOINT_MISSING]
        progress.ended = [end if missing.isdisjoint(end.stored_hashes()) else _lost(end) for end in progress.ended]


def put_off(message: Reports, unpinned: Set[str]) -> None:
    """Leaves out the results whose files are not safe yet. Their workers send them again, and the others go on."""
    for each in message.reports if unpinned else ():
        for progress in each.report.progress:
            safe = [
                end
                for end in progress.ended
                if unpinned.isdisjoint(end.stored_hashes()) and not _names_any(end.checkpoint, unpinned)
            ]
            each.whole &= not _leave_out_checkpoints(progress, unpinned) and len(safe) == len(progress.ended)
            progress.ended = safe


def is_of_this_grid(pinned_at: float, since: float | None) -> bool:
    """A database that is new, or the wrong one, must not disown the files that were pinned before it began."""
    return since is not None and pinned_at > since - _PIN_LEAD_SECONDS


def _inputs(keeping: Keeping, files: Iterable[File]) -> Iterator[Claim]:
    """A folder's mark is not uploaded. Its name must not get any other content past the check of who has it."""
    stored = (file for file in files if not (is_mark(file.path) and file.sha256 == EMPTY_SHA256))
    return (Claim(keeping, file.sha256, file.path) for file in stored)


def _builds(holder: str, module: Module) -> Iterator[Claim]:
    return _inputs(Keeping(module.owner, holder), (build.file for build in module.builds.values()))


def _results(application: Application, progress: Progress) -> Iterator[Claim]:
    if progress.ended and (step := application.step_of(progress.ended[0].job)) is not None:
        yield from claims_of_results(step, ((end.job, end) for end in progress.ended if _may_be_kept(step, end)))


def _checkpoints(application: Application, progress: Progress) -> Iterator[Claim]:
    for step, job, checkpoint in checkpoints.told_in(application, progress):
        if checkpoints.is_wanted(step, job, checkpoint):
            holder = checkpoint_holder(application.id, job, *checkpoint.order)
            yield from _inputs(Keeping(application.owner, holder, step.spec.replicas), checkpoint.files)


def _names_any(checkpoint: Checkpoint | None, hashes: Set[str]) -> bool:
    return checkpoint is not None and any(file.sha256 in hashes for file in checkpoint.files)


def _leave_out_checkpoints(progress: Progress, hashes: Set[str]) -> bool:
    """Of running attempts, whose other news stands. Returns whether there were any."""
    found = False
    for started in progress.started:
        if started.standing is not None and _names_any(started.standing.checkpoint, hashes):
            started.standing, found = replace(started.standing, checkpoint=None), True
    return found


def _may_be_kept(step: StepRun, ended: Ended) -> bool:
    """A worker that has waited long sends its results again, which must not add to what the warehouses have to do."""
    application = step.application
    is_open = (ended.job, ended.attempt) in application.open_attempts
    has_result = ended.job in step.numbers and step.jobs.phase(step.position(ended.job)) is Phase.SUCCEEDED
    return is_open or not (has_result or application.is_deleted(ended.job))


def _lost(ended: Ended) -> Ended:
    return Ended(
        job=ended.job,
        attempt=ended.attempt,
        ago=ended.ago,
        seconds=ended.seconds,
        cpu_seconds=ended.cpu_seconds,
        suspended_seconds=ended.suspended_seconds,
        checkpoint=ended.checkpoint,
        outcome=Outcome.LOST,
        reason=Reason.OUTPUT_MISSING,
        message="the warehouse does not have the files that the worker says it uploaded",
    )
