"""One run: a grid, its users and its faults, all drawn from a seed."""

import asyncio
import random
import traceback
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial

from idlegrid_coordinator.errands.reading import Reader
from idlegrid_coordinator.owner import Surroundings, own_partition
from idlegrid_coordinator.storage.tables import Tables
from idlegrid_model.errors import UnavailableError
from idlegrid_model.ids import GRID_PARTITION, partition_of_user
from idlegrid_model.timing import QUARANTINE
from idlegrid_runtime import topology
from idlegrid_runtime.bus import Bus
from idlegrid_scheduler.shell import Scheduler
from tests.simulation import users
from tests.simulation.broker import Broker
from tests.simulation.database import Database
from tests.simulation.faults import Faults
from tests.simulation.gateway import Gateway
from tests.simulation.loop import Process, VirtualLoop
from tests.simulation.patches import inside
from tests.simulation.referee import ENDS, Referee
from tests.simulation.workers import Machine, Worker

_START = datetime(2030, 1, 1, tzinfo=UTC)
_PARTITIONS = [*map(partition_of_user, users.NAMES), GRID_PARTITION]
_SECONDS_TO_END = 5000
# The longest outage, and then the slowest way in which a loss is noticed.
_LONGEST_STANDSTILL = 240
_TRACE_LINES, _TRACE_WIDTH = 40, 200


class SimulationError(AssertionError):
    pass


class World:
    def __init__(self, seed, quorum=False, gangs=False, levels=False):
        """With `quorum`, every step asks for two machines to agree, and one of four lies. `gangs` adds MPI jobs."""
        self.quorum, self.gangs, self.levels = quorum, gangs, levels
        self.meetings = {}
        self.seed = seed
        self.chance = random.Random(seed)
        self.gentle = seed % 3 == 0
        """Only servers fail, so every job must run once and succeed."""

        self.loop = VirtualLoop()
        self.trace = []
        self.seen = Counter()
        self.referee = Referee(self)
        self.faults = Faults(self, servers_only=self.gentle)
        self.database = Database(self)
        idle = set(range(GRID_PARTITION)) - set(_PARTITIONS)
        self.broker = Broker(self, unused={topology.partition_inbox(number).name for number in idle})
        self.services = []
        self.machines = [Machine(f"worker-{n}", cpus) for n, cpus in enumerate([2, 1, 4][: self.chance.randint(2, 3)])]
        self.machines[-1].broken = seed % 6 == 1
        if quorum:
            self.machines = [Machine(f"worker-{n}", cpus, lies=n == 0) for n, cpus in enumerate([2, 2, 2, 4])]
        if gangs:
            self.machines = [Machine(f"worker-{n}", cpus) for n, cpus in enumerate([2, 2, 2, 1])]
        self._gateways = {}

    def run(self):
        """Raises SimulationError, with the seed and the last things that happened."""
        with inside(self):
            self.loop.run(self.story())
            length = len(self.trace)
            for process in [*self.services, *(machine.worker.process for machine in self.machines)]:
                process.kill()
            self.loop.unwind()
            del self.trace[length:]
        if error := self.loop.failure:
            lines = [line[:_TRACE_WIDTH] for line in self.told()[-_TRACE_LINES:]]
            cause = str(error) if isinstance(error, AssertionError) else "".join(traceback.format_exception(error))
            again = f"All of it: python -m tests.simulation {self.seed} --trace" + " --quorum" * self.quorum
            again += " --gangs" * self.gangs + " --levels" * self.levels
            raise SimulationError("\n".join([f"seed {self.seed}: {cause}", *lines, again]))
        return self

    def told(self):
        return [
            f"{time:9.3f} {who:14} {what} {detail.decode() if isinstance(detail, bytes) else detail}"
            for time, who, what, detail in self.trace
        ]

    def note(self, who, what, detail=""):
        self.trace.append((self.loop.now, who, what, detail))

    def wall(self):
        return _START + timedelta(seconds=self.loop.now)

    def latency(self):
        return 0.0005 + 0.02 * self.chance.random() ** 6

    def token_hex(self, size):
        return self.chance.randbytes(size).hex()

    def gateway_for_a_dial(self):
        """As a proxy in front of them would choose, which knows a dead one but not a frozen one."""
        running = [gateway for gateway in self._gateways.values() if gateway.process.alive]
        return self.chance.choice(running) if running else None

    def start_service(self, name):
        self.note(name, "starts")
        process, bus = Process(self.loop, name), Bus("amqp://simulated", name)
        self.services = [each for each in self.services if each.alive] + [process]
        match name.partition("-")[0]:
            case "coordinator":
                warehouses = _Warehouses(self)
                surroundings = Surroundings(bus, warehouses, Tables(self.database), Reader(warehouses))
                duties = [partial(own_partition, number, surroundings, set()) for number in _PARTITIONS]
            case "scheduler":
                duties = [Scheduler(bus).run]
            case "gateway":
                self._gateways[name] = Gateway(self, process, bus)
                duties = [self._gateways[name].duty]
        process.spawn(bus.run(duties))

    def start_grid(self):
        """Returns the api's process, and the users who go through it."""
        for kind in ("coordinator", "scheduler", "gateway"):
            for number in range(self.chance.randint(1, 2)):
                self.start_service(f"{kind}-{number}")
        for machine in self.machines:
            Worker(self, machine)
        api, bus = Process(self.loop, "api"), Bus("amqp://simulated", "api")
        api.spawn(bus.run([]))
        return api, [users.User(self, bus, name) for name in users.NAMES]

    async def story(self):
        api, people = self.start_grid()
        working = [api.spawn(user.work()) for user in people]
        await self.faults.rage(self.chance.choice([15, 40, 80]))
        watchdog = self.loop.create_task(self._watch_for_a_standstill())
        await asyncio.gather(*working)
        while self.referee.unfinished():
            await asyncio.gather(*[api.spawn(user.release_what_is_held()) for user in people])
            await asyncio.sleep(1)
        await asyncio.gather(*[api.spawn(user.show_results()) for user in people])
        watchdog.cancel()

    async def _watch_for_a_standstill(self):
        calm = busy = self.loop.now
        while self.loop.now < min(calm + _SECONDS_TO_END, max(busy, self.referee.last_progress) + _LONGEST_STANDSTILL):
            await asyncio.sleep(5)
            if self.seen["quarantine"] and self.loop.now < calm + QUARANTINE:
                busy = self.loop.now
            if any(machine.worker.running and machine.worker.process.alive for machine in self.machines):
                busy = self.loop.now
        self.referee.require(False, ENDS, "; ".join(self.referee.unfinished()) or "users get no answer")


class _Warehouses:
    """They have every file, and say so late, or not at all."""

    def __init__(self, world):
        self._world = world

    async def pin(self, pin):
        await asyncio.sleep(5 * self._world.latency())
        if self._world.faults.is_a_pin_refused():
            raise UnavailableError("the grid's warehouse is not answering")
        self._world.referee.progress.on_pin(pin)
        return []
