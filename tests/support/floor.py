"""A market whose stand-in workers also run MPI jobs, take jobs ahead, probe each other and vacate."""

import hashlib
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

from idlegrid_model.messages import Answer, Backlog, Consumption, Seat
from idlegrid_model.protocol import Listen, Load, Vacate
from idlegrid_model.reach import Finding, Listener, Reachability
from idlegrid_model.reserved import Reserved
from idlegrid_model.shapes import Resources, Shape
from idlegrid_model.timing import LOOKAHEAD, TICK
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.resources import slots, times
from tests.support.market import GIB, Market
from tests.support.sim import START


@dataclass(eq=False)
class Job:
    shape: Shape
    length: float
    application: int
    key: int = 0
    seats: dict = field(default_factory=dict)
    tariff: object = None
    start: float = math.inf
    end: float = math.inf
    evicted_by: str | None = None


@dataclass
class Machine:
    ad: dict
    island: str
    listener: Listener
    running: list = field(default_factory=list)
    waiting: list = field(default_factory=list)
    findings: dict | None = None


class Floor(Market):
    def __init__(self):
        super().__init__()
        self.machines, self.queues, self.runs, self.reservations, self.policies = {}, {}, [], [], {}
        self.vacates = []
        self.is_lost = lambda order: False
        self.check = lambda: None
        """Called whenever the scheduler has come to rest."""

        self._keys = itertools.count(1)
        self._sequence, self._next_tick = 0, TICK

    def add(self, *names, island="", network=True, attributes=(), **ad):
        for name in names:
            address = f"10.0.{len(self.machines) // 250}.{len(self.machines) % 250 + 1}/16"
            listener = Listener(hashlib.sha256(name.encode()).digest()[:16], 5000, (address,), name)
            usual = {
                "cpus": 2,
                "memory": 4 * GIB,
                "gpus": 0,
                "attributes": {"AllowsNetwork": network, **dict(attributes)},
            }
            self.machines[name] = Machine(usual | ad, island, listener)
            self._offer(name)

    def lose(self, name):
        for job in list(self.machines[name].running):
            self._end(job, again=True)
        del self.machines[name]
        self.leave(name)

    def submit(self, lengths, owner="researcher", **keys):
        shape = Shape(owner, **keys)
        queue = self.queues.setdefault(shape, [])
        application = shape.application or 1 + list(self.queues).index(shape)
        queue += [Job(shape, length, application) for length in lengths]
        return shape

    def reserve(self, cpus, start, end, owner="booker", **keys):
        id = str(next(self._keys))
        moments = (START + timedelta(seconds=each) for each in (start, end))
        self.reservations.append(Reserved(id, owner, cpus, *moments, **keys))
        self.announce()
        return id

    def announce(self):
        self.rules(reservations=[each for each in self.reservations if each.end > self.wall], **self.policies)

    def restart(self):
        self.pool = Pool(f"after-{next(self._keys)}")
        self.repeat_snapshots()

    def run_until(self, end):
        self._place()
        while self.now < end:
            ends = (job.end for machine in self.machines.values() for job in machine.running)
            self.now = max(self.now + 1e-9, min(end, self._next_tick, self.pool.next_work(self.now), *ends))
            self.wall = START + timedelta(seconds=self.now)
            for job in self.running():
                if job.end <= self.now:
                    self._end(job, again=job.evicted_by is not None)
            if self.now >= self._next_tick:
                self._next_tick += TICK
                self.repeat_snapshots()
                self.pool.on_tick(self.now, self.wall)
            self._place()

    def running(self):
        return list(dict.fromkeys(job for machine in self.machines.values() for job in machine.running))

    def of(self, shape):
        return [job for job in self.runs if job.shape == shape]

    def starts(self, shape):
        return [job.start for job in self.of(shape)]

    def evicted(self):
        return [job for job in self.runs if job.evicted_by]

    def held(self):
        return sorted(each.name for each in self.pool.fleet.among(self.pool.held))

    def explain(self, shape):
        return self.why(Backlog(shape, 0, None, 0))

    def free(self, name):
        machine = self.machines[name]
        used = [times(job.shape.resources, job.seats[name]) for job in machine.running]
        kinds = ("cpus", "memory", "gpus")
        return Resources(*(machine.ad[kind] - sum(getattr(each, kind) for each in used) for kind in kinds))

    def repeat_snapshots(self):
        self.announce()
        for name in self.machines:
            self._offer(name)

    def _place(self):
        self._tell()
        for _ in range(200):
            self.round()
            proposals = [each for each in self.proposals if not each.standing]
            if not (proposals or self.orders):
                return self.check()
            self._tell([self._assign(each) for each in proposals])
            names = [seat.to.worker for each in proposals for seat in each.seats or [each]]
            names += [self._obey(session, order) for session, order in self.orders]
            for name in dict.fromkeys(names):
                self._offer(name)
        raise AssertionError("the scheduler does not come to rest")

    def _assign(self, proposal):
        queue, shape = self.queues[proposal.shape], proposal.shape
        seats = {seat.to.worker: seat.ranks for seat in proposal.seats or [Seat(proposal.to, 1)]}
        assert sum(seats.values()) == (shape.ranks or 1)
        if len(seats) > 1:
            machines = [self.machines[name] for name in seats]
            assert all(seat.endpoint for seat in proposal.seats)
            assert all(each.ad["attributes"]["AllowsNetwork"] for each in machines)
            assert len({(each.island, each.ad.get("platform")) for each in machines}) == 1
        for at in range(proposal.count):
            job = queue.pop(0)
            job.seats, job.tariff = seats, proposal.tariff
            if at < proposal.slots:
                self._start(job)
            else:
                assert not shape.ranks
                self.machines[proposal.to.worker].waiting.append(job)
        self._sequence += 1
        return Answer(proposal.id, self._sequence)

    def _start(self, job):
        job.key, job.start, job.end = next(self._keys), self.now, self.now + job.length
        self.runs.append(job)
        for name in job.seats:
            self.machines[name].running.append(job)
            assert min(self.free(name)) >= 0, "a worker is overbooked"

    def _end(self, job, again):
        job.end = self.now
        if again:
            self.queues[job.shape].append(Job(job.shape, job.length, job.application))
        for name in job.seats:
            self.machines[name].running.remove(job)
            self._offer(name)

    def _obey(self, session, order):
        name = self.pool.fleet.online[session].name
        machine = self.machines[name]
        if isinstance(order, Listen) and not self.is_lost(order):
            islands = {each.listener.id: each.island for each in self.machines.values()}
            found = {each.listener: islands.get(each.listener) == machine.island for each in order.probes}
            machine.findings = (machine.findings or {}) | found
        elif isinstance(order, Vacate) and not self.is_lost(order):
            self.vacates.append((self.now, name, order))
            while machine.waiting:
                job = machine.waiting.pop()
                self.queues[job.shape].insert(0, job)
            for job in machine.running:
                if job.key in order.loads and self.now + order.within < job.end:
                    job.end, job.evicted_by = self.now + order.within, order.reservation
        return name

    def _tell(self, answers=()):
        backlogs = [
            Backlog(shape, len(queue), _expected(queue[0]), queue[0].application)
            for shape, queue in self.queues.items()
            if queue
        ]
        waiting = (job for machine in self.machines.values() for job in machine.waiting)
        counts = Counter(job.shape.owner for job in (*self.running(), *waiting))
        users = [Consumption(owner, counts[owner], 0.0) for owner in dict.fromkeys(each.owner for each in self.queues)]
        self.demand(*backlogs, answers=answers, users=users)

    def _offer(self, name):
        machine = self.machines[name]
        while machine.waiting and slots(self.free(name), machine.waiting[0].shape.resources):
            self._start(machine.waiting.pop(0))
        free = self.free(name).cpus
        lanes = free + sum(job.shape.cpus for job in machine.running if _expected(job))
        spare = lanes * LOOKAHEAD - sum(job.length * job.shape.cpus for job in machine.waiting)
        findings = tuple(Finding(id, int(reached)) for id, reached in (machine.findings or {}).items())
        self.offer(
            name,
            free=0 if machine.waiting else free,
            spare=spare if spare >= lanes * LOOKAHEAD / 2 else 0.0,
            seen=self._sequence,
            loads=[self._load(job, name) for job in machine.running],
            reach=None
            if machine.findings is None
            else Reachability(len(findings) + 1, machine.listener, findings=findings),
            **machine.ad,
        )

    def _load(self, job, name):
        shape, age = job.shape, self.now - job.start
        left = job.end - self.now if job.evicted_by or _expected(job) else shape.timeout and shape.timeout - age
        size = times(shape.resources, job.seats[name])
        return Load(
            shape.owner, *size, age, left, job.key, job.tariff.reservation, shape.ranks, job.application, job.key
        )


def _expected(job):
    return job.length if job.length < LOOKAHEAD else None
