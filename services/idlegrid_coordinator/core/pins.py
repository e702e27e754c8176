"""Which files must be pinned in a warehouse before a message may take effect, and what follows if one is not there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from idlegrid_coordinator.core.actions import receipt_key
from idlegrid_coordinator.core.partition import Partition
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File
from idlegrid_model.messages import Message, Reports
from idlegrid_model.protocol import Ended, Progress
from idlegrid_model.requests import Act, AddBuild, Submit
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.storage import Pin

_HASHES_PER_PIN = 10_000


def pins_for(partition: Partition, message: Message) -> list[Pin]:
    """An application's files are held in the name of its idempotency key, which is known before its id is."""
    wanted: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def want(application: int, hashes: Iterable[str]) -> None:
        if (known := partition.applications.get(application)) is not None:
            wanted[known.owner, receipt_key(known.owner, known.submission.key)] += hashes

    match message:
        case Submit(caller=caller):
            holder = receipt_key(caller.user, message.key)
            wanted[caller.user, holder] += (file.sha256 for file in message.workflow.files())
            for module in message.modules.values():
                wanted[module.owner, holder] += (build.file.sha256 for build in module.builds.values())
        case Act(overrides=overrides) if overrides and overrides.inputs:
            partition.application(message.target.application, message.caller)
            want(message.target.application, (file.sha256 for file in overrides.inputs))
        case Reports():
            for progress in _progress_in(message):
                want(progress.application, (sha256 for ended in progress.ended for sha256 in ended.stored_hashes()))
    return [pin for (owner, holder), hashes in wanted.items() for pin in _in_batches(owner, holder, hashes)]


def without(message: Message, missing: set[str]) -> Message:
    """Refuses a request that names a missing file. A result that does is lost, so that its job runs again."""
    if isinstance(message, Reports):
        for progress in _progress_in(message):
            progress.ended = [end if missing.isdisjoint(end.stored_hashes()) else _lost(end) for end in progress.ended]
    for file in _files_in(message):
        if file.sha256 in missing:
            raise InvalidError(f"the file {file.path!r} is not in the warehouse; upload it first")
    return message


def _in_batches(owner: str, holder: str, hashes: list[str]) -> Iterator[Pin]:
    distinct = list(dict.fromkeys(hashes))
    for start in range(0, len(distinct), _HASHES_PER_PIN):
        yield Pin(owner, holder, distinct[start : start + _HASHES_PER_PIN])


def _progress_in(message: Reports) -> Iterator[Progress]:
    return (progress for each in message.reports for progress in each.report.progress)


def _files_in(message: Message) -> Iterator[File]:
    match message:
        case Submit():
            yield from message.workflow.files()
            yield from (build.file for module in message.modules.values() for build in module.builds.values())
        case Act(overrides=overrides) if overrides:
            yield from overrides.inputs
        case AddBuild():
            yield message.new.build.file


def _lost(ended: Ended) -> Ended:
    return Ended(
        job=ended.job,
        attempt=ended.attempt,
        ago=ended.ago,
        seconds=ended.seconds,
        outcome=Outcome.LOST,
        reason=Reason.OUTPUT_MISSING,
        message="the warehouse does not have the files that the worker says it uploaded",
    )
