"""The shell around the owner's policy: it looks, decides and tells the agent, with or without a network."""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import structlog

from idlegrid_model.ids import job_id
from idlegrid_model.protocol import Attributes
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import TICK
from idlegrid_model.units import format_duration
from idlegrid_worker.decisions import state
from idlegrid_worker.jobs import Job
from idlegrid_worker.machine.subnets import Subnets
from idlegrid_worker.owner.decision import Decision, Memory, Moment, decide
from idlegrid_worker.owner.panel import Panel
from idlegrid_worker.owner.policy import Policy
from idlegrid_worker.owner.rules import Observed, Rules, Situation
from idlegrid_worker.owner.senses import Instruments, Senses
from idlegrid_worker.owner.stance import Jobs, Stance
from idlegrid_worker.owner.status import JobStatus, Setup, Status

log = structlog.get_logger()

_WHILE_JOBS_RUN = 0.2
"""Load takes up to three looks to be believed, and jobs must stop within a second of it."""

_AT_REST = 1.0
_SWITCH_EVERY = 0.5


class Owner(NamedTuple):
    policy: Policy
    rules: Rules
    instruments: Instruments
    panel: Panel
    setup: Setup
    role: Callable[[], str | None] = lambda: None
    """The worker's part in a tree of masters, in words."""


class OwnerWatch:
    def __init__(self, owner: Owner, worker: state.WorkerState, on_stance: Callable[[Stance], None]) -> None:
        self._policy, self._rules, instruments, self._panel, self._setup, self._role = owner
        self._senses = Senses(instruments, minds_keyboard=owner.policy.needs.keyboard)
        self._worker = worker
        self._on_stance = on_stance
        self._watches_owner = any(owner.policy.needs)
        self._decision = Decision(Stance(), None, Situation(Observed(), 0.0), Memory())
        self._paused = False
        self._looked_at = -math.inf
        self._subnets = Subnets(owner.setup.url)

    @property
    def idle(self) -> float:
        return self._senses.observed(time.monotonic()).idle

    @property
    def published(self) -> Attributes:
        whereabouts = self._subnets.attributes(time.monotonic()) if self._policy.recruitment else {}
        return self._rules.published(self._decision.situation) | whereabouts

    async def begin(self) -> None:
        """Before the grid hears of this worker, so that it is never offered against its owner's wishes."""
        await self._senses.look_for_the_first_time()
        self._looked_at = time.monotonic()
        self._decide()
        self._write_status()

    async def keep_watch(self) -> None:
        at_rest = TICK if self._policy.is_unconditional else _AT_REST
        while True:
            await asyncio.sleep(_WHILE_JOBS_RUN if self._watches_owner else _SWITCH_EVERY)
            jobs_run = bool(self._worker.packer.placed) and self._decision.stance.jobs is Jobs.RUN
            asked, now = self._panel.asked, time.monotonic()
            if asked or (jobs_run and self._watches_owner) or now >= self._looked_at + at_rest:
                self._looked_at = now
                await self._senses.look()
                self._decide()
            elif self._panel.paused != self._paused:
                self._decide()
            if asked:
                self._write_status()

    def end(self) -> None:
        stopped = Status(folder=self._panel.worker_folder, state=WorkerState.OFFLINE, message="", setup=self._setup)
        with contextlib.suppress(OSError):
            self._panel.write_status(msgspec.json.encode(stopped))

    def _decide(self) -> None:
        packer, before, now = self._worker.packer, self._decision, time.monotonic()
        self._paused = self._panel.paused
        jobs = sum(not job.stopping for job in packer.placed)
        moment = Moment(self._senses.observed(now), now, time.time(), self._paused, jobs, packer.total.disk)
        self._decision = decide(self._policy, self._rules, before.memory, moment)
        if self._decision.stance != before.stance:
            self._on_stance(self._decision.stance)
            self._tell(before.stance, jobs)

    def _tell(self, before: Stance, jobs: int) -> None:
        stance, objection = self._decision.stance, self._decision.objection
        if objection is None:
            log.info("the owner's policy allows jobs")
            return
        if jobs and stance.eviction:
            event = "evicting jobs"
        elif jobs and stance.jobs is not before.jobs:
            event = "suspending jobs" if stance.jobs is Jobs.SUSPEND else "continuing jobs, but taking no more"
        else:
            event = "paused until `idlegrid worker resume`" if self._paused else "waiting for the machine to be free"
        wait = {} if objection.wait is None else {"wait": format_duration(math.ceil(objection.wait))}
        log.info(event, why=objection.message, **wait)

    def _write_status(self) -> None:
        """If it fails the question stays, and is answered at the next look."""
        with contextlib.suppress(OSError):
            self._panel.write_status(msgspec.json.encode(self._status()))
            self._panel.withdraw_question()

    def _status(self) -> Status:
        objection, (worker_state, message) = self._decision.objection, self._state()
        reach = self._worker.reach
        return Status(
            folder=self._panel.worker_folder,
            state=worker_state,
            message=message,
            running=True,
            paused=self._paused,
            connected=self._worker.connected,
            pid=os.getpid(),
            wait=None if objection is None or objection.wait is None else round(objection.wait, 1),
            evict_in=self._evict_in(),
            keyboard_idle=round(self.idle, 1),
            jobs=[self._job_status(job) for job in self._worker.packer.placed],
            port=reach.listener.port if reach and reach.listener else None,
            role=self._role(),
            probes=self._senses.statuses(),
            setup=self._setup,
        )

    def _state(self) -> tuple[WorkerState, str]:
        worker, withheld, objection = self._worker, self._decision.stance.withheld, self._decision.objection
        if worker.draining:
            return WorkerState.DRAINING, "it is stopping"
        if withheld and objection:
            return withheld.state, objection.message
        if worker.packer.placed:
            return WorkerState.BUSY, "it is running jobs"
        if worker.faulty:
            return WorkerState.IDLE, "it takes no jobs until this machine works again; see its log"
        if worker.closed:
            return WorkerState.IDLE, "it is outside the hours of its group"
        return WorkerState.IDLE, "it is waiting for jobs" if worker.connected else "it is waiting for the grid"

    def _evict_in(self) -> float | None:
        left = self._policy.evict_after - self._decision.situation.suspended_for
        is_known = self._decision.stance.jobs is Jobs.SUSPEND and "PREEMPT" not in self._policy.formulas
        return round(left, 1) if is_known and left < math.inf else None

    def _job_status(self, job: Job) -> JobStatus:
        doing = "leaving" if job.stopping else "suspended" if self._decision.stance.jobs is Jobs.SUSPEND else "running"
        seconds = round(job.update["seconds"], 1) if job.update else 0.0
        return JobStatus(job_id(job.key.application, job.key.job), job.assignment.owner, doing, job.needs.cpus, seconds)
