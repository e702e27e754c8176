"""A workshop whose groups of workers have prices, with the real book of reservations."""

from collections import Counter

from msgspec.structs import replace

from idlegrid_coordinator.core.grid.registry import Registry
from idlegrid_coordinator.core.plans import outlines
from idlegrid_model import routes
from idlegrid_model.booking import Granted, TakeCensus, Wishes
from idlegrid_model.ids import Target
from idlegrid_model.messages import Rules, Tick
from idlegrid_model.outlines import Amend, OutlineWorkflow
from idlegrid_model.policies import GroupChange
from idlegrid_model.prices import HOUR, PriceChange
from idlegrid_model.protocol import Load, Vacate
from idlegrid_model.requests import SetGroup
from idlegrid_model.service_levels import Amendment
from idlegrid_model.tokens import Caller, Role
from idlegrid_scheduler.reservations.census import WARM_UP, CensusTaker
from tests.support.sim import START, USER, workflow
from tests.support.workshop import Workshop

ADMIN = Caller("admin", Role.ADMIN)


class Bazaar(Workshop):
    def __init__(self):
        self.registry = Registry(2, START, [])
        super().__init__()

    def group(self, name, price, speed=1.0, workers=2, **ad):
        """`price` is for a CPU and a second. Its workers are named after it."""
        self.office(SetGroup(ADMIN, name, GroupChange(prices=PriceChange(cpu=price * HOUR))))
        for number in range(workers):
            self.add(f"{name}-{number}", speed, group=name, **ad)

    def members(self, group):
        return {name: machine for name, machine in self.machines.items() if machine.ad.group == group}

    def slow_down(self, group, times):
        for machine in self.members(group).values():
            machine.speed /= times

    def fill(self, group):
        """Another user's jobs take its CPUs as they come free, and never end."""
        for name, machine in self.members(group).items():
            machine.others = [Load("other", 1, 0, 0, 0, -self.elapsed, None, key) for key in range(machine.ad.cpus)]
            self._offer(name)

    def order(self, steps, **level):
        """Submits them, and lets the planner answer."""
        application = self.submit_workflow(replace(workflow(**steps), **level))
        self.run_for(0.05)
        return application

    def quote(self, steps, **level):
        self.partition.now = self._now()
        spec = replace(workflow(**steps), **level)
        return self.ask(outlines.of_workflow(self.partition, OutlineWorkflow(USER, spec, {})))

    def amend(self, application, **changes):
        self.send(Amend(USER, Target(application), Amendment(**changes)))
        self.run_for(0.05)

    def level(self, application):
        return self.status(application).service_level

    def milestones(self, application):
        """Less its plans."""
        return [each.event for each in self.own_events(application) if not each.event.endswith("planned")]

    def groups_used(self, step=None, since=0.0):
        runs = (run for run in self.runs if run.start is not None and run.start >= since and step in (None, run.step))
        return Counter(run.worker.rpartition("-")[0] for run in runs)

    def office(self, message):
        """To the grid-wide partition."""
        self.registry.desk.now = self._now().wall
        answer = self.registry.handle(message)
        for _, sent in self.registry.take_changes().outgoing:
            if isinstance(sent, Rules):
                self.rules = sent
                self.pool.on_rules(sent, self.time, self._now().wall)
            elif isinstance(sent, TakeCensus):
                self.office(self._census(sent))
            elif isinstance(sent, Granted) and not self.loses(sent):
                self.sent.append((routes.partition(self.number), sent))
        return answer

    def _census(self, question):
        taker = CensusTaker(self.pool)
        taker.ask(question, self.time, -WARM_UP)
        while not (sent := taker.work(self.time)):
            self.pool.settle(self.time)
        return sent[0].message

    def _on_tick(self):
        super()._on_tick()
        self.office(Tick())

    def _carry(self, to, message):
        if isinstance(message, Wishes):
            if not self.loses(message):
                self.office(message)
        elif isinstance(message, Granted):
            self.send(message)
        elif isinstance(message, Vacate):
            machine = self.machines[name := to.removeprefix("session-")]
            machine.others = [load for load in machine.others if load.key not in message.loads]
            self._offer(name)
        else:
            super()._carry(to, message)

    def run_to_end(self, application, patience=1000):
        return super().run_to_end(application, patience)
