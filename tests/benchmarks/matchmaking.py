"""The scheduler's decisions at scale, in one process, with its messages decoded and encoded; and data affinity."""

import itertools
import os
import random
import statistics
import time
from collections import defaultdict

import msgspec

from idlegrid_model.ids import partition_of_user
from idlegrid_model.messages import Answer, Backlog, Consumption, Demand, Offer, Offers, Proposals, Rules, Whereabouts
from idlegrid_model.policies import GroupPolicy, UserPolicy
from idlegrid_model.protocol import Ad, Capacity, Load
from idlegrid_model.shapes import Shape
from idlegrid_runtime.garbage import collect_less_often
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.pool import Pool
from tests.benchmarks.harness import MB
from tests.benchmarks.report import number
from tests.support.market import GIB
from tests.support.sim import START

_JOBS_OF_A_SHAPE = 1000
_SHAPES_OF_A_USER = 20
_OFFERS_AT_ONCE = 500


class Campus:
    """Workers whose ads all differ, in groups and with requirements and ranks of their own; and shapes likewise."""

    def __init__(self, workers, shapes):
        self.random = random.Random(1)
        self.users = [f"user{number}" for number in range(shapes // _SHAPES_OF_A_USER)]
        self.ads = {ad.name: ad for ad in map(self._ad, range(workers))}
        self.readings = {name: self._readings() for name in self.ads}
        self.loads = {name: [] for name in self.ads}
        self.seen = {name: {} for name in self.ads}
        self.queued = dict.fromkeys(map(self._shape, range(shapes)), _JOBS_OF_A_SHAPE)
        assert len(self.queued) == shapes
        self.pool = Pool("bench")
        self.seconds = 0.0
        """All that the scheduler has spent."""

        self._numbers = itertools.count(1)

    def start(self):
        """Returns how many jobs the first full match placed."""
        users = {name: UserPolicy(weight=1 + at % 3, groups=[f"dept{at % 5}"]) for at, name in enumerate(self.users)}
        groups = {"lab1": GroupPolicy(allowed=["dept1", "dept2"]), "lab2": GroupPolicy(preferred=["dept3"])}
        offers = list(map(self._offer, self.ads))
        batches = [Offers(offers[at : at + _OFFERS_AT_ONCE]) for at in range(0, len(offers), _OFFERS_AT_ONCE)]
        self._proposals = self._hear([Rules((1, 1), {}, users, groups), *batches, *self._demands(self.queued, [])])
        return sum(proposal.count for proposal in self._proposals)

    def run_proposals(self):
        """The partitions answer, and then the workers report what they have started."""
        while proposals := [each for each in self._proposals if not each.standing]:
            answers = list(map(self._assign, proposals))
            shapes, names = [each.shape for each in proposals], dict.fromkeys(each.to.worker for each in proposals)
            self._proposals = self._hear(self._demands(shapes, answers))
            self._proposals += self._hear([Offers(list(map(self._offer, names)))])

    def free_a_slot(self, names):
        while not self.loads[name := self.random.choice(names)]:
            pass
        self.loads[name].pop(0)
        self._proposals = self._hear([Offers([self._offer(name)])])
        self.run_proposals()

    def _hear(self, messages):
        bodies = [(type(each), msgspec.json.encode(each)) for each in messages]
        started = time.perf_counter()
        for kind, body in bodies:
            message = msgspec.json.decode(body, type=kind)
            if kind is Demand:
                self.pool.on_demand(message, 0.0)
            else:
                (self.pool.on_offers if kind is Offers else self.pool.on_rules)(message, 0.0, START)
        sent = schedule(self.pool, 0.0)
        while not self.pool.is_settled:
            sent += schedule(self.pool, 0.0)
        for _, message in sent:
            msgspec.json.encode(message)
        self.seconds += time.perf_counter() - started
        return [each for _, message in sent if isinstance(message, Proposals) for each in message.proposals]

    def _assign(self, proposal):
        shape, name, sequence = proposal.shape, proposal.to.worker, next(self._numbers)
        self.queued[shape] -= proposal.count
        self.loads[name] += [Load(shape.owner, *shape.resources, 0.0, shape.timeout)] * proposal.count
        self.seen[name][partition_of_user(shape.owner)] = sequence
        return partition_of_user(shape.owner), Answer(proposal.id, sequence)

    def _demands(self, shapes, answers):
        demands = defaultdict(lambda: Demand(0, (1, next(self._numbers)), [], [], [], whole=not answers))
        for shape in dict.fromkeys(shapes):
            demand = demands[partition := partition_of_user(shape.owner)]
            demand.partition = partition
            demand.backlogs.append(Backlog(shape, self.queued[shape], None, 1))
            demand.users.append(Consumption(shape.owner, 0, len(shape.owner) / 10))
        for partition, answer in answers:
            demands[partition].answers.append(answer)
        return list(demands.values())

    def _offer(self, name):
        ad, loads = self.ads[name], self.loads[name]
        free = {
            f"free_{kind}": getattr(ad, kind) - sum(getattr(each, kind) for each in loads)
            for kind in ("cpus", "memory", "gpus")
        }
        assert min(free.values()) >= 0, "a worker is overbooked"
        capacity = Capacity(
            version=next(self._numbers), seen=self.seen[name], loads=loads, readings=self.readings[name], **free
        )
        return Offer(Whereabouts(name, 1, "gateway", name), ad, capacity)

    def _readings(self):
        return {"LoadAvg": round(self.random.random(), 2), "KeyboardIdle": self.random.randrange(20_000)}

    def _ad(self, number):
        pick, between = self.random.choice, self.random.randrange
        cpus = pick([2, 4, 4, 8, 8, 16])
        attr = pick(
            [
                {},
                {"Requirements": f"TARGET.RequestMemory <= {between(2000, 20_000)} && KeyboardIdle > 900"},
                {"Requirements": f'Owner != "{pick(self.users)}" && RequestCpus <= MY.Cpus / 2'},
                {"Rank": f'Owner == "{pick(self.users)}"'},
            ]
        )
        return Ad(
            name=f"lab{number % 20}-pc{number}",
            platform=pick(["linux-x86_64"] * 4 + ["windows-x86_64"]),
            version="1",
            cpus=cpus,
            memory=between(cpus * GIB, cpus * 4 * GIB),
            has_bash=True,
            gpus=pick([0] * 9 + [2]),
            group=f"lab{number % 20}",
            attributes={"Mips": between(5000, 50_000), "OpSysMajorVer": pick([11, 12, 22]), "has_avx2": number % 3 > 0},
            attr=attr,
        )

    def _shape(self, number):
        pick, between = self.random.choice, self.random.randrange
        clauses = [
            f"Mips > {between(5000, 40_000)}",
            f"Memory >= {between(1000, 30_000)} || Gpus > 0",
            f'regexp("^lab{between(20)}", Machine)',
            f'Machine != "lab3-pc{between(1000)}"',
            "has_avx2 && OpSysMajorVer >= 12",
            "LoadAvg < 0.8",
        ]
        return Shape(
            self.users[number % len(self.users)],
            priority=pick([0, 0, 0, 1]),
            cpus=pick([1, 1, 1, 1, 2, 4]),
            memory=between(GIB // 4, 3 * GIB),
            gpus=pick([0] * 19 + [1]),
            timeout=pick([None, None, 600, 3600]),
            platforms=(pick(["linux-x86_64"] * 4 + ["windows-x86_64"]),),
            requirements=" && ".join(f"({clause})" for clause in self.random.sample(clauses, 2)),
            rank=pick([None, None, "Mips", "Memory", "-LoadAvg"]),
        )


def matchmaking(bench, report, runs):
    """Needs no grid."""
    collect_less_often()
    seconds = []
    for _ in range(runs):
        large = Campus(10_000, 1000)
        placed = large.start()
        seconds.append(large.seconds)
    cold = statistics.median(seconds)
    cpus, free = (
        sum(ad.cpus for ad in large.ads.values()),
        sum(each.free.cpus for each in large.pool.fleet.by_slot.values()),
    )
    figures = f"{placed:,} jobs on {1 - free / cpus:.0%} of {cpus:,} CPUs; {large.pool.held.bit_count():,} workers held"
    report.row("first full match: 10,000 workers, 1,000 shapes", figures, cold, "<=", 5, "s")
    report.row("jobs placed in that time", "", placed / cold, ">=", 10_000, "a second")
    small = Campus(1000, 100)
    small.start()
    for campus in (small, large):
        campus.run_proposals()
        campus.seconds = 0.0
    names, turns, each_turn = {campus: list(campus.ads) for campus in (small, large)}, 10, 300
    for campus, _ in itertools.product((small, large) * turns, range(each_turn)):
        campus.free_a_slot(names[campus])
    times = [campus.seconds / (turns * each_turn) * 1e6 for campus in (large, small)]
    figures = f"{number(times[0])} µs; at a tenth of the size {number(times[1])} µs"
    report.row("one freed slot, until it is filled", figures, times[0] / times[1], "<=", 2, "times")


def affinity(bench, report, runs):
    """Needs four workers."""
    for name, seconds in (("0.3 s", 0.3), ("instant", 0)):
        paths = [bench.folder / f"{seconds}-{key}.bin" for key in range(8)]
        for path in paths:
            path.write_bytes(os.urandom(20 * MB))
        before = _written(bench)
        application = bench.client.submit(
            ["sleep", str(seconds)],
            inputs=str(bench.folder / f"{seconds}-{{key}}.bin"),
            param={"repeat": list(map(str, range(25))), "key": list(map(str, range(8)))},
        )
        application.wait()
        jobs = list(application.jobs())
        assert (application.state, len(jobs)) == ("succeeded", 200)
        moved = _written(bench) - before
        # Each of 4 workers fetches an input unless none of that input's 25 jobs falls to it.
        at_random = 8 * 4 * (1 - 0.75**25) * 20
        figures = f"{number(moved)} MB; at random {number(at_random)} MB"
        report.row(f"200 {name} jobs over 8 inputs, 4 workers", figures, moved / at_random, "<=", 0.5, "of the bytes")


def _written(bench):
    return sum(process.io_counters().write_chars for worker in bench.workers() for process in worker) / MB
