"""Uploads what a job left in its spool, and completes its result with the hashes."""

import contextlib
import os
from collections.abc import Iterator

import msgspec

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File, Stream, StreamName
from idlegrid_model.limits import MAX_INLINE_STREAM_BYTES
from idlegrid_model.protocol import Ended
from idlegrid_worker.connection.transfers import AT_ONCE, Transfers
from idlegrid_worker.errors import JobError, as_job_error, machine_fault
from idlegrid_worker.inputs.contents import hash_file
from idlegrid_worker.results.journal import Kept
from idlegrid_worker.results.verdicts import fail
from idlegrid_worker.runner.files.streams import spooled_path
from idlegrid_worker.runner.messages import Output, Saved, saved_folder
from idlegrid_worker.tasks import for_each, in_thread

Uploads = dict[str, tuple[int, str]]
"""For each hash, a size and a path."""


def spooled_streams(ended: Ended) -> Iterator[tuple[StreamName, int]]:
    if ended.stdout and ended.stdout.size > len(ended.stdout.data) and not ended.stdout.sha256:
        yield "stdout", ended.stdout.size
    if ended.stderr and ended.stderr.size > len(ended.stderr.data) and not ended.stderr.sha256:
        yield "stderr", ended.stderr.size


def spooled_bytes(kept: Kept) -> int:
    files = kept.outputs + (kept.saved["files"] if kept.saved else [])
    return sum(size for _, size in spooled_streams(kept.ended)) + sum(size for _, size, _ in files)


async def deliver(transfers: Transfers, kept: Kept, spool: str) -> Ended:
    """Waits for as long as the warehouse is away or full. If the spool is damaged, the attempt is lost."""
    try:
        ended, uploads = await in_thread(_hash, kept, spool)
        await _upload(transfers, kept.owner, uploads)
    except (JobError, OSError) as error:
        streams = {name: Stream() for name, _ in spooled_streams(kept.ended)}
        ended = msgspec.structs.replace(kept.ended, outputs=[], **streams)
        fail(ended, as_job_error(error))
    if kept.saved is not None:
        # An earlier checkpoint will do.
        with contextlib.suppress(JobError, OSError):
            ended.checkpoint = await deliver_checkpoint(transfers, kept.owner, kept.key.attempt, kept.saved, spool)
    return ended


async def deliver_checkpoint(transfers: Transfers, owner: str, attempt: int, saved: Saved, spool: str) -> Checkpoint:
    """Raises JobError or OSError if its folder is damaged."""
    files = await deliver_outputs(transfers, owner, saved["files"], saved_folder(spool, saved["number"]))
    return Checkpoint(attempt, saved["number"], files, saved["platform"])


async def deliver_outputs(transfers: Transfers, owner: str, outputs: list[Output], folder: str) -> list[File]:
    """Raises JobError or OSError if the folder is damaged."""
    uploads: Uploads = {}
    files = await in_thread(_files, outputs, folder, uploads)
    await _upload(transfers, owner, uploads)
    return files


async def _upload(transfers: Transfers, owner: str, uploads: Uploads) -> None:
    await for_each(uploads, lambda sha256: transfers.upload(owner, sha256, *uploads[sha256]), AT_ONCE)


def _hash(kept: Kept, spool: str) -> tuple[Ended, Uploads]:
    uploads: Uploads = {}
    streams = {
        name: _stream(spooled_path(spool, name), size, uploads, is_stored=name in kept.stored_streams)
        for name, size in spooled_streams(kept.ended)
    }
    # A gang's are uploaded already.
    outputs = kept.ended.outputs or _files(kept.outputs, spool, uploads)
    return msgspec.structs.replace(kept.ended, outputs=outputs, **streams), uploads


def _files(outputs: list[Output], folder: str, uploads: Uploads) -> list[File]:
    return [
        File(path, _add(f"{folder}/{at}", size, uploads), size, executable)
        for at, (path, size, executable) in enumerate(outputs)
    ]


def _stream(path: str, size: int, uploads: Uploads, *, is_stored: bool) -> Stream:
    if is_stored or size > MAX_INLINE_STREAM_BYTES:
        return Stream(size=size, sha256=_add(path, size, uploads))
    with open(path, "rb") as file:
        data = file.read(size)
    return Stream(size=len(data), data=data)


def _add(path: str, size: int, uploads: Uploads) -> str:
    if os.stat(path).st_size != size:
        raise machine_fault("an output changed on its disk before it was uploaded")
    sha256 = hash_file(path)
    uploads[sha256] = (size, path)
    return sha256
