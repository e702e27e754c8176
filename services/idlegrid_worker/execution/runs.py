"""Takes jobs from their inputs to their runner's reply. A job without inputs needs no task and no thread."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from idlegrid_model.gangs import Gang
from idlegrid_model.protocol import ANY_DISK, Assignment, Ended
from idlegrid_model.pythons import python_program
from idlegrid_model.states import Reason
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.execution.allowance import Allowance
from idlegrid_worker.execution.modules import use_module
from idlegrid_worker.execution.requests import request_for
from idlegrid_worker.execution.runners import Runner, Runners
from idlegrid_worker.inputs.cache import Cache
from idlegrid_worker.inputs.claims import Claim, claim_checkpoint, claim_inputs, layout_of
from idlegrid_worker.isolation.base import Kind
from idlegrid_worker.jobs import Interruption, Job, StepKey
from idlegrid_worker.machine.engines import Engine
from idlegrid_worker.machine.pythons import pythons_for_jobs
from idlegrid_worker.results.live_logs import LiveLogs
from idlegrid_worker.results.verdicts import failed_reply
from idlegrid_worker.runner.messages import CONTINUE, EVICT, KILL, STOP, SUSPEND, Layout, Reply, Request, Update
from idlegrid_worker.tasks import spawn

if TYPE_CHECKING:
    from idlegrid_worker.gang.member import Member
    from idlegrid_worker.mounts.hub import Mounts
    from idlegrid_worker.peers.listening import Peers

_SHARED_INPUT_CHANGED = "a job changed a large input while several were using it; the next attempt gets its own copy"

Check = Callable[[Assignment, list[Job]], Awaitable[None]]
"""Raises JobError if the jobs must not run."""


@dataclass(slots=True)
class _Run:
    claims: list[Claim] = field(default_factory=list)
    checkpoint: Claim | None = None
    """It is among the claims too."""

    cleared: bool = False
    """It has its CPUs, and starts as soon as its inputs are there."""

    is_checked: bool = True
    refusal: JobError | None = None
    """Both are about its signature."""

    runner: Runner | None = None
    spool: str = ""
    launched_at: float = 0.0
    logs: asyncio.Task[None] | None = None
    suspect: set[str] = field(default_factory=set)
    """Cached files that another job found changed while this one was running."""

    member: "Member | None" = None
    """For an MPI job, which ends when its gang does."""


@dataclass(frozen=True, slots=True)
class Exit:
    reply: Reply
    spool: str = ""
    seconds: float | None = None
    """How long the job kept its runner, if its process ran."""

    machine_at_fault: bool = False
    ended: Ended | None = None
    """If the reply does not tell, as for an MPI job."""


class Execution:
    def __init__(
        self,
        cache: Cache,
        runners: Runners,
        live_logs: LiveLogs,
        spools: str,
        environment: Mapping[str, str],
        allowance: Allowance,
        engine: Engine,
        on_update: Callable[[Job, Update, str], None],
        on_exit: Callable[[Job, Exit], None],
        transfers: Transfers,
        peers: Callable[[], "Peers"],
        mounts: Callable[[], "Mounts"],
    ) -> None:
        """`on_update` is also given the job's spool."""
        self.disk = ANY_DISK
        """All that the worker may use."""

        self._suspended = False
        self._allowance = allowance
        self._engine = engine
        self._on_update = on_update
        self._cache = cache
        self._runners = runners
        self._live_logs = live_logs
        self._spool_prefix = f"{spools}/{os.urandom(6).hex()}-"
        self._environment = runners.isolation.environment(environment)
        self._platform = runners.isolation.attributes.get("CheckpointPlatform")
        self._programs = {python_program(each): path for each, path in pythons_for_jobs(runners.isolation).items()}
        self._on_exit = on_exit
        self._transfers = transfers
        self._peers = peers
        self._mounts = mounts
        self._runs: dict[Job, _Run] = {}
        self._launches = 0
        self._steps_that_copy: set[StepKey] = set()

    def fetch(self, assignment: Assignment, jobs: list[Job], check: Check | None = None) -> None:
        """Begins to fetch the jobs' inputs, whether or not they have CPUs yet; but not before they pass the check."""
        for job in jobs:
            self._runs[job] = _Run(is_checked=check is None)
            if _saves_image(job):
                _note_what_is_lost(job, self._platform)
            if assignment.gang is not None:
                self._join(job, assignment.gang)
        if check is None:
            self._claim(assignment, [job for job in jobs if not job.task.absent])
        elif jobs:
            spawn(self._claim_once_checked(assignment, jobs, check))

    def start(self, job: Job) -> None:
        if (run := self._runs.get(job)) is not None:
            run.cleared = True
            self._launch_if_ready(job, run)

    def follow(self, job: Job) -> None:
        """Begins the live logs of a job that has turned out not to be tiny."""
        run = self._runs[job]
        keeps_logs = run.runner is not None if (gang := job.assignment.gang) is None else gang.own == 0
        if run.logs is None and keeps_logs:
            run.logs = spawn(self._live_logs.follow(job, run.spool))

    def interrupt(self, job: Job, why: Interruption) -> bool:
        """False if the job is not with a runner, so that there is nothing to wait for."""
        run = self._runs[job]
        if run.member is not None:
            return run.member.interrupt(why)
        if run.runner is not None:
            run.runner.order(EVICT if why.is_eviction else STOP)
            if job.assignment.template.mount:
                self._mounts().hurry(job)
        return run.runner is not None

    def kill(self, job: Job) -> None:
        """One that has been interrupted."""
        if (runner := self._runs[job].runner) is not None:
            runner.order(KILL)

    def suspend(self, suspended: bool) -> None:
        """While it is so, no job starts either."""
        if suspended != self._suspended:
            self._suspended = suspended
            for job in self._runs:
                self.pace(job)
            self._check_inputs(list(self._runs))

    def pace(self, job: Job) -> None:
        """It stands still for the machine's owner, and while it waits for a mounted folder."""
        if (run := self._runs[job]).runner is not None and run.member is None:
            run.runner.order(SUSPEND if self._suspended or job.awaits_mount else CONTINUE)

    def drop(self, job: Job) -> None:
        run = self._runs.pop(job)
        if run.logs is not None:
            run.logs.cancel()
        if run.member is not None:
            run.member.close()
        for claim in run.claims:
            claim.release(job)

    def _join(self, job: Job, gang: Gang) -> None:
        from idlegrid_worker.gang.follower import Follower
        from idlegrid_worker.gang.leader import Leader
        from idlegrid_worker.gang.member import Host

        run = self._runs[job]
        run.spool = self._new_spool()
        on_go, on_end = partial(self._check_inputs, [job]), partial(self._on_gang_end, job)
        host = Host(self._peers(), self._transfers, run.spool, on_go, on_end)
        run.member = (Follower if gang.own else Leader)(job, gang, host)

    def _on_gang_end(self, job: Job, ended: Ended, reply: Reply) -> None:
        if (run := self._runs.get(job)) is not None:
            self.drop(job)
            seconds = ended.seconds if "status" in reply else None
            self._on_exit(job, Exit(reply, run.spool, seconds, _blames_machine(reply), ended))

    def _new_spool(self) -> str:
        self._launches += 1
        return f"{self._spool_prefix}{self._launches}"

    def _claim(self, assignment: Assignment, jobs: list[Job]) -> None:
        claims = claim_inputs(self._cache, assignment, jobs)
        for job in jobs:
            if checkpoint := claim_checkpoint(self._cache, job):
                self._runs[job].checkpoint = checkpoint
                claims.append(checkpoint)
        for claim in claims:
            claim.fetch(lambda settled: self._check_inputs(list(settled.jobs)))
            for job in claim.jobs:
                self._runs[job].claims.append(claim)
        self._check_inputs(jobs)

    async def _claim_once_checked(self, assignment: Assignment, jobs: list[Job], check: Check) -> None:
        refusal = None
        try:
            await check(assignment, jobs)
        except JobError as error:
            refusal = error
        jobs = [job for job in jobs if job in self._runs]
        for job in jobs:
            self._runs[job].is_checked, self._runs[job].refusal = True, refusal
        if refusal is None:
            self._claim(assignment, jobs)
        else:
            self._check_inputs(jobs)

    def _claim_again(self, job: Job, run: _Run) -> None:
        # The old claims go last, so that what is still good is not evicted in between.
        old, run.claims = run.claims, []
        self._claim(job.assignment, [job])
        for claim in old:
            claim.release(job)

    def _check_inputs(self, jobs: list[Job]) -> None:
        for job in jobs:
            if (run := self._runs.get(job)) is not None:
                self._launch_if_ready(job, run)

    def _launch_if_ready(self, job: Job, run: _Run) -> None:
        if not run.cleared or run.runner is not None or self._suspended or not _settled(run):
            return
        _start_over_if_lost(job, run)
        if any(claim.error is None and claim.spoiled for claim in run.claims):
            self._claim_again(job, run)
            return
        if run.member is None:
            run.spool = self._new_spool()
        try:
            request = self._request(job, run)
            if request is not None and job.assignment.template.mount:
                request["mounts"] = self._mounts().open(job, run.spool)
        except JobError as error:
            # Not from here: a thousand jobs that all fail at once would nest a thousand calls.
            run.cleared = False
            asyncio.get_running_loop().call_soon(self._on_reply, job, failed_reply(error))
            return
        if request is None:
            return
        movable = "saving" in request and _saves_image(job)
        owner, encrypted = job.assignment.tenant, "key" in request
        extras = movable, encrypted, "ranks" in request, "mounts" in request, "wasm" in request
        kind = Kind(owner, "network" in request, "image" in request, job.devices, *extras)
        changes_inputs = "transfer" in request or job.step in self._steps_that_copy
        request["copy_inputs"] = kind.in_container or movable or changes_inputs
        run.runner, run.launched_at = self._runners.take(kind), time.monotonic()
        run.runner.run(request, partial(self._on_reply, job), lambda update: self._on_update(job, update, run.spool))
        if run.member is not None:
            run.member.attach(run.runner)

    def _request(self, job: Job, run: _Run) -> Request | None:
        """None while its gang is not ready. Raises JobError."""
        if run.refusal is not None:
            raise JobError(run.refusal.reason, str(run.refusal))
        # A process image is not for the job's folder.
        image = run.checkpoint if run.checkpoint and not run.checkpoint.error and _saves_image(job) else None
        layout = layout_of([claim for claim in run.claims if claim is not image])
        if run.member is not None:
            return run.member.request(partial(self._plain_request, run, layout))
        request = self._plain_request(run, layout, job)
        if "image" in request:
            self._engine.use(request)
        if image:
            request["saving"]["image"] = image.layout["files"]
        elif _saves_image(job) and _why_immovable(job, self._platform):
            del request["saving"]
        return request

    def _plain_request(self, run: _Run, layout: Layout | None, job: Job) -> Request:
        request = request_for(job, self._environment, run.spool, layout, self._allowance, self.disk)
        module = job.assignment.module
        if module and module.wasm and (module_root := run.claims[0].module_root):
            from idlegrid_worker.wasm.use import use_wasm

            use_wasm(request, module, module_root, job.assignment.template)
            return request
        if "image" not in request and (program := self._programs.get(request["command"][0])):
            request["command"][0] = program
        if job.assignment.module and (module_root := run.claims[0].module_root):
            use_module(request, job.assignment.module, module_root, job.assignment.template.env)
        return request

    def _on_reply(self, job: Job, reply: Reply) -> None:
        if (run := self._runs.get(job)) is None:
            return
        run.runner = None
        if job.assignment.template.mount:
            self._mounts().close(job)
        machine_at_fault = _blames_machine(reply)
        if "changed" in reply:
            self._on_changed_inputs(job, run, reply)
        is_final = "status" in reply or "failure" in reply or job.stopping is not None
        if run.member is not None:
            run.member.on_reply(reply if is_final else None)
            self._launch_if_ready(job, run)
        elif is_final:
            seconds = time.monotonic() - run.launched_at if "status" in reply else None
            if seconds is not None and "suspended_seconds" in reply:
                seconds = reply["usage"][0]
            self.drop(job)
            self._on_exit(job, Exit(reply, run.spool, seconds, machine_at_fault))
        else:
            if run.logs is not None:
                run.logs.cancel()
                run.logs = None
            self._launch_if_ready(job, run)

    def _on_changed_inputs(self, job: Job, run: _Run, reply: Reply) -> None:
        """Drops them from the cache. Of jobs that shared a changed file, any may have read what another wrote."""
        changed = set(reply["changed"])
        for claim in run.claims:
            for entry in claim.holding(changed):
                self._cache.spoil(entry)
        if "status" not in reply:
            return
        self._steps_that_copy.add(job.step)
        sharers = [
            other
            for other in self._runs.values()
            if other.runner is not None and any(claim.holding(changed) for claim in other.claims)
        ]
        for other in sharers:
            other.suspect |= changed
        if sharers or run.suspect & changed:
            reply.update(failed_reply(machine_fault(_SHARED_INPUT_CHANGED)))


