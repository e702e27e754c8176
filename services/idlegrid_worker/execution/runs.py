"""Hands each job to a runner once it has its CPUs and its inputs. One without inputs needs no task and no thread."""

import asyncio
import os
from functools import partial
from typing import TYPE_CHECKING, Protocol

from idlegrid_model.gangs import Gang
from idlegrid_model.protocol import Assignment
from idlegrid_model.states import Reason
from idlegrid_worker.connection.transfers import Transfers
from idlegrid_worker.errors import JobError, machine_fault
from idlegrid_worker.execution.requests import Requests, kind_of_runner
from idlegrid_worker.execution.run import Run
from idlegrid_worker.execution.runners import Runners
from idlegrid_worker.execution.saving import forgo_unusable_image
from idlegrid_worker.inputs.cache import Cache
from idlegrid_worker.inputs.fetching import Inputs
from idlegrid_worker.jobs import Exit, Interruption, Job
from idlegrid_worker.results.live_logs import LiveLogs
from idlegrid_worker.results.verdicts import failed_reply
from idlegrid_worker.runner.messages import KILL, Reply, Request, Update
from idlegrid_worker.settings import Settings
from idlegrid_worker.tasks import spawn

if TYPE_CHECKING:
    from idlegrid_worker.mounts.hub import Mounts
    from idlegrid_worker.peers.listening import Peers

_SHARED_INPUT_CHANGED = "a job changed a large input while several were using it; the next attempt gets its own copy"


class Host(Protocol):
    """What runs need of their agent."""

    @property
    def peers(self) -> "Peers": ...

    @property
    def mounts(self) -> "Mounts": ...

    def on_update(self, job: Job, spool: str, update: Update) -> None: ...

    def on_exit(self, job: Job, exit: Exit) -> None: ...


class Runs:
    def __init__(
        self, settings: Settings, cache: Cache, transfers: Transfers, requests: Requests, runners: Runners, host: Host
    ) -> None:
        self._settings = settings
        self._transfers = transfers
        self._requests = requests
        self._runners = runners
        self._host = host
        self._inputs = Inputs(settings, cache, transfers, self._launch_those_ready)
        self._live_logs = LiveLogs(transfers)
        self._runs: dict[Job, Run] = {}
        self._suspended = False
        self._spool_prefix = f"{settings.folder.spools}/{os.urandom(6).hex()}-"
        self._spools = 0

    def add(self, assignment: Assignment, jobs: list[Job]) -> None:
        """Begins to fetch the jobs' inputs, whether or not they have CPUs yet."""
        for job in jobs:
            forgo_unusable_image(job, self._settings)
            gang = assignment.gang
            self._runs[job] = Run(job, self._new_spool, self._on_end) if gang is None else self._join(job, gang)
        self._inputs.fetch(assignment, jobs)

    def start(self, job: Job) -> None:
        if (run := self._runs.get(job)) is not None:
            run.has_cpus = True
            self._launch_if_ready(run)

    def follow(self, job: Job) -> None:
        """Begins the live logs of a job that has turned out not to be tiny."""
        if (run := self._runs[job]).live_logs is None and run.keeps_logs:
            run.live_logs = spawn(self._live_logs.follow(job, run.spool))

    def interrupt(self, job: Job, why: Interruption) -> bool:
        """False if the job has not started, so that there is nothing to wait for."""
        has_started = self._runs[job].interrupt(why)
        if has_started and job.assignment.template.mount:
            self._host.mounts.hurry(job)
        return has_started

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
            self._launch_those_ready(list(self._runs))

    def pace(self, job: Job) -> None:
        """It stands still for the machine's owner, and while it waits for a mounted folder."""
        self._runs[job].hold_still(self._suspended or job.awaits_mount)

    def drop(self, job: Job) -> None:
        self._runs.pop(job).close()
        self._inputs.release(job)

    def _launch_those_ready(self, jobs: list[Job]) -> None:
        for job in jobs:
            if (run := self._runs.get(job)) is not None:
                self._launch_if_ready(run)

    def _launch_if_ready(self, run: Run) -> None:
        if not run.has_cpus or run.runner is not None or self._suspended:
            return
        job = run.job
        try:
            request = self._request(run)
        except JobError as error:
            # Not from here: a thousand jobs that all fail at once would nest a thousand calls.
            run.has_cpus = False
            asyncio.get_running_loop().call_soon(self._on_reply, job, failed_reply(error))
            return
        if request is not None:
            runner = self._runners.take(kind_of_runner(job, request))
            run.on_launch(runner)
            runner.run(request, partial(self._on_reply, job), partial(self._host.on_update, job, run.spool))

    def _request(self, run: Run) -> Request | None:
        """None while the job must wait. Raises JobError."""
        if (fetched := self._inputs.fetched(run.job)) is None:
            return None
        request = run.request(partial(self._requests.build, fetched))
        if request is not None and run.job.assignment.template.mount:
            request["mounts"] = self._host.mounts.open(run.job, run.spool)
        return request

    def _on_reply(self, job: Job, reply: Reply) -> None:
        if (run := self._runs.get(job)) is None:
            return
        run.runner = None
        if job.assignment.template.mount:
            self._host.mounts.close(job)
        if "failure" in reply and reply["failure"][0] == Reason.WORKER_ERROR:
            run.machine_fault = reply["failure"][1]
        if "changed" in reply:
            self._on_changed_inputs(job, reply)
        if "status" in reply or "failure" in reply or job.stopping is not None:
            run.on_reply(reply)
        else:
            run.on_reply(None)
            self._launch_if_ready(run)

    def _on_changed_inputs(self, job: Job, reply: Reply) -> None:
        changed = set(reply["changed"])
        self._inputs.spoil(job, changed)
        running = (other for other, run in self._runs.items() if run.runner is not None)
        if "status" in reply and self._inputs.was_shared(job, changed, running):
            reply.update(failed_reply(machine_fault(_SHARED_INPUT_CHANGED)))

    def _on_end(self, job: Job, exit: Exit) -> None:
        if job in self._runs:
            self.drop(job)
            self._host.on_exit(job, exit)

    def _join(self, job: Job, gang: Gang) -> Run:
        from idlegrid_worker.gang.run import GangRun

        on_go, peers = partial(self._launch_those_ready, [job]), self._host.peers
        return GangRun(
            job, self._new_spool, self._on_end, gang=gang, peers=peers, transfers=self._transfers, on_go=on_go
        )

    def _new_spool(self) -> str:
        self._spools += 1
        return f"{self._spool_prefix}{self._spools}"
