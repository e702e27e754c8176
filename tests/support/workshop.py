"""A real partition and a real scheduler, joined to workers whose jobs only take their time. Messages take none."""

import heapq
import itertools
from collections import Counter
from dataclasses import dataclass, field

import msgspec
import pytest

from idlegrid_coordinator.core.levels import service_levels
from idlegrid_coordinator.core.plans import outlines
from idlegrid_coordinator.core.views import application_events
from idlegrid_model import routes
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import GridError
from idlegrid_model.messages import Announcement, Notice, Offer, Offers, Orders, Rules, Tick
from idlegrid_model.outlines import OutlineWorkflow
from idlegrid_model.protocol import Ad, Assignment, Capacity, Gauge, Load, Standing, Started, Stop
from idlegrid_model.requests import Submit
from idlegrid_model.timing import LOOKAHEAD, TICK
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.reactor import Reactor
from idlegrid_scheduler.why.job import explain_shapes
from tests.support.sim import PLATFORM, USER, Sim, worker, workflow

SLICE_SECONDS = 0.002
"""What each turn of the scheduler's loop is charged while it plans."""


@dataclass(eq=False)
class Run:
    assignment: Assignment
    task: object
    step: str
    worker: str
    start: float | None = None
    end: float | None = None


@dataclass
class Machine:
    ad: Ad
    speed: float
    runs: list = field(default_factory=list)
    """Running, or handed ahead."""

    seen: int = 0
    others: list = field(default_factory=list)
    """The loads of other users, which never end."""


