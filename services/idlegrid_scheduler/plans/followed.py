"""The plan that an application is following: which of its jobs are to go where, and what has gone already."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from idlegrid_model.outlines import Outline, Part
from idlegrid_scheduler.workers import Worker


@dataclass(eq=False, slots=True)
class Stint:
    """Jobs of one step that are planned for one CPU of a worker, in a row."""

    worker: Worker | None
    jobs: int
    seconds: float = 0.0
    after: float = 0.0
    """The seconds from its end to the application's, by way of the jobs that need it."""

    urgency: float = math.inf
    """The seconds from its start to the application's end, by way of those, or of the next on its CPU."""

    lane: list["Stint"] = field(default_factory=list)
    """Those of its CPU that have jobs left, in order."""


Lanes = dict[Worker, list[list[Stint]]]


class Sent(NamedTuple):
    """A job that is on a worker."""

    step: str
    worker: str
    at: float


class Wait(NamedTuple):
    """A job that passes up a free worker for the one that it is planned on."""

    step: str
    worker: str
    expected: float
    until: float

    def explanation(self, now: float) -> str:
        free, limit = (max(1, round(moment - now)) for moment in (self.expected, self.until))
        return (
            f"by the plan, step {self.step!r} ends sooner if it waits for {self.worker}, where its turn should come in"
            f" {free:,} s; it takes another in {limit:,} s at most, or as soon as other jobs want the room"
        )


@dataclass(eq=False, slots=True)
class FollowedPlan:
    application: int
    outline: Outline = field(default_factory=Outline)
    parts: dict[str, Part] = field(default_factory=dict)
    stints: dict[str, list[Stint]] = field(default_factory=dict)
    """By step, those that have not started, in order. A step that the plan does not know is absent."""

    lanes: Lanes = field(default_factory=dict)
    cpus: int = 0
    made: float = 0.0
    end: float = math.inf
    sent: list[Sent] | None = None
    """While a plan is being made, the jobs that have gone since its outline."""

    on_workers: defaultdict[str, list[Sent]] = field(default_factory=lambda: defaultdict(list))
    """Some may have ended."""

    waiting_since: dict[str, float] = field(default_factory=dict)
    """By step. It outlasts the plan, so that planning again does not prolong a wait."""

    def hear(self, outline: Outline, now: float) -> None:
        """Jobs that went without the plan's help are taken to have been its first."""
        self.outline, self.parts = outline, {part.step: part for part in outline.parts}
        self.on_workers.clear()
        for part in outline.parts:
            for job in part.running:
                self.on_workers[job.worker].append(Sent(part.step, job.worker, now - job.age))
        self.waiting_since = {step: since for step, since in self.waiting_since.items() if step in self.parts}
        self._trim()

    def follow(self, stints: dict[str, list[Stint]], lanes: Lanes, gone: list[Sent]) -> None:
        """`gone` were sent after the planner had looked."""
        self.stints, self.lanes, self.cpus = stints, lanes, sum(map(len, lanes.values()))
        for job in gone:
            self._strike(job, None)
        self._trim()

    def lateness(self, now: float) -> float:
        """By how much the jobs that have yet to start will at least overrun the plan's end."""
        urgency = max((stints[0].urgency for stints in self.stints.values() if stints), default=-math.inf)
        return now + urgency - self.end

    def note(self, job: Sent, stint: Stint | None = None, jobs: int = 1) -> None:
        """Several that go together are taken to be the step's most urgent."""
        self.on_workers[job.worker] += [job] * jobs
        if self.sent is not None:
            self.sent += [job] * jobs
        if jobs == 1:
            self._strike(job, stint)
        else:
            _take_first(self.stints.get(job.step, []), jobs)

    def _trim(self) -> None:
        for step, stints in list(self.stints.items()):
            extra = sum(stint.jobs for stint in stints) - (self.parts[step].unstarted if step in self.parts else 0)
            _take_first(stints, extra)
            if step not in self.parts:
                del self.stints[step]

    def _strike(self, job: Sent, stint: Stint | None) -> None:
        if stints := self.stints.get(job.step):
            if stint is None or stint.worker is None:
                stint = next(
                    (each for each in stints[: self.cpus] if each.worker and each.worker.name == job.worker), stints[0]
                )
            _take(stints, stint, 1)


def _take_first(stints: list[Stint], jobs: int) -> None:
    while jobs > 0 and stints:
        jobs -= _take(stints, stints[0], jobs)


def _take(stints: list[Stint], stint: Stint, most: int) -> int:
    taken = min(most, stint.jobs)
    stint.jobs -= taken
    if taken and not stint.jobs:
        stints.remove(stint)
        stint.lane.remove(stint)
    return taken
