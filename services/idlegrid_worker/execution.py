"""Takes jobs from their inputs to their runner's reply. A job without inputs needs no task and no thread."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from idlegrid_model.protocol import Assignment
from idlegrid_model.states import Reason
from idlegrid_worker.cache import Cache
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.inputs import Claim, claim_inputs, layout_of
from idlegrid_worker.jobs import Job, StepKey
from idlegrid_worker.live_logs import LiveLogs
from idlegrid_worker.requests import request_for
from idlegrid_worker.runner.messages import Reply
from idlegrid_worker.runners import Runner, Runners
from idlegrid_worker.tasks import spawn
from idlegrid_worker.verdicts import failed_reply

_SHARED_INPUT_CHANGED = "a job changed a large input while several were using it; the next attempt gets its own copy"


@dataclass(slots=True)
class _Run:
    claims: list[Claim] = field(default_factory=list)
    cleared: bool = False
    """It has its CPUs, and starts as soon as its inputs are there."""

    runner: Runner | None = None
    spool: str = ""
    launched_at: float = 0.0
    logs: asyncio.Task[None] | None = None
    suspect: set[str] = field(default_factory=set)
    """Cached files that another job found changed while this one was running."""


@dataclass(frozen=True, slots=True)
class Exit:
    reply: Reply
    spool: str = ""
    seconds: float | None = None
    """How long the job kept its runner, if its process ran."""

    machine_at_fault: bool = False


class Execution:
    def __init__(
        self,
        cache: Cache,
        runners: Runners,
        live_logs: LiveLogs,
        spools: str,
        environment: Mapping[str, str],
        on_exit: Callable[[Job, Exit], None],
    ) -> None:
        self._cache = cache
        self._runners = runners
        self._live_logs = live_logs
        self._spool_prefix = f"{spools}/{os.urandom(6).hex()}-"
        self._environment = environment
        self._on_exit = on_exit
        self._runs: dict[Job, _Run] = {}
        self._launches = 0
        self._steps_that_copy: set[StepKey] = set()

    def fetch(self, assignment: Assignment, jobs: list[Job]) -> None:
        """Begins to fetch the jobs' inputs, whether or not they have CPUs yet."""
        for job in jobs:
            self._runs[job] = _Run()
        self._claim(assignment, jobs)

    def start(self, job: Job) -> None:
        if (run := self._runs.get(job)) is not None:
            run.cleared = True
            self._launch_if_ready(job, run)

    def follow(self, job: Job) -> None:
        """Begins the live logs of a job that has turned out not to be tiny."""
        run = self._runs[job]
        if run.logs is None and run.runner is not None:
            run.logs = spawn(self._live_logs.follow(job, run.spool))

    def interrupt(self, job: Job) -> bool:
        """False if the job is not with a runner, so that there is nothing to wait for."""
        runner = self._runs[job].runner
        if runner is not None:
            runner.stop_job()
        return runner is not None

    def drop(self, job: Job) -> None:
        run = self._runs.pop(job)
        if run.logs is not None:
            run.logs.cancel()
        for claim in run.claims:
            claim.release(job)

    def _claim(self, assignment: Assignment, jobs: list[Job]) -> None:
        for claim in claim_inputs(self._cache, assignment, jobs):
            claim.fetch(lambda settled: self._check_inputs(list(settled.jobs)))
            for job in claim.jobs:
                self._runs[job].claims.append(claim)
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
        if not run.cleared or run.runner is not None or not _settled(run):
            return
        if any(claim.error is None and claim.spoiled for claim in run.claims):
            self._claim_again(job, run)
            return
        self._launches += 1
        run.spool = f"{self._spool_prefix}{self._launches}"
        try:
            module_root = run.claims[0].module_root if run.claims else None
            request = request_for(job, self._environment, run.spool, layout_of(run.claims), module_root)
        except JobError as error:
            # Not from here: a thousand jobs that all fail at once would nest a thousand calls.
            run.cleared = False
            asyncio.get_running_loop().call_soon(self._on_reply, job, failed_reply(error))
            return
        request["copy_inputs"] = job.step in self._steps_that_copy
        run.runner, run.launched_at = self._runners.take(), time.monotonic()
        run.runner.run(request, partial(self._on_reply, job))

    def _on_reply(self, job: Job, reply: Reply) -> None:
        if (run := self._runs.get(job)) is None:
            return
        run.runner = None
        machine_at_fault = reply.get("failure", ("", ""))[0] == Reason.WORKER_ERROR
        if "changed" in reply:
            self._on_changed_inputs(job, run, reply)
        if "status" in reply or "failure" in reply or job.stopping is not None:
            seconds = time.monotonic() - run.launched_at if "status" in reply else None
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


def _settled(run: _Run) -> bool:
    return all(claim.settled for claim in run.claims)
