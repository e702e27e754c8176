"""One seed: a grid, its users and its faults, from start to verdict."""

import asyncio
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import aio_pika

from idlegrid import Grid
from idlegrid_local import readiness
from idlegrid_local.processes import ProcessSpec
from idlegrid_local.services import SERVICES
from idlegrid_runtime.topology import PARKED_QUEUE
from tests.chaos import accounts, verdict
from tests.chaos.schedule import draw_faults
from tests.chaos.striker import Striker
from tests.chaos.users import StoppedError, User
from tests.chaos.workload import STEPS, USERS, Logbook, draw_applications
from tests.support.grid import RunningGrid

WORKERS, CPUS = len(accounts.GROUPS), 3
_STARTING = threading.Lock()
_SUBMITTED_AHEAD = 2
_FAULTS_AHEAD = 4
"""Without this bound, a slow machine would have all of its faults before most of its jobs."""
_STUCK_AFTER = 240
"""Seconds without a new job starting. Several grace periods may follow one another."""


@dataclass
class Outcome:
    seed: int
    problems: list = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    """By service and action."""
    attempts: Counter = field(default_factory=Counter)
    """By outcome."""
    charged: dict | None = None
    """The ledger's total."""
    jobs: int = 0
    started_under_faults: int = 0
    reruns: int = 0
    released: int = 0
    repeated_requests: int = 0
    seconds: float = 0.0


