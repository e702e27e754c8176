"""What a host says is another grid's word. Only what a worker could have said is passed on to the home."""

import math

import msgspec

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.errors import InvalidError
from idlegrid_model.files import File, check_paths, listing_bytes
from idlegrid_model.ids import USER_PARTITIONS
from idlegrid_model.limits import (
    KIB,
    MAX_CHECKPOINT_FILES,
    MAX_CPUS,
    MAX_INLINE_STREAM_BYTES,
    MAX_LISTING_BYTES,
    MAX_LOG_BYTES,
    MAX_RESULT_BYTES,
)
from idlegrid_model.protocol import Assignment, Ended
from idlegrid_worker.errors import JobError
from idlegrid_worker.results.verdicts import parse_result

_COUNTS = range(2**62)
_MOST_TEXT = 32 * KIB
# A stream that has passed its limit is cut only when that is noticed.
_LONGEST_STREAM = 2 * MAX_LOG_BYTES


def fault_in(ended: Ended) -> str | None:
    if ended.outcome is None:
        return "it has no outcome"
    numbers = (ended.exit_code, ended.signal, ended.peak_memory, ended.peak_disk, ended.resumed_from)
    if any(abs(number) not in _COUNTS for number in numbers if number) or not 0 <= ended.cpu_seconds < math.inf:
        return "a number in it is out of range"
    if len(ended.message or "") + sum(map(len, ended.notes)) > _MOST_TEXT:
        return "its message is too long"
    for stream in filter(None, (ended.stdout, ended.stderr)):
        longest = _LONGEST_STREAM if stream.sha256 else MAX_INLINE_STREAM_BYTES
        if not 0 <= stream.size <= longest or len(stream.data) != (0 if stream.sha256 else stream.size):
            return "a stream in it does not have its stated size"
    if ended.result is not None and not _is_a_result(msgspec.json.encode(ended.result)):
        return "its result.json is not one that a worker would accept"
    if not _are_files(ended.outputs) or ended.approximate_bytes() > MAX_LISTING_BYTES:
        return "its outputs do not have plain paths, or are too many"
    return None


def is_checkpoint_of(attempt: int, checkpoint: Checkpoint | None) -> bool:
    return (
        checkpoint is not None
        and checkpoint.attempt == attempt
        and checkpoint.number in _COUNTS
        and len(checkpoint.files) <= MAX_CHECKPOINT_FILES
        and len(checkpoint.platform or "") <= KIB
        and _are_files(checkpoint.files)
    )


def could_be_held(assignment: Assignment) -> bool:
    """Whether it can be put in an inventory. The home then stops whatever it never sent."""
    template = assignment.template
    numbers = [assignment.id.sequence, assignment.application, template.memory, template.gpus, template.disk]
    numbers += (number for task in assignment.tasks for number in (task.job, task.attempt))
    return (
        assignment.shape is not None
        and bool(assignment.tasks)
        and assignment.id.partition in range(USER_PARTITIONS)
        and template.cpus in range(MAX_CPUS + 1)
        and all(number in _COUNTS for number in numbers)
    )


def _is_a_result(content: bytes) -> bool:
    try:
        parse_result(content)
    except JobError:
        return False
    # Numbers may be written longer here than the job wrote them.
    return len(content) <= 5 * MAX_RESULT_BYTES


def _are_files(files: list[File]) -> bool:
    try:
        check_paths(files)
    except InvalidError:
        return False
    return listing_bytes(files) <= MAX_LISTING_BYTES
