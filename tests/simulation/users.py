"""Users, who ask through the bus as the api does, and ask again when no answer comes."""

import asyncio
from contextlib import suppress

import msgspec

from idlegrid_model import routes
from idlegrid_model.checks import check_workflow
from idlegrid_model.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from idlegrid_model.ids import GRID_PARTITION, Target, partition_of_user
from idlegrid_model.policies import UserChange
from idlegrid_model.requests import Act, Delete, ListJobs, SetUser, Submit
from idlegrid_model.spec import Workflow
from idlegrid_model.states import Action
from idlegrid_model.tokens import Caller, Role
from tests.simulation import order
from tests.simulation.referee import DELETE

NAMES = ("ada", "bo")

_WISHES = {"a": {"timeout": 200}, "b": {"rank": "-Cpus"}, "c": {"requirements": "Cpus > 1"}, "d": {"memory": "600M"}}
_LEVELS = [{"deadline": "+20s"}, {"deadline": "+1h", "budget": 1e6}, {"budget": 1e6}]


class User:
    def __init__(self, world, bus, name):
        self._world, self._bus, self._chance = world, bus, world.chance
        self._caller = Caller(name, Role.USER)
        self._route = routes.partition(partition_of_user(name))
        self._submitted = {}

    async def work(self):
        """For as long as there are faults. A gentle user does nothing that would make a job run again."""
        deeds = [self._submit_another] * 2 + [self._submit_again] + ([] if self._world.gentle else [self._act] * 4)
        await self._submit_another()
        if self._world.seed % 4 == 3:
            await self._ask(SetUser(self._caller.user, UserChange(max_running=3)), routes.partition(GRID_PARTITION))
        while not self._world.faults.over:
            await asyncio.sleep(self._chance.choice([0.01, 0.5, 5, 15]) * self._chance.random())
            await self._chance.choice(deeds)()

    async def submit(self, steps):
        level = self._chance.choice(_LEVELS) if self._world.levels else {}
        check_workflow(workflow := msgspec.convert({"steps": steps, **level}, Workflow))
        key = self._world.token_hex(4)
        await self._send(Submit(self._caller, key, key, workflow, {}))

    async def release_what_is_held(self):
        for application in self._submitted:
            if (stored := self._world.referee.stored.applications.get(application)) and stored.status().stalled:
                with suppress(NotFoundError):
                    await self._ask(Act(self._caller, Target(application), Action.RELEASE))

    async def show_results(self):
        for application in self._submitted:
            jobs = None
            with suppress(NotFoundError):
                jobs = (await self._ask(ListJobs(self._caller, Target(application), limit=1000))).jobs
            self._world.referee.on_final_view(application, jobs)

    async def _submit_another(self):
        if len(self._submitted) < 3:
            await self.submit(self._some_steps())

    async def _submit_again(self):
        await self._send(self._chance.choice(list(self._submitted.values())))

    async def _send(self, request):
        try:
            status = await self._ask(request)
        except (ConflictError, InvalidError):
            # Its key, or what it is to come after, may be that of an application which has been deleted.
            if self._world.referee.stored.deleted:
                return
            raise
        self._world.referee.on_submit_acknowledged(request, status)
        self._submitted[int(status.id)] = request

    async def _act(self):
        application, request = self._chance.choice(list(self._submitted.items()))
        step = self._chance.choice(list(request.workflow.steps))
        job = self._chance.randrange(4)
        target = self._chance.choice([Target(application), Target(application, step=step), Target(application, job)])
        action = self._chance.choice([*Action, Action.RETRY, DELETE])
        self._world.referee.on_asking(application, action)
        with suppress(NotFoundError, ConflictError):
            if action == DELETE:
                await self._ask(Delete(self._caller, target))
                self._world.referee.on_deletion_acknowledged(target)
            else:
                self._world.referee.on_action_acknowledged(await self._ask(Act(self._caller, target, action)))

    async def _ask(self, request, route=None):
        while True:
            try:
                return await self._bus.ask(route or self._route, request)
            except UnavailableError:
                await asyncio.sleep(3)

    def _some_steps(self):
        chance, steps = self._chance, {}
        if not self._submitted and any(machine.broken for machine in self._world.machines):
            # Enough jobs to tell a bad machine by.
            steps["z"] = {"run": ["job", "0.3", "0"], "array": "0-24", "retries": chance.randrange(2)}
        if not self._submitted and self._world.seed % 6 == 2 and not self._world.quorum:
            # Chance alone seldom has a straggler outrun.
            steps["y"] = {"run": ["job", "60", "0"], "speculate": True, "estimate": 1, "priority": 2}
        for name in "abcd"[: chance.choice([1, 1, 2, 3, 4])]:
            seconds = chance.choice([0.005, 0.1, 2, 10, 30, 90])
            failures = 0 if self._world.gentle else chance.choice([0, 0, 0, 0, 1, 2])
            needs = [earlier for earlier in steps if chance.random() < 0.6]
            step = {"run": ["job", str(seconds), str(failures)], "needs": needs, "retries": chance.randrange(3)}
            step |= {"cpus": chance.choice([1, 1, 2]), "priority": chance.choice([0, 0, 1])}
            leaders = [need for need in needs if _is_sweep(steps[need]) and "until" not in steps[need]]
            has_files = any("outputs" in steps[need] and _is_certain(need, steps) for need in needs)
            if leaders and chance.random() < 0.4:
                step["each_job"] = leaders[0]
            elif seconds < 10 and has_files and chance.random() < 0.5:
                step["each_file"] = "*.out"
            elif chance.random() < 0.7:
                step["array"] = f"0-{chance.randrange(16 if seconds < 1 else 3)}"
            if chance.random() < 0.5:
                step["outputs"] = [name + "{index}.out"]
            if self._submitted and chance.random() < 0.15:
                step["after"] = [str(chance.choice(list(self._submitted)))]
            if self._world.quorum:
                step["quorum"] = 2
            elif self._world.gangs and chance.random() < 0.7:
                step["mpi"] = chance.randint(2, 3)
            elif seconds >= 2 and chance.random() < 0.6:
                step |= {"checkpoint": chance.choice(["state", "auto"]), "checkpoint_every": seconds / 4}
            if seconds >= 10 and not (self._world.gentle or self._world.quorum or "mpi" in step) and name in "ac":
                step |= {"speculate": True, "estimate": seconds / 20}
            steps[name] = self._with_flow(name, step | _WISHES[name], steps)
        if chance.random() < 0.3:
            steps["final"] = self._small("0.5", always=True, needs=[chance.choice(list(steps))])
        return steps

    def _small(self, seconds, **keys):
        return {"run": ["job", seconds, "0"], "quorum": 1 + self._world.quorum, **keys}

    def _with_flow(self, name, step, steps):
        """It may become a branch, a loop, or a sub-workflow that may be a loop too."""
        chance, read = self._chance, next(iter(step["needs"]), None)
        may_unfold = step.keys().isdisjoint({"each_job", "each_file"}) and float(step["run"][1]) <= 10
        if may_unfold and chance.random() < 0.2:
            outer = {key: step.pop(key) for key in ("needs", "after") if key in step}
            merge = self._small("0.1", needs=[name], outputs=[name + "m0.out"])
            step = outer | {"workflow": {"steps": {name: step, name + "m": merge}}}
        if may_unfold and chance.random() < 0.3:
            step["until"] = order.until(_is_sweep(step))
        is_readable = read and read != step.get("each_job") and steps[read].keys().isdisjoint({"until", "workflow"})
        if is_readable and chance.random() < 0.4:
            step["when"] = order.when(read, _is_sweep(steps[read]))
        return step


def _is_sweep(step):
    return bool(step.keys() & {"array", "each_file", "each_job"})


def _is_certain(name, steps):
    """No condition can have it skipped."""
    return "when" not in steps[name] and all(_is_certain(need, steps) for need in steps[name].get("needs", ()))