class Workshop(Sim):
    """A job takes the seconds in its `WORK` variable, over its worker's speed."""

    def __init__(self):
        self.machines, self.runs, self.to_scheduler, self._notices = {}, [], [], []
        self.outcome_of = lambda run: {}
        """What a job's worker reports besides its success."""

        self.loses = lambda message: False
        self.rules = Rules((1, 1))
        self._ends, self._alarms, self._serials = [], [], itertools.count(1)
        super().__init__()
        self.began, self._tick = self.time, self.time + TICK
        self.restart_scheduler()

    @property
    def elapsed(self):
        return self.time - self.began

    def restart_scheduler(self):
        self.reactor = Reactor(f"scheduler{next(self._serials)}")
        self.pool, self.planner = self.reactor.pool, self.reactor.planner
        self.pool.on_rules(self.rules, self.time, self._now().wall)
        for name in self.machines:
            self._offer(name)
        self.send(Tick())

    def add(self, name, speed=1.0, cpus=1, mips=None, **ad):
        attributes = {"Mips": mips or round(1000 * speed)}
        usual = {"platform": PLATFORM, "version": "1", "memory": 8 << 30, "has_bash": True, "attributes": attributes}
        self.machines[name] = Machine(Ad(name=name, cpus=cpus, **usual | ad), speed)
        self._offer(name)

    def remove(self, name):
        self._ends = [each for each in self._ends if each[2].worker != name]
        heapq.heapify(self._ends)
        del self.machines[name]
        self.pool.on_offers(Offers([], [worker(name)]), self.time, self._now().wall)
        self.lose(worker(name))

    def submit_as(self, caller, **steps):
        check_workflow(spec := workflow(**steps))
        key = str(next(self._counter))
        return int(self.send(Submit(caller, key, key, spec, {})).id)

    def run_for(self, seconds):
        self._run(self.time + seconds, lambda: False)

    def run_to_end(self, application, patience=100_000):
        """Returns the seconds since the workshop was made."""
        self._run(self.time + patience, lambda: self.partition.applications[application].ended is not None)
        assert self.status(application).state != "active"
        return self.elapsed

    def runs_of(self, step):
        return [run for run in self.runs if run.step == step and run.start is not None]

    def own_events(self, application):
        draft = application_events.draft(self.partition.applications[application])
        return application_events.complete(draft, self.notes[application])

    def why(self, application, step):
        return explain_shapes(self.pool, [self.partition.applications[application].steps[step].shape], self.time)[0]

    def plan_of(self, application):
        self.partition.now = self._now()
        return self.ask(
            service_levels.outline_of(self.partition, self.partition.applications[application], outlines.FAR)
        )

    def plan(self, **steps):
        check_workflow(spec := workflow(**steps))
        return self.ask(outlines.of_workflow(self.partition, OutlineWorkflow(USER, spec, {})))

    def ask(self, outline):
        answers = []
        self.planner.ask(_carried(outline), answers.append)
        while not answers:
            self._turn()
        if isinstance(answers[0], GridError):
            raise answers[0]
        return answers[0]

    def _run(self, until, is_done):
        while True:
            self._turn()
            if is_done() or self.time >= until:
                return
            wake = self.reactor.next_work(self.time)
            moments = [until, self._tick, *(end for end, _, _ in self._ends[:1] + self._alarms[:1])]
            self.time = min(*moments, max(wake, self.time + SLICE_SECONDS))
            while self._ends and self._ends[0][0] <= self.time:
                self._end(heapq.heappop(self._ends)[2])
            while self._alarms and self._alarms[0][0] <= self.time:
                self.send(heapq.heappop(self._alarms)[2])
            if self.time >= self._tick:
                self._on_tick()

    def _on_tick(self):
        self._tick += TICK
        for name, machine in self.machines.items():
            self.announce(worker(name), *self._holdings(machine), seen=machine.seen)
            self._offer(name)
        notices, self._notices = self._notices, []
        for message in (Announcement("g1", self.time, []), *notices, Tick()):
            self.send(message)
        self.reactor.handle(Tick(), self.time, self._now().wall)

    def _commit(self):
        super()._commit()
        while self.partition.alarms:
            seconds, alarm = self.partition.alarms.pop()
            heapq.heappush(self._alarms, (self.time + seconds, next(self._serials), alarm))

    def _holdings(self, machine):
        return [msgspec.structs.replace(run.assignment, tasks=[run.task]) for run in machine.runs]

    def _turn(self):
        """As the scheduler's shell does, until nobody has more to say."""
        while True:
            self._deliver()
            for _, message in self.planner.work(self.time) + schedule(self.pool, self.time):
                if isinstance(message, Orders):
                    self.sent += message.orders
                elif not self.loses(message):
                    self.send(message)
            if not self.sent:
                return

    def _deliver(self):
        while self.sent:
            sent, self.sent = self.sent, []
            for to, message in sent:
                self._carry(to, message)

    def _carry(self, to, message):
        if isinstance(message, Assignment):
            self._take(to.removeprefix("session-"), message)
        elif isinstance(message, Stop):
            self._stop(to.removeprefix("session-"), message)
        elif isinstance(message, Gauge):
            self._gauge(to.removeprefix("session-"), message)
        elif isinstance(message, Notice):
            self._notices.append(message)
        elif to == routes.SCHEDULER and not self.loses(message):
            self.to_scheduler.append(message)
            self.reactor.handle(_carried(message), self.time, self._now().wall)

    def _stop(self, name, stop):
        for run in list(self.machines[name].runs) if name in self.machines else ():
            if run.assignment.id == stop.assignment and run.task.job in stop.jobs:
                self._ends = sorted(each for each in self._ends if each[2] is not run)
                self.machines[name].runs.remove(run)
                seconds = 0.0 if run.start is None else self.elapsed - run.start
                self.end(run.assignment, "cancelled", on=worker(name), tasks=[run.task], seconds=seconds)
                self._offer(name)

    def _gauge(self, name, order):
        for run in list(self.machines[name].runs) if name in self.machines else ():
            if run.assignment.id == order.assignment and run.task.job in order.jobs:
                standing = Standing(next(self._serials), seconds=self.elapsed - run.start)
                self.report(
                    run.assignment, worker(name), started=[Started(run.task.job, run.task.attempt, 0, standing)]
                )

    def _take(self, name, assignment):
        if (machine := self.machines.get(name)) is not None:
            step = self.partition.applications[assignment.application].step_of(assignment.tasks[0].job).name
            runs = [Run(assignment, task, step, name) for task in assignment.tasks]
            machine.seen = assignment.id.sequence
            machine.runs += runs
            self.runs += runs
            self._start_what_fits(name)

    def _start_what_fits(self, name):
        machine = self.machines[name]
        free = machine.ad.cpus - sum(run.assignment.template.cpus for run in machine.runs if run.start is not None)
        for run in [run for run in machine.runs if run.start is None]:
            if (free := free - run.assignment.template.cpus) < 0:
                break
            run.start = self.elapsed
            seconds = float(run.assignment.template.env.get("WORK", 0)) / machine.speed
            heapq.heappush(self._ends, (self.time + seconds, next(self._serials), run))
            self.report(run.assignment, worker(name), started=[Started(run.task.job, run.task.attempt, 0)])
        self._offer(name)

    def _end(self, run):
        run.end = self.elapsed
        self.machines[run.worker].runs.remove(run)
        news = {"seconds": run.end - run.start} | self.outcome_of(run)
        self.end(run.assignment, on=worker(run.worker), tasks=[run.task], **news)
        self._start_what_fits(run.worker)

    def _offer(self, name):
        machine, waiting = self.machines[name], Counter()
        loads = [msgspec.structs.replace(load, age=load.age + self.elapsed) for load in machine.others]
        for run in machine.runs:
            cpus, expected = run.assignment.template.cpus, run.assignment.expected_seconds
            if run.start is None:
                waiting.update(cpus=cpus, seconds=cpus * (expected or LOOKAHEAD))
            else:
                age = self.elapsed - run.start
                left, room = expected and max(0.0, expected - age), run.assignment.reservation
                loads.append(Load(run.assignment.owner, cpus, 0, 0, 0, age, left, reservation=room))
        capacity = Capacity(
            version=next(self._serials),
            free_cpus=max(0, machine.ad.cpus - sum(load.cpus for load in loads) - waiting["cpus"]),
            free_memory=machine.ad.memory,
            free_gpus=machine.ad.gpus,
            spare_seconds=max(0.0, machine.ad.cpus * LOOKAHEAD - waiting["seconds"]),
            running=len(loads),
            seen={self.number: machine.seen},
            loads=loads,
        )
        self.pool.on_offers(Offers([Offer(worker(name), machine.ad, capacity)]), self.time, self._now().wall)

    def _check_invariants(self):
        """Sim's are for one user, and cost as much as the application is large."""


@pytest.fixture(autouse=True)
def brief_searches(monkeypatch):
    monkeypatch.setattr("idlegrid_scheduler.plans.planner.EFFORT", 20_000)


def job(work, estimate=None, **keys):
    """A step whose jobs take `work` seconds at speed 1, and whose command has never been timed."""
    name = "".join(chr(ord("a") + int(digit)) for digit in str(next(_PROGRAMS)))
    return {"run": [name], "env": {"WORK": str(work)}, **({"estimate": estimate} if estimate else {}), **keys}


def _carried(message):
    return msgspec.json.decode(msgspec.json.encode(message), type=type(message))


_PROGRAMS = itertools.count()
