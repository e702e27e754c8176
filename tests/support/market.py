"""The scheduler's real decisions, driven by hand: no broker and no clock."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from idlegrid_model.affinity import Lot
from idlegrid_model.ids import USER_PARTITIONS, partition_of_user
from idlegrid_model.messages import Answer, Backlog, Consumption, Demand, Offer, Offers, Orders, Proposals, Rules
from idlegrid_model.protocol import ANY_DISK, Ad, Capacity, Load
from idlegrid_model.shapes import Resources, Shape
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.why.job import explain_shapes
from tests.support.sim import PLATFORM, START, worker

GIB = 1 << 30


def jobs(count, seconds=None, application=1, owner="researcher", lots=(), **shape):
    return Backlog(Shape(owner, **shape), count, seconds, application, list(lots))


def load(cpus=1, memory=0, gpus=0, age=0.0, left=None, owner="researcher", **rest):
    return Load(owner, cpus, memory, gpus, 0, age, left, **rest)


class Market:
    def __init__(self):
        self.pool = Pool("test")
        self.now = 0.0
        self.wall = START
        self.proposals = []
        self.orders = []
        self._versions = itertools.count(1)

    def worker(self, name):
        return self.pool.fleet.online[worker(name).session]

    def offer(
        self, name, cpus=2, free=None, spare=0.0, seen=0, connection=1, version=None, *, loads=(), disk=ANY_DISK,
        files=(), readings=None, terms=None, withheld=None, suspended=False, reach=None, station=None, **ad,
    ):  # fmt: skip
        usual = {"name": name, "platform": PLATFORM, "version": "1", "cpus": cpus, "memory": 4 * GIB, "has_bash": True}
        ad = Ad(**usual | ad)
        capacity = Capacity(
            version=next(self._versions) if version is None else version,
            free_cpus=cpus - sum(each.cpus for each in loads) if free is None else free,
            free_memory=ad.memory - sum(each.memory for each in loads),
            free_gpus=ad.gpus - sum(each.gpus for each in loads),
            free_disk=disk,
            disk=disk,
            spare_seconds=spare,
            running=len(loads),
            seen=dict.fromkeys(range(USER_PARTITIONS), seen),
            loads=list(loads),
            files=list(files),
            readings=readings or {},
            terms=terms,
            withheld=withheld,
            suspended=suspended,
            reach=reach,
            station=station,
        )
        self.pool.on_offers(Offers([Offer(worker(name, connection), ad, capacity)]), self.now, self.wall)

    def leave(self, name):
        self.pool.on_offers(Offers([], [worker(name)]), self.now, self.wall)

    def demand(self, *backlogs, answers=(), users=(), version=None, whole=True):
        """From every partition."""
        version, answers = (1, version or next(self._versions)), list(answers)
        for partition in range(USER_PARTITIONS):
            own = [each for each in backlogs if partition_of_user(each.shape.owner) == partition]
            figures = [each for each in users if partition_of_user(each.user) == partition]
            self.pool.on_demand(Demand(partition, version, own, answers, figures, whole), self.now)

    def rules(self, **rules):
        self.pool.on_rules(Rules((1, next(self._versions)), **rules), self.now, self.wall)

    def round(self):
        messages = [message for _, message in schedule(self.pool, self.now)]
        while not self.pool.is_settled:
            messages += [message for _, message in schedule(self.pool, self.now)]
        self.proposals = [each for sent in messages if isinstance(sent, Proposals) for each in sent.proposals]
        self.orders = [each for sent in messages if isinstance(sent, Orders) for each in sent.orders]
        return [(each.to.worker, each.count) for each in self.proposals]

    def placed(self):
        counts = Counter()
        for each in self.proposals:
            counts[each.shape.owner, each.to.worker] += each.count
        return counts

    def why(self, backlog):
        return explain_shapes(self.pool, [backlog.shape], self.now)[0]


@dataclass
class Run:
    shape: Shape
    worker: str
    start: float
    end: float
    files: tuple = ()


@dataclass
class Machine:
    ad: dict
    running: list = field(default_factory=list)
    files: set = field(default_factory=set)


class Timeline(Market):
    """Stands in for coordinators and workers that answer at once, and lets jobs run for their lengths."""

    def __init__(self):
        super().__init__()
        self.machines = {}
        self.queues = {}
        """By shape, each job's length and large files."""

        self.runs = []
        self.usage = {}
        self.bytes_moved = 0
        self._sequence = 0

    def add(self, name, **ad):
        self.machines[name] = Machine({"cpus": 2, "memory": 4 * GIB, "gpus": 0} | ad)
        self._offer(name)

    def submit(self, lengths, owner="researcher", files=None, **shape):
        shape = Shape(owner, **shape)
        self.queues.setdefault(shape, []).extend(zip(lengths, files or itertools.repeat(()), strict=False))
        return shape

    def run_until(self, end):
        self._place()
        while (run := min(self._running(), key=lambda each: each.end, default=None)) and run.end <= end:
            self.now = run.end
            self.machines[run.worker].running.remove(run)
            self._offer(run.worker)
            self._place()
        self.now = max(self.now, end)

    def starts(self, shape):
        return [run.start for run in self.runs if run.shape == shape]

    def cpu_seconds(self, owner, start, end):
        spans = (
            (run.shape.cpus, min(run.end, end) - max(run.start, start)) for run in self.runs if run.shape.owner == owner
        )
        return sum(cpus * seconds for cpus, seconds in spans if seconds > 0)

    def free(self, name):
        machine = self.machines[name]
        kinds = ("cpus", "memory", "gpus")
        return Resources(
            *(machine.ad[kind] - sum(getattr(run.shape, kind) for run in machine.running) for kind in kinds)
        )

    def _running(self):
        return [run for machine in self.machines.values() for run in machine.running]

    def _place(self):
        self._tell()
        while self.round():
            answers = [self._start(each) for each in self.proposals if not each.standing]
            self._tell(answers)
            for name in dict.fromkeys(each.to.worker for each in self.proposals):
                self._offer(name)

    def _start(self, proposal):
        queue, machine = self.queues[proposal.shape], self.machines[proposal.to.worker]
        for _ in range(proposal.slots):
            wanted = (at for lot in proposal.lots for at, (_, files) in enumerate(queue) if files == lot)
            length, files = queue.pop(next(wanted, 0))
            self.bytes_moved += sum(size for _, size in set(files) - machine.files)
            machine.files.update(files)
            self.runs.append(Run(proposal.shape, proposal.to.worker, self.now, self.now + length, files))
            machine.running.append(self.runs[-1])
        assert min(self.free(proposal.to.worker)) >= 0, "a worker is overbooked"
        self._sequence += 1
        return Answer(proposal.id, self._sequence)

    def _tell(self, answers=()):
        backlogs = []
        for age, (shape, queue) in enumerate(self.queues.items()):
            lots = Counter(files for _, files in queue) if queue and queue[0][1] else {}
            backlogs.append(Backlog(shape, len(queue), None, age, [Lot(*each) for each in lots.items()]))
        running = Counter(run.shape.owner for run in self._running())
        owners = dict.fromkeys(shape.owner for shape in self.queues)
        users = [Consumption(owner, running[owner], self.usage.get(owner, 0.0)) for owner in owners]
        self.demand(*backlogs, answers=answers, users=users)

    def _offer(self, name):
        machine, loads = self.machines[name], []
        for run in machine.running:
            shape, age = run.shape, self.now - run.start
            loads.append(
                Load(shape.owner, *shape.resources, age, shape.timeout and shape.timeout - age, guest=shape.guest)
            )
        self.offer(name, seen=self._sequence, loads=loads, files=[key for key, _ in machine.files], **machine.ad)
