"""One seed: a grid, its users and its faults, from start to verdict."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from idlegrid import Grid
from tests.chaos import accounts, verdict
from tests.chaos.schedule import draw_faults
from tests.chaos.stage import Stage
from tests.chaos.striker import Striker
from tests.chaos.users import STUCK_AFTER, StoppedError
from tests.chaos.workload import STEPS, USERS, Logbook, draw_applications

CPUS = 3
_LINGER = 5
_SUBMITTED_AHEAD = 2
_FAULTS_AHEAD = 4
"""Without this bound, a slow machine would have all of its faults before most of its jobs."""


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
    exercised: dict = field(default_factory=dict)
    """By scenario, how often each of its features was at work."""
    jobs: int = 0
    started_under_faults: int = 0
    reruns: int = 0
    released: int = 0
    repeated_requests: int = 0
    seconds: float = 0.0


class Run:
    def __init__(self, folder, seed, jobs, faults, scenarios=()):
        self.stopping, self._faults_are_over = threading.Event(), threading.Event()
        self._stage = Stage(folder, self.stopping, tls=bool(scenarios))
        self._folder = folder
        self._logbook = Logbook(folder)
        self._applications = draw_applications(seed, jobs)
        self._scenarios = [scenario(self._stage, _LINGER if faults else 0.1) for scenario in scenarios]
        self._faults = draw_faults(seed, faults, [kind for scenario in scenarios for kind in scenario.victims])
        self._striker = Striker(self._victims_of, self._stage.local.log("faults"))
        self._outcome = Outcome(seed, jobs=sum(each.jobs for each in self._applications))
        self._users = {}
        self._submissions, self._plays = [], []
        self._progress = (0, time.monotonic())

    def perform(self):
        began, outcome = time.monotonic(), self._outcome
        try:
            threads = len(self._applications) + len(self._scenarios) + 1
            with self._stage, ThreadPoolExecutor(threads) as self._threads, self._striker:
                try:
                    self._perform()
                finally:
                    self.stopping.set()
        except Exception as error:
            outcome.problems.append(f"the run did not get to its end: {error!r}")
        outcome.faults.update((fault.service, fault.action) for fault in self._striker.landed)
        outcome.repeated_requests = sum(user.repeats for user in self._stage.users)
        outcome.exercised = {each.name: each.tally(each.seen) for each in self._scenarios}
        outcome.seconds = time.monotonic() - began
        return outcome

    def _perform(self):
        self._bring_up()
        self._watcher = self._threads.submit(self._release_until_all_end)
        self._plays = [self._threads.submit(each.play, self._faults_are_over) for each in self._scenarios]
        for fault in self._faults:
            self._inflict(fault)
        self._faults_are_over.set()
        self._outcome.started_under_faults = self._logbook.started().total()
        self._submit_up_to(len(self._applications))
        self._logbook.gate.touch()
        self._wait(lambda: self._striker.is_done and self._watcher.done())
        self._watcher.result()
        for play in self._plays:
            play.result()
        self._progress = (self._progress[0], time.monotonic())
        self._wait(lambda: all(stage.is_whole() for stage in self._stages().values()))
        self._outcome.problems += self._judge()

    def _bring_up(self):
        stage = self._stage
        stage.up(replicas=2)
        stage.admin.call("PATCH", "/prices", accounts.DEFAULT_PRICES)
        for name, prices in accounts.GROUP_PRICES.items():
            stage.admin.call("PATCH", f"/groups/{name}", {"prices": prices})
        for name, group in accounts.GROUPS.items():
            stage.add_worker(name, "--cpus", CPUS, "--sandbox", "none", *(("--group", group) if group else ()))
        self._users = {name: stage.add_user(name) for name in USERS}
        self._await_workers()
        for scenario in self._scenarios:
            scenario.prepare()
        self._await_workers()

    def _await_workers(self):
        self._progress = (0, time.monotonic())
        self._wait(lambda: all(stage.has_its_workers() for stage in self._stages().values()))

    def _stages(self):
        return {"": self._stage} | {
            name: stage for each in self._scenarios for name, stage in each.other_stages.items()
        }

    def _victims_of(self, kind):
        if bringer := next((each for each in self._scenarios if kind in each.victims), None):
            return bringer.processes(kind)
        return [each for each in self._stage.victims() if each.service == kind]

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

    def _wait(self, condition):
        while not (outcome := condition()):
            for task in (*self._submissions, *self._plays):
                if task.done():
                    task.result()
            if (started := self._logbook.started().total()) != self._progress[0]:
                self._progress = (started, time.monotonic())
            if time.monotonic() - self._progress[1] > STUCK_AFTER:
                raise TimeoutError(f"no new job has started for {STUCK_AFTER} s, after {started}")
            if self.stopping.wait(0.1):
                raise StoppedError
        return outcome

    def _judge(self):
        stamps = set(self._logbook.stamps())
        self._outcome.reruns = len(self._logbook.stamps()) - self._logbook.started().total()
        for name, user in self._users.items():
            own = [application for application in self._applications if application.user == name]
            with Grid(user.url, user.token) as client:
                for application in own:
                    yield from self._judge_application(client, application, stamps)
                    if (again := user.submit(application, self._logbook)) != application.id:
                        yield f"the key of application {application.id} now gives application {again}"
                listed = [application.id for application in client.applications()]
            yield from verdict.check_listing(name, listed, [application.id for application in own])
        yield from self._judge_accounts()
        for scenario in self._scenarios:
            yield from scenario.verdict(scenario.seen)
        for name, stage in self._stages().items():
            yield from verdict.check_deaths(stage.victims(name), self._striker.kills)
            if parked := stage.parked():
                yield f"{parked} messages are parked in {stage.folder}"

    def _judge_accounts(self):
        work = self._wait(self._work_if_all_ended)
        for application, jobs in work:
            yield from accounts.check_attempts(jobs)
            yield from accounts.check_cost(
                application, jobs, self._stage.admin.call("GET", f"/applications/{application.id}")
            )
        theirs = [scenario.name for scenario in self._scenarios]
        # Reports by application are from other sheets than the rest.
        for by in (["user", "application", "group"], ["user", "group"]):
            report = self._stage.admin.call("GET", f"/usage?by={','.join(by)},hour")
            yield from accounts.check_report([row for row in report["rows"] if row["user"] not in theirs], by, work)
            self._outcome.charged = report["total"]

    def _work_if_all_ended(self):
        work = [(each, list(self._users[each.user].jobs(each))) for each in self._applications]
        return all(each.ended for _, jobs in work for job in jobs for each in job.attempts) and work

    def _judge_application(self, client, application, stamps):
        remote, folder = client.application(application.id), self._folder / "fetched" / application.name
        jobs = list(self._users[application.user].jobs(application))
        self._outcome.attempts.update(str(attempt.outcome) for job in jobs for attempt in job.attempts)
        outputs = {path.name: path.read_bytes() for step in STEPS for path in remote.fetch(folder, step=step)}
        return verdict.check_application(application, jobs, outputs, stamps)
