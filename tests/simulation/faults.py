"""What goes wrong, and when."""

import asyncio

from tests.simulation.broker import GIVES_UP_AFTER
from tests.simulation.loop import current_process

# Around each of the intervals that matter: a redial, the two graces, the heartbeats, and sums of those.
_LENGTHS = (0.05, 1, 4, 8, 18, 25, 40, 70)


class Faults:
    """Each run has its own mix, since a kind of fault that is always there hides what needs its absence."""

    def __init__(self, world, *, servers_only):
        self.active = False
        self.over = False
        self._world, self._chance = world, world.chance

        def rate(most):
            return self._chance.choice([0, most / 5, most])

        self._strikes = {"write": rate(0.04), "read": rate(0.01), "publish": rate(0.01), "acknowledge": rate(0.01)}
        self._uncertain = rate(0.05)
        self._unpinned = rate(0.2)
        self._duplicated = rate(0.15)
        self._dropped, self._delayed = (0, 0) if servers_only else (rate(0.1), rate(0.2))
        blows = [self._strike_a_service] * 3 + [self._restart_broker, self._wipe_broker, self._stop_database]
        if not servers_only:
            blows += [self._kill_worker, self._suspend_worker, self._stop_worker, self._cut_socket] * 2
        blows += [self._use_machine] * 3
        self._blows = self._chance.sample(blows, self._chance.randint(1, len(blows)))

    async def rage(self, seconds):
        loop, self.active = self._world.loop, True
        while loop.now < seconds:
            await asyncio.sleep(self._chance.expovariate(1 / 5))
            self._chance.choice(self._blows)()
        self.active, self.over = False, True
        self._world.note("faults", "stop")

    async def before(self, effect):
        """A service may crash or freeze just before any of its effects, and so between any two."""
        process = current_process()
        if process in self._world.services and process.alive and self._happens(self._strikes.get(effect, 0)):
            self._strike(process, f"before it can {effect}")
            await asyncio.sleep(0)
        if not process.alive:
            raise asyncio.CancelledError

    def fates_of_a_message(self):
        """The delay of each copy that arrives."""
        if self._happens(self._dropped):
            self._record("dropped message")
            return []
        delays = [0]
        if self._happens(self._delayed):
            delays = [self._lag()]
            self._record("delayed message", f"by {delays[0]:.2f} s")
        if self._happens(self._duplicated):
            delays.append(self._lag())
            self._record("duplicated message", f"after {delays[1]:.2f} s")
        return delays

    def delay_of_an_uncertain_write(self):
        """None for a write that is answered. An uncertain one takes effect at once, later or never."""
        if not self._happens(self._uncertain):
            return None
        self._record("uncertain write")
        return self._chance.choice([0, 0, self._lag(), 1e9])

    def is_a_pin_refused(self):
        if refused := self._happens(self._unpinned):
            self._record("refused pin")
        return refused

    def _strike_a_service(self):
        if running := [process for process in self._world.services if process.alive and not process.frozen]:
            self._strike(self._chance.choice(running), "at rest")

    def _strike(self, process, moment):
        world, seconds = self._world, self._length()
        kind = process.name.partition("-")[0]
        if self._chance.random() < 0.6:
            self._record(f"{kind} crashes", f"{process.name}, {moment}, for {seconds:.1f} s")
            world.seen[f"crash {moment}"] += 1
            world.broker.give_up_on(process)
            process.kill()
            world.loop.call_outside(seconds, world.start_service, process.name)
        else:
            self._record(f"{kind} freezes", f"{process.name}, {moment}, for {seconds:.1f} s")
            self._freeze(process, seconds)
            if seconds > GIVES_UP_AFTER:
                world.loop.call_outside(GIVES_UP_AFTER, world.broker.give_up_on, process)

    def _restart_broker(self):
        self._record("broker restarts", f"for {(seconds := self._length()):.1f} s")
        self._world.broker.stop(seconds, wiped=False)

    def _wipe_broker(self):
        self._record("broker is wiped", f"for {(seconds := self._length()):.1f} s")
        self._world.broker.stop(seconds, wiped=True)

    def _stop_database(self):
        self._record("database stops", f"for {(seconds := self._length()):.1f} s")
        self._world.database.down_until = self._world.loop.now + seconds

    def _kill_worker(self):
        if worker := self._some_worker("worker dies"):
            if self._chance.random() < 0.3:
                worker.machine.results.clear()
            worker.die(self._length())

    def _suspend_worker(self):
        if worker := self._some_worker("worker sleeps"):
            self._freeze(worker.process, self._length())

    def _stop_worker(self):
        if worker := self._some_worker("worker is stopped"):
            worker.process.spawn(worker.drain(self._length()))

    def _use_machine(self):
        if worker := self._some_worker("owner returns"):
            worker.process.spawn(worker.give_way(self._length()))

    def _cut_socket(self):
        if (worker := self._some_worker("socket is cut")) and worker.socket:
            worker.socket.cut(silently=self._chance.random() < 0.5)

    def _some_worker(self, fault):
        worker = self._chance.choice(self._world.machines).worker
        if not worker.process.alive or worker.process.frozen:
            return None
        self._record(fault, worker.process.name)
        return worker

    def _freeze(self, process, seconds):
        process.frozen = True
        self._world.loop.call_outside(seconds, self._thaw, process)

    def _thaw(self, process):
        self._world.note("faults", f"{process.name} wakes")
        process.thaw()

    def _happens(self, rate):
        return self.active and rate and self._chance.random() < rate

    def _length(self):
        return self._chance.choice(_LENGTHS) * self._chance.uniform(0.8, 1.2)

    def _lag(self):
        return self._chance.choice([0.01, 0.01, 0.3, 3, 12, 40]) * self._chance.random()

    def _record(self, fault, detail=""):
        self._world.seen[fault] += 1
        self._world.note("faults", f"{fault} {detail}")
