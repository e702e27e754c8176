"""Sees a result through from the end of its process to its acknowledgement, across restarts."""

import os
import time
from collections.abc import Callable

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.states import Outcome
from idlegrid_model.views import Attestation
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.decisions.state import WorkerState
from idlegrid_worker.jobs import Exit, Job
from idlegrid_worker.removal import remove_quietly
from idlegrid_worker.results.checkpoints import Checkpoints
from idlegrid_worker.results.delivery import deliver, spooled_bytes, spooled_streams
from idlegrid_worker.results.journal import Journal, Kept
from idlegrid_worker.results.verdicts import verdict
from idlegrid_worker.runner.messages import Reply
from idlegrid_worker.settings import Settings
from idlegrid_worker.tasks import in_background, spawn


class Results:
    def __init__(
        self,
        settings: Settings,
        state: WorkerState,
        transfers: Transfers,
        on_news: Callable[[], None],
        on_fault: Callable[[str], None],
    ) -> None:
        self.journal = Journal(settings.folder.journal)
        self.checkpoints = Checkpoints(transfers, self._on_saved)
        self._folder = settings.folder
        self._identity = settings.identity
        self._state = state
        self._transfers = transfers
        self._on_news = on_news
        self._on_fault = on_fault

    def restore(self) -> int:
        """Takes up what an earlier run left, and returns how many results that is."""
        restored = self.journal.load()
        self._folder.sweep(keeping={kept.spool for kept in restored})
        for kept in restored:
            # After a reboot the clock has begun again, and the job ended before it did.
            kept.at = kept.at if kept.at <= time.monotonic() else 0.0
            self._send(kept, started_at=None)
        return len(restored)

    def add(self, job: Job, exit: Exit) -> None:
        self.checkpoints.drop(job)
        ended, reply = exit.ended or verdict(job, exit.reply), exit.reply
        if job.given is not None:
            ended.attestation = Attestation(job.given)
        kept = Kept(job.key, job.assignment.owner, ended, time.monotonic())
        _keep_outputs(kept, job, reply)
        if ended.outcome is not Outcome.SUCCEEDED:
            _keep_checkpoint(kept, job, reply)
        if kept.outputs or kept.saved or any(spooled_streams(ended)):
            kept.spool = os.path.basename(exit.spool)
        elif "outputs" in reply or "saved" in reply:
            in_background(remove_quietly, exit.spool)
        self._write(kept)
        self._send(kept, started_at=None if job.announced else job.placed_at)

    def acknowledge(self, report: int) -> None:
        try:
            self.journal.forget(self._state.outbox.acknowledge(report))
        except OSError as error:
            self._on_fault(f"results cannot be kept on disk: {error}")

    def _on_saved(self, job: Job, checkpoint: Checkpoint) -> None:
        self._state.on_saved(job, checkpoint)
        self._on_news()

    def _send(self, kept: Kept, started_at: float | None) -> None:
        if kept.spool:
            self._state.on_uploading(kept.key, spooled_bytes(kept), started_at)
            spawn(self._upload(kept))
            return
        # Only now are all of its hashes known.
        if (ended := kept.ended).attestation is not None and not ended.attestation.signature:
            ended.attestation = self._identity.attest(ended.attestation.given, ended)
        self._state.on_result(kept.key, ended, kept.at)

    async def _upload(self, kept: Kept) -> None:
        spool = f"{self._folder.spools}/{kept.spool}"
        complete = Kept(kept.key, kept.owner, await deliver(self._transfers, kept, spool), kept.at)
        self._write(complete)
        self._send(complete, started_at=None)
        self._on_news()
        in_background(remove_quietly, spool)

    def _write(self, kept: Kept) -> None:
        try:
            self.journal.keep(kept)
        except OSError as error:
            self._on_fault(f"results cannot be kept on disk: {error}")


def _keep_outputs(kept: Kept, job: Job, reply: Reply) -> None:
    """A shared folder gets those of a job that has failed too."""
    ended, transfer = kept.ended, job.assignment.template.transfer
    if ended.outcome is Outcome.SUCCEEDED:
        kept.outputs = reply.get("outputs", [])
    if transfer is not None and ended.outcome in (Outcome.SUCCEEDED, Outcome.FAILED):
        kept.outputs, ended.removed = reply.get("outputs", []), reply.get("removed", [])
        if transfer.whole:
            changed = {path for path, _, _ in kept.outputs} | {file.path for file in ended.outputs}
            ended.rewritten = [file for file in (*job.assignment.inputs, *job.task.inputs) if file.path in changed]
        kept.stored_streams = tuple(name for name, _ in spooled_streams(ended) if name in transfer.streams())


def _keep_checkpoint(kept: Kept, job: Job, reply: Reply) -> None:
    uploaded = kept.ended.checkpoint = job.standing.checkpoint if job.standing else None
    if "saved" in reply and reply["saved"]["number"] > (uploaded.number if uploaded else 0):
        kept.saved = reply["saved"]
