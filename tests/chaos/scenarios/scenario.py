"""What every scenario is: a stage, an application that is run again and again, and a verdict on what was seen."""

import time
from abc import ABC, abstractmethod
from collections import Counter

import msgspec

from idlegrid import Grid, UnavailableError
from tests.chaos.users import STUCK_AFTER, StoppedError


class Scenario(ABC):
    name: str
    """Also that of its user, and of its folder."""

    victims = ()
    """The kinds of processes that it brings, which get faults of their own."""

    def __init__(self, stage, linger):
        self.stage, self.folder = stage, stage.folder / self.name
        self.linger = linger
        """How long its jobs sleep. So there is always one under way to be hit, at little cost in CPU time."""

        self.other_stages = {}
        self.seen = []

    @abstractmethod
    def set_stage(self):
        """Before any fault. The plain jobs' workers are there."""

    @abstractmethod
    def submit(self, number):
        """It may be called again, if the grid was unavailable. An application that is made twice must do no harm."""

    @abstractmethod
    def observe(self, application, number):
        """Plain data about one that has just ended, for `problems` and `exercised`."""

    @staticmethod
    @abstractmethod
    def problems(seen):
        """Yields a sentence for each thing that is wrong with one application."""

    @staticmethod
    @abstractmethod
    def exercised(seen):
        """How often each feature was at work in it. A fault may deprive one application of a feature, but not all."""

    def meanwhile(self):  # noqa: B027
        """Is called again and again while an application runs."""

    def processes(self, kind):
        """Those of one of its kinds of `victims` that run now."""
        raise NotImplementedError

    def prepare(self):
        self.folder.mkdir()
        self.user = self.stage.add_user(self.name)
        self.client = Grid(self.user.url, self.user.token)
        self.set_stage()

    def play(self, is_over):
        """At least once, and until `is_over` is set."""
        with self.client:
            while not (self.seen and is_over.is_set()):
                application = self._insist(self.submit, len(self.seen))
                self._await_end(application)
                self.seen.append(self._insist(self.observe, application, len(self.seen)))

    @classmethod
    def tally(cls, all_seen):
        total = Counter(applications=len(all_seen))
        for seen in all_seen:
            total.update(cls.exercised(seen))
        return total

    @classmethod
    def verdict(cls, all_seen):
        for seen in all_seen:
            yield from (f"{cls.name}: application {seen.id}: {problem}" for problem in cls.problems(seen))
        yield from (f"{cls.name}: there were no {what}" for what, count in cls.tally(all_seen).items() if not count)

    def _await_end(self, application):
        path, counts, changed = f"/applications/{application.id}", None, time.monotonic()
        while (status := self.user.call("GET", f"{path}?wait=1"))["state"] == "active":
            if status["counts"] != counts:
                counts, changed = status["counts"], time.monotonic()
            if counts.get("held"):
                self.user.call("POST", f"{path}/release")
            if time.monotonic() - changed > STUCK_AFTER:
                raise TimeoutError(f"{self.name}: {application.id} stays at {counts}: {application.why().message}")
            self.meanwhile()
            if self.stage.stopping.wait(0.1):
                raise StoppedError

    def _insist(self, action, *arguments):
        while True:
            try:
                return action(*arguments)
            except UnavailableError:
                self.user.pause()


class Seen(msgspec.Struct, kw_only=True):
    id: str
    jobs: list


def unsuccessful(jobs):
    for job in jobs:
        if job.state != "succeeded":
            yield f"job {job.id} is {job.state}: {job.reason}, {job.message}"
