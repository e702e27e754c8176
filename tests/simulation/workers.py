"""Workers: the real state, in a shell like the agent's whose jobs are timers."""

import asyncio
import hashlib
import itertools
import math
from dataclasses import dataclass, field

from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.files import File
from idlegrid_model.limits import MIB
from idlegrid_model.protocol import (
    PROTOCOL_VERSION,
    Acknowledgement,
    Ad,
    Assignment,
    Ended,
    Gauge,
    Hello,
    Listen,
    Report,
    Stop,
    Terms,
    Welcome,
    Withheld,
)
from idlegrid_model.states import Outcome, Reason
from idlegrid_model.states import WorkerState as State
from idlegrid_worker.connection.link import redial_pause
from idlegrid_worker.decisions.state import WorkerState
from idlegrid_worker.owner.stance import Jobs, Stance
from tests.simulation.gangs import Meeting, reachability
from tests.simulation.loop import Process

_TIMER_SLACK = 0.001
_OWNER = Stance(Withheld(State.OWNER, "its owner is here"), Jobs.SUSPEND)
_MEMORY = 1024 * MIB
_REASONS = {
    Outcome.FAILED: Reason.EXIT_CODE,
    Outcome.CANCELLED: Reason.CANCELLED,
    Outcome.EVICTED: Reason.WORKER_STOPPED,
    Outcome.LOST: Reason.RANK_LOST,
}


@dataclass(eq=False)
class Machine:
    name: str
    cpus: int
    broken: bool = False
    """Every job fails on it at once."""

    lies: bool = False
    """Its answers are its own, and some of its jobs fail for no reason."""

    results: dict = field(default_factory=dict)
    """The worker's journal."""

    worker: object = None