def _blames_machine(reply: Reply) -> bool:
    return reply.get("failure", ("", ""))[0] == Reason.WORKER_ERROR


def _saves_image(job: Job) -> bool:
    return (saving := job.assignment.template.saving) is not None and not saving.paths


def _why_immovable(job: Job, platform: object) -> str | None:
    if platform is None:
        return "its worker cannot take process images, for lack of CRIU"
    # What keeps such a job from the machine's abstract sockets keeps it from CRIU's too.
    return "no process image is taken of a job that has the network" if job.assignment.template.network else None


def _note_what_is_lost(job: Job, platform: object) -> None:
    if job.restored and job.restored.platform != platform:
        job.notes.append("it started over, since its process image was taken on a machine unlike this worker")
        job.restored = None
    if why := _why_immovable(job, platform):
        job.notes.append(f"{why}, so a move would lose its work")
        job.restored = None


def _start_over_if_lost(job: Job, run: _Run) -> None:
    if (claim := run.checkpoint) and claim.error and claim.error.reason is not Reason.WORKER_ERROR:
        # The advice that follows is for an input.
        cause = str(claim.error).rsplit("; ", 1)[0]
        job.notes.append(f"it started over, since its checkpoint could not be had: {cause}")
        job.restored = run.checkpoint = None
        run.claims.remove(claim)
        claim.release(job)


def _settled(run: _Run) -> bool:
    return run.is_checked and all(claim.settled for claim in run.claims)