class Run:
    def __init__(self, folder, seed, jobs, faults):
        self.stopping = threading.Event()
        self._grid = RunningGrid(folder / "home")
        self._folder = folder
        self._logbook = Logbook(folder)
        self._applications = draw_applications(seed, jobs)
        self._faults = draw_faults(seed, faults)
        self._striker = Striker(self._grid.local)
        self._outcome = Outcome(seed, jobs=sum(each.jobs for each in self._applications))
        self._users = {}
        self._submissions = []
        self._progress = (0, time.monotonic())

    def perform(self):
        began, outcome = time.monotonic(), self._outcome
        try:
            with self._grid, ThreadPoolExecutor(len(self._applications) + 1) as self._threads, self._striker:
                try:
                    self._perform()
                finally:
                    self.stopping.set()
        except Exception as error:
            outcome.problems.append(f"the run did not get to its end: {error!r}")
        outcome.faults.update((fault.service, fault.action) for fault in self._striker.landed)
        outcome.repeated_requests = sum(user.repeats for user in self._users.values())
        outcome.seconds = time.monotonic() - began
        return outcome

    def _perform(self):
        self._bring_up()
        self._watcher = self._threads.submit(self._release_until_all_end)
        for fault in self._faults:
            self._inflict(fault)
        self._outcome.started_under_faults = self._logbook.started().total()
        self._submit_up_to(len(self._applications))
        self._logbook.gate.touch()
        self._wait(lambda: self._striker.is_done and self._watcher.done())
        self._watcher.result()
        self._wait(lambda: not readiness.obstacle(self._grid.local.plan()) and self._all_run())
        self._outcome.problems += self._judge()

    def _bring_up(self):
        grid, local = self._grid, self._grid.local
        # In two steps and one grid at a time, or a small machine would not have the broker up within `up`'s patience.
        with _STARTING:
            local.up(workers=0)
            local.scale(dict.fromkeys(SERVICES, 2))
        admin = self._admin = User(grid.url, grid.token, self.stopping)
        admin.call("PATCH", "/prices", accounts.DEFAULT_PRICES)
        for name, prices in accounts.GROUP_PRICES.items():
            admin.call("PATCH", f"/groups/{name}", {"prices": prices})
        # The workers that `up` starts would take only its own user's jobs.
        local.supervision.apply([*local.supervision.plan(), *map(self._worker, accounts.GROUPS)])
        for name in USERS:
            token = admin.call("POST", "/tokens", {"role": "user", "user": name})["token"]
            self._users[name] = User(grid.url, token, self.stopping)
        self._progress = (0, time.monotonic())
        self._wait(lambda: len(admin.call("GET", "/workers")) == WORKERS)

    def _worker(self, name):
        command = [
            *(sys.executable, "-P", "-m", "idlegrid_worker", "start", "--url", self._grid.worker_url, "--name", name),
            *("--cpus", str(CPUS), "--dir", str(self._folder / name), "--policy", "dedicated", "--sandbox", "none"),
            *(("--group", group) if (group := accounts.GROUPS[name]) else ()),
        ]
        env = {"IDLEGRID_JOIN_TOKEN": self._grid.join_token, "IDLEGRID_HOME": str(self._grid.home)}
        return ProcessSpec(name=name, service="worker", command=command, env=env, layer=2)

    def _inflict(self, fault):
        """The faults, the submissions and the jobs keep step, so that the faults are spread over all of the work."""
        number, parts = len(self._striker.landed) + 1, len(self._faults) + 1
        self._submit_up_to(number * len(self._applications) // parts + _SUBMITTED_AHEAD)
        impatient = time.monotonic() + fault.patience

        def is_due():
            ahead = number - parts * self._logbook.started().total() / self._outcome.jobs
            return ahead <= (_FAULTS_AHEAD if time.monotonic() > impatient else 0)

        self._wait(is_due)
        self._wait(lambda: self._has_unfinished_jobs() and self._striker.strike(fault))

    def _has_unfinished_jobs(self):
        started = self._logbook.started()
        if any(each.id and (each.is_last or started[each.id] < each.jobs) for each in self._applications):
            return True
        if all(submission.done() for submission in self._submissions):
            self._submit_up_to(len(self._submissions) + 1)
        return False

    def _submit_up_to(self, count):
        def submit(application):
            application.id = self._users[application.user].submit(application, self._logbook)

        waiting = self._applications[len(self._submissions) : count]
        self._submissions += [self._threads.submit(submit, application) for application in waiting]

    def _release_until_all_end(self):
        """A job that was running on five workers when they were lost is held, by design."""
        active = list(self._applications)
        while active and not self.stopping.wait(1):
            for application in [each for each in active if each.id]:
                user, path = self._users[application.user], f"/applications/{application.id}"
                status = user.call("GET", path)
                if held := status["counts"].get("held"):
                    user.call("POST", f"{path}/release")
                    self._outcome.released += held
                if status["state"] != "active":
                    active.remove(application)

    def _all_run(self):
        return len(self._grid.local.processes()) > len(self._grid.local.supervision.plan())

    def _wait(self, condition):
        while not condition():
            for submission in self._submissions:
                if submission.done():
                    submission.result()
            if (started := self._logbook.started().total()) != self._progress[0]:
                self._progress = (started, time.monotonic())
            if time.monotonic() - self._progress[1] > _STUCK_AFTER:
                raise TimeoutError(f"no new job has started for {_STUCK_AFTER} s, after {started}")
            if self.stopping.wait(0.1):
                raise StoppedError

    def _judge(self):
        stamps = self._logbook.stamps()
        self._outcome.reruns = len(stamps) - self._logbook.started().total()
        for name, user in self._users.items():
            own = [application for application in self._applications if application.user == name]
            with Grid(user.url, user.token) as client:
                for application in own:
                    yield from self._judge_application(client, application, set(stamps))
                    if (again := user.submit(application, self._logbook)) != application.id:
                        yield f"the key of application {application.id} now gives application {again}"
                listed = [application.id for application in client.applications()]
            yield from verdict.check_listing(name, listed, [application.id for application in own])
        yield from self._judge_accounts()
        yield from verdict.check_deaths(self._grid.local.processes(), self._striker.kills)
        if parked := asyncio.run(count_parked(self._grid.local.plan().rabbitmq().url())):
            yield f"{parked} messages are parked"

    def _judge_accounts(self):
        self._wait(
            lambda: not any(each.ended is None for _, jobs in self._work() for job in jobs for each in job.attempts)
        )
        work = self._work()
        for application, jobs in work:
            yield from accounts.check_attempts(jobs)
            yield from accounts.check_cost(
                application, jobs, self._admin.call("GET", f"/applications/{application.id}")
            )
        # Reports by application are from other sheets than the rest.
        for by in (["application", "group"], ["user", "group"]):
            report = self._admin.call("GET", f"/usage?by={','.join(by)},hour")
            yield from accounts.check_report(report["rows"], by, work)
            self._outcome.charged = report["total"]

    def _work(self):
        return [(each, list(self._users[each.user].jobs(each))) for each in self._applications]

    def _judge_application(self, client, application, stamps):
        remote, folder = client.application(application.id), self._folder / "fetched" / application.name
        jobs = list(self._users[application.user].jobs(application))
        self._outcome.attempts.update(str(attempt.outcome) for job in jobs for attempt in job.attempts)
        outputs = {path.name: path.read_bytes() for step in STEPS for path in remote.fetch(folder, step=step)}
        return verdict.check_application(application, jobs, outputs, stamps)


async def count_parked(url):
    async with await aio_pika.connect(url) as connection:
        queue = await (await connection.channel()).declare_queue(PARKED_QUEUE, passive=True)
        return queue.declaration_result.message_count
