"""Sees that each job has its inputs before it starts. Nothing is kept for a job that has none."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from idlegrid_model.protocol import Assignment
from idlegrid_model.states import Reason
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.errors import JobError
from idlegrid_worker.inputs.cache import Cache
from idlegrid_worker.inputs.claims import Claim, claim_checkpoint, claim_inputs, layout_of
from idlegrid_worker.jobs import Job, StepKey
from idlegrid_worker.runner.messages import Cached, Layout
from idlegrid_worker.settings import Settings
from idlegrid_worker.tasks import spawn

if TYPE_CHECKING:
    from idlegrid_worker.inputs.signatures import SignatureCheck


class Fetched(NamedTuple):
    """Where a job's inputs are in the cache."""

    layout: Layout | None = None
    module_root: str | None = None
    process_image: dict[str, Cached] | None = None
    must_copy: bool = False
    """An earlier job of its step has changed an input that it was only lent."""


_NOTHING = Fetched()


@dataclass(slots=True)
class _Held:
    claims: list[Claim] = field(default_factory=list)
    checkpoint: Claim | None = None
    """It is among the claims too."""
    awaits_signature_check: bool = False
    refusal: JobError | None = None
    suspect: set[str] = field(default_factory=set)
    """Cached files that another job found changed while this one was running."""


class Inputs:
    def __init__(
        self, settings: Settings, cache: Cache, transfers: Transfers, on_progress: Callable[[list[Job]], None]
    ) -> None:
        """`on_progress` is given jobs that had to wait, and may now have all that they need."""
        self._signed_by = settings.owner.policy.signed_by
        self._spools = settings.folder.spools
        self._cache = cache
        self._transfers = transfers
        self._on_progress = on_progress
        self._held: dict[Job, _Held] = {}
        self._steps_that_copy: set[StepKey] = set()

    def fetch(self, assignment: Assignment, jobs: list[Job]) -> None:
        """Nothing of a signed job's is fetched before its signature has been checked."""
        if jobs and (assignment.seal or self._signed_by):
            self._held |= {job: _Held(awaits_signature_check=True) for job in jobs}
            spawn(self._claim_once_checked(assignment, jobs))
        else:
            self._claim(assignment, jobs)

    def fetched(self, job: Job) -> Fetched | None:
        """None while some are on their way. Raises JobError if they cannot be had."""
        if (held := self._held.get(job)) is None:
            return _NOTHING
        if held.refusal is not None:
            raise JobError(held.refusal.reason, str(held.refusal))
        if held.awaits_signature_check or not all(claim.settled for claim in held.claims):
            return None
        _start_over_if_lost(job, held)
        if any(claim.error is None and claim.spoiled for claim in held.claims):
            self._claim_again(job, held)
            return self.fetched(job)
        # A process image is not for the job's folder.
        image = held.checkpoint if held.checkpoint and not held.checkpoint.error and job.saves_process_image else None
        return Fetched(
            layout=layout_of([claim for claim in held.claims if claim is not image]),
            module_root=held.claims[0].module_root if held.claims else None,
            process_image=image.layout["files"] if image else None,
            must_copy=job.step in self._steps_that_copy,
        )

    def release(self, job: Job) -> None:
        if (held := self._held.pop(job, None)) is not None:
            for claim in held.claims:
                claim.release(job)

    def spoil(self, job: Job, changed: set[str]) -> None:
        """Drops from the cache those of a job's files that are no longer as they were."""
        for claim in self._held[job].claims:
            for entry in claim.holding(changed):
                self._cache.spoil(entry)

    def was_shared(self, job: Job, changed: set[str], running: Iterable[Job]) -> bool:
        """Of files that changed while a job ran: whether it may have read what another job wrote."""
        self._steps_that_copy.add(job.step)
        others = (self._held[other] for other in running if other in self._held)
        sharers = [other for other in others if any(claim.holding(changed) for claim in other.claims)]
        for other in sharers:
            other.suspect |= changed
        return bool(sharers or self._held[job].suspect & changed)

    @cached_property
    def _signatures(self) -> "SignatureCheck":
        # Imported late: most workers never see a signed job, and X.509 takes several megabytes.
        from idlegrid_worker.inputs.signatures import SignatureCheck

        return SignatureCheck(self._transfers, self._spools, self._signed_by and self._signed_by.certificates)

    async def _claim_once_checked(self, assignment: Assignment, jobs: list[Job]) -> None:
        refusal = None
        try:
            await self._signatures.check(assignment, jobs)
        except JobError as error:
            refusal = error
        jobs = [job for job in jobs if job in self._held]
        self._held |= {job: _Held(refusal=refusal) for job in jobs}
        if refusal is None:
            self._claim(assignment, jobs)
        self._on_progress(jobs)

    def _claim(self, assignment: Assignment, jobs: list[Job]) -> None:
        jobs = [job for job in jobs if not job.task.absent]
        for claim in claim_inputs(self._cache, assignment, jobs):
            self._hold(claim)
        for job in jobs:
            if checkpoint := claim_checkpoint(self._cache, job):
                self._hold(checkpoint)
                self._held[job].checkpoint = checkpoint

    def _claim_again(self, job: Job, held: _Held) -> None:
        # The old claims go last, so that what is still good is not evicted in between.
        old, held.claims = held.claims, []
        self._claim(job.assignment, [job])
        for claim in old:
            claim.release(job)

    def _hold(self, claim: Claim) -> None:
        claim.fetch(lambda settled: self._on_progress(list(settled.jobs)))
        for job in claim.jobs:
            self._held.setdefault(job, _Held()).claims.append(claim)


def _start_over_if_lost(job: Job, held: _Held) -> None:
    if (claim := held.checkpoint) and claim.error and claim.error.reason is not Reason.WORKER_ERROR:
        # The advice that follows is for an input.
        cause = str(claim.error).rsplit("; ", 1)[0]
        job.notes.append(f"it started over, since its checkpoint could not be had: {cause}")
        job.restored = held.checkpoint = None
        held.claims.remove(claim)
        claim.release(job)
