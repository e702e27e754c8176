"""Uploads the checkpoints of running jobs. One that is still waiting gives way to a later one."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.errors import JobError
from idlegrid_worker.jobs import Job
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.results.delivery import deliver_checkpoint
from idlegrid_worker.runner.messages import Saved, saved_folder
from idlegrid_worker.tasks import in_background, spawn

log = structlog.get_logger()


@dataclass(slots=True)
class _Uploads:
    waiting: Saved | None = None
    task: asyncio.Task[None] | None = None


class Checkpoints:
    def __init__(self, transfers: Transfers, on_saved: Callable[[Job, Checkpoint], None]) -> None:
        self._transfers = transfers
        self._on_saved = on_saved
        self._uploads: dict[Job, _Uploads] = {}

    def add(self, job: Job, saved: Saved, spool: str) -> None:
        uploads = self._uploads.setdefault(job, _Uploads())
        if uploads.waiting is not None:
            in_background(remove_quietly, saved_folder(spool, uploads.waiting["number"]))
        uploads.waiting = saved
        if uploads.task is None or uploads.task.done():
            uploads.task = spawn(self._upload(job, uploads, spool))

    def drop(self, job: Job) -> None:
        """The job has ended. Its latest checkpoint goes with its result, if it is still needed."""
        if (uploads := self._uploads.pop(job, None)) and uploads.task:
            uploads.task.cancel()

    async def _upload(self, job: Job, uploads: _Uploads, spool: str) -> None:
        while (saved := uploads.waiting) is not None:
            uploads.waiting = None
            try:
                checkpoint = await deliver_checkpoint(
                    self._transfers, job.assignment.owner, job.key.attempt, saved, spool
                )
            except (JobError, OSError) as error:
                log.warning("a checkpoint was not saved", cause=str(error))
            else:
                self._on_saved(job, checkpoint)
            in_background(remove_quietly, saved_folder(spool, saved["number"]))