class Worker:
    """A job's command is how long it takes and how many of its attempts fail."""

    def __init__(self, world, machine):
        self.machine, machine.worker = machine, self
        self.process = Process(world.loop, machine.name)
        self.state = WorkerState(machine.cpus, _MEMORY)
        self.running = {}
        self.socket = None
        self._world, self._loop = world, world.loop
        self._session = world.token_hex(8)
        self._ad = Ad(
            name=machine.name, platform="linux-x86_64", version="0", cpus=machine.cpus, memory=_MEMORY, has_bash=True
        )
        # Two kinds of machine, so that a process image can go to some and not to others.
        self._ad.attributes = {"HasCriu": True, "CheckpointPlatform": "wide" if machine.cpus > 1 else "narrow"}
        self._ad.attributes["AllowsNetwork"] = True
        self._reports = {}
        self._timer_due = math.inf
        for key, (ended, at) in machine.results.items():
            self.state.on_result(key, ended, at)
        self.process.spawn(self._keep_dialling())

    def die(self, seconds):
        if self.process.alive:
            self.process.kill()
            if self.socket:
                self.socket.cut()
            self._loop.call_outside(seconds, Worker, self._world, self.machine)

    async def drain(self, seconds_away):
        self.state.draining = True
        self._stop(self.state.jobs(), Outcome.EVICTED)
        self._settle()
        await asyncio.sleep(1)
        self.die(seconds_away)

    async def give_way(self, seconds):
        self.state.give_back(list(self.state.packer.waiting))
        self._stop([job for job in self.running if job.assignment.gang], Outcome.EVICTED)
        for stance, pause in ((_OWNER, seconds), (Stance(), 0)):
            self.state.on_stance(stance)
            self._settle()
            await asyncio.sleep(pause)

    async def _keep_dialling(self):
        chance, connections = self._world.chance, itertools.count(1)
        failures, offline_since = 0, self._loop.now
        while True:
            dialled, failures = self._loop.now, failures + 1
            gateway = self._world.gateway_for_a_dial()
            if gateway and await self._converse(gateway.accept(), next(connections)):
                failures, dialled, offline_since = 0, self._loop.now, self._loop.now
            pause = redial_pause(failures, self._loop.now - offline_since, chance.random())
            await asyncio.sleep(max(0, dialled + pause - self._loop.now))

    async def _converse(self, socket, connection):
        self.socket, welcomed = socket, False
        capacity, inventory = self.state.greeting(self._loop.now)
        greeting = {"session": self._session, "connection": connection, "capacity": capacity, "inventory": inventory}
        socket.up.send(Hello(protocol=PROTOCOL_VERSION, ad=self._ad, **greeting))
        while frame := await socket.down.receive():
            welcomed = True
            self._on_frame(frame)
            self._settle()
        self._world.note(self.machine.name, "has lost its socket")
        socket.cut()
        self.state.on_disconnect()
        return welcomed

    def _on_frame(self, frame):
        match frame:
            case Assignment():
                self._world.referee.on_assignment(frame)
                self.state.on_assignment(frame, self._loop.now)
            case Acknowledgement():
                if report := self._reports.pop(frame.report, None):
                    self._world.referee.progress.on_acknowledged(report)
                for key in self.state.outbox.acknowledge(frame.report):
                    if kept := self.machine.results.pop(key, None):
                        self._world.referee.on_result_acknowledged(self.machine.name, key, kept[0])
            case Stop():
                self._stop(self.state.named_by(frame), Outcome.CANCELLED)
            case Gauge():
                for job in self.running.keys() & self.state.named_by(frame):
                    job.updated_at = self._loop.now
                    job.update = {"seconds": self._loop.now - self.state.packer.placed[job], "cpu_seconds": 0.0}
                self.state.on_gauge(frame, self._loop.now)
            case Terms():
                self._stop(self.state.on_terms(frame), Outcome.EVICTED)
            case Listen():
                number = self._world.machines.index(self.machine)
                self.state.reach = reachability(self._session, number, self.state.reach, frame)
            case Welcome():
                self._world.note(self.machine.name, f"is connected as {self._session}")
                self.state.on_welcome()

    def _stop(self, jobs, outcome):
        self.state.give_back([job for job in jobs if job not in self.running])
        for job in jobs:
            if job in self.running:
                self._end(job, outcome)

    def _start(self, job):
        if gang := job.assignment.gang:
            self._world.note(self.machine.name, f"joins {_name(job.key)} as member {gang.own}")
            self.running[job] = self._world.meetings.setdefault(gang.secret, Meeting(self._world)).join(self, job)
        else:
            self.run(job)
        self._world.referee.on_placed(self)

    def end_part(self, job, outcome):
        if job in self.running:
            self._end(job, outcome)
            self._settle()

    def run(self, job):
        self._world.note(self.machine.name, f"starts {_name(job.key)}")
        seconds, failures = map(float, job.assignment.template.run[1:3])
        if self._world.faults.over:
            # There is nothing left for it to outlast.
            seconds = min(seconds, 1)
        if self.machine.broken:
            seconds, failures = 0.002, math.inf
        if self.machine.lies and self._world.chance.random() < 0.3:
            failures = math.inf
        outcome = Outcome.FAILED if job.key.attempt <= failures else Outcome.SUCCEEDED
        ends = self._loop.now + seconds * self._world.chance.uniform(0.5, 1.5)
        self.running[job] = self.process.call_at(ends, self._on_exit, job, outcome)
        self._world.referee.on_start(self, job)
        if saving := job.assignment.template.saving:
            self.process.call_at(self._loop.now + saving.every, self._on_time_to_save, job)

    def _on_time_to_save(self, job):
        if job in self.running:
            self.state.on_saved(job, self._save(job))
            self._settle()
            self.process.call_at(self._loop.now + job.assignment.template.saving.every, self._on_time_to_save, job)

    def _save(self, job):
        last = job.standing and job.standing.checkpoint
        number = last.number + 1 if last else 1
        content = hashlib.sha256(repr((self._session, job.key, number)).encode()).hexdigest()
        platform = None if job.assignment.template.saving.paths else self._ad.attributes["CheckpointPlatform"]
        checkpoint = Checkpoint(job.key.attempt, number, [File("state", content, 1)], platform)
        self._world.referee.progress.on_saved(job.key, checkpoint)
        return checkpoint

    def _on_exit(self, job, outcome):
        if self.state.stance.jobs is Jobs.SUSPEND:
            self.running[job] = self.process.call_at(self._loop.now + 1, self._on_exit, job, outcome)
            return
        self.state.give_back(self.state.packer.misjudged_by(job, self._loop.now))
        self._end(job, outcome)
        self._settle()

    def _end(self, job, outcome):
        self._world.note(self.machine.name, f"ends {_name(job.key)}: {outcome}")
        self.running.pop(job).cancel()
        key, now, gang = job.key, self._loop.now, job.assignment.gang
        if gang:
            self._world.meetings[gang.secret].leave(job, outcome)
        ended = Ended(job=key.job, attempt=key.attempt, ago=0, seconds=now - job.placed_at, outcome=outcome)
        ended.reason, ended.exit_code = _REASONS.get(outcome), {Outcome.SUCCEEDED: 0, Outcome.FAILED: 1}.get(outcome)
        is_repeatable = self._world.quorum and not self.machine.lies
        source = (key.application, key.job) if is_repeatable else (self._session, key)
        content = hashlib.sha256(repr(source).encode()).hexdigest()
        if outcome is Outcome.SUCCEEDED:
            ended.result = {"roll": int(content[:8], 16) / 2**32}
        if outcome is Outcome.SUCCEEDED and job.assignment.template.outputs:
            ended.outputs = [File(f"{job.assignment.template.step}{job.task.index}.out", content, 1)]
        if outcome is not Outcome.SUCCEEDED and job.assignment.template.saving:
            ended.checkpoint = self._save(job)
        ended.resumed_from = job.task.checkpoint and job.task.checkpoint.attempt
        self.state.on_exit(job, ended.seconds if outcome is Outcome.SUCCEEDED else None)
        self.state.on_result(key, ended, now)
        self.machine.results[key] = (ended, now)
        self._world.referee.on_end(self, job, ended)

    def _settle(self):
        now, state = self._loop.now, self.state
        state.give_back(state.packer.waited_too_long(now))
        for job in state.place(now):
            self._start(job)
        state.announce(now)
        for frame in state.frames(now):
            if isinstance(frame, Report):
                self._reports[frame.number] = frame
            self.socket.up.send(frame)
        if (deadline := state.next_deadline(now)) < self._timer_due:
            self._timer_due = deadline
            self.process.call_at(max(deadline, now) + _TIMER_SLACK, self._on_timer, deadline)

    def _on_timer(self, deadline):
        if deadline == self._timer_due:
            self._timer_due = math.inf
            self._settle()


def _name(key):
    return f"{key.application}_{key.job} attempt {key.attempt}"
