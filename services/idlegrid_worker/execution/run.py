"""One job's dealings with its runner. An MPI job's differ, and are in `gang.run`."""

import asyncio
import time
from collections.abc import Callable

from idlegrid_worker.execution.runners import Runner
from idlegrid_worker.jobs import Exit, Interruption, Job
from idlegrid_worker.runner.messages import CONTINUE, EVICT, STOP, SUSPEND, Reply, Request

Build = Callable[[str, Job], Request]
"""It is given the job's spool."""
OnEnd = Callable[[Job, Exit], None]


class Run:
    def __init__(self, job: Job, new_spool: Callable[[], str], on_end: OnEnd) -> None:
        self.job = job
        self.has_cpus = False
        """It starts as soon as its inputs are there."""
        self.runner: Runner | None = None
        self.spool = ""
        self.live_logs: asyncio.Task[None] | None = None
        self.machine_fault: str | None = None
        self._new_spool = new_spool
        self._on_end = on_end
        self._launched_at = 0.0

    @property
    def keeps_logs(self) -> bool:
        return self.runner is not None

    def request(self, build: Build) -> Request | None:
        """Once its inputs are there. None if it must wait for more than them. Raises JobError."""
        self.spool = self._new_spool()
        return build(self.spool, self.job)

    def on_launch(self, runner: Runner) -> None:
        self.runner, self._launched_at = runner, time.monotonic()

    def on_reply(self, reply: Reply | None) -> None:
        """With None, the runner has started nothing, and another will be asked."""
        if reply is None:
            self._end_live_logs()
            return
        seconds = None
        if "status" in reply:
            seconds = reply["usage"][0] if "suspended_seconds" in reply else time.monotonic() - self._launched_at
        self._on_end(self.job, Exit(reply, self.spool, seconds, self.machine_fault))

    def interrupt(self, why: Interruption) -> bool:
        """False if the job is not with a runner, so that there is nothing to wait for."""
        if self.runner is not None:
            self.runner.order(EVICT if why.is_eviction else STOP)
        return self.runner is not None

    def hold_still(self, still: bool) -> None:
        if self.runner is not None:
            self.runner.order(SUSPEND if still else CONTINUE)

    def close(self) -> None:
        self._end_live_logs()

    def _end_live_logs(self) -> None:
        if self.live_logs is not None:
            self.live_logs.cancel()
            self.live_logs = None
