"""An application in memory: its steps, their jobs, and the attempts that are open."""

import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_coordinator.core.changes import Turn
from idlegrid_coordinator.core.conduct import Inquiry
from idlegrid_coordinator.core.job_table import ON_WORKER, RUNNABLE, UNFINISHED, Counts, JobTable, Phase, Tally
from idlegrid_coordinator.core.step_inputs import StepInputs
from idlegrid_model.checkpoints import Checkpoint
from idlegrid_model.checks import step_order, suggestion
from idlegrid_model.errors import NotFoundError
from idlegrid_model.files import File
from idlegrid_model.ids import Target, application_holder
from idlegrid_model.messages import Whereabouts
from idlegrid_model.modules import Module
from idlegrid_model.shapes import Shape, shape_of
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.states import ApplicationState, Reason
from idlegrid_model.sweeps import sweep_of
from idlegrid_model.template import Template
from idlegrid_model.views import ApplicationStatus


class Submission(Struct):
    owner: str
    key: str
    submitted: datetime
    workflow: Workflow
    modules: dict[str, Module]
    sequence: int
    """The partition's assignment sequence at the time: news of any assignment up to it is another grid's."""


class Fault(Struct):
    reason: Reason
    message: str


class Opening(Struct, omit_defaults=True):
    """What a step found when the steps that it needs had succeeded."""

    first_job: int | None = None
    """Set if its `each_file` glob made it a sweep only then."""

    fault: Fault | None = None
    """Why none of its jobs can run."""


class Kept(Struct, omit_defaults=True):
    """A job's latest checkpoint."""

    checkpoint: Checkpoint
    time: datetime
    failure: Reason | None = None
    """Why the job last failed for good."""

    bound_until: datetime | None = None
    """Till then the job goes only to a worker that can restore this process image."""

    is_progress: bool = True
    """False while its attempt has saved only the files that the job had already."""

    def is_bound(self, now: datetime) -> bool:
        return self.bound_until is not None and now < self.bound_until


class LastStanding(Struct, omit_defaults=True):
    attempt: int
    version: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    turns: tuple[Turn, ...] = ()

    @property
    def suspended(self) -> bool:
        return bool(self.turns) and self.turns[-1].suspended


class StepRun:
    def __init__(self, application: "Application", name: str, order: int) -> None:
        self.application = application
        self.name = name
        self.order = order
        self.first_job: int | None = None
        """The number of its first job; None while one job stands for a sweep over outputs that are yet to come."""

        self.opening: Opening | None = None
        self.inherited: list[File] = []
        """The outputs of the steps that it needs, less those that its `each_file` glob matched."""

        self.matched: list[File] = []
        self.outputs: list[File] | None = None
        """Of all its jobs, by path; looked up once it has succeeded and another step wants them."""

        self.unmet: set[str] = set()
        """The steps that it needs and that have not succeeded."""

        self.dependants: list[StepRun] = []
        self.concluded = False
        """Its dependants have been told that it has ended."""

        self.is_held = False
        """As a whole, so that a refund must not queue its jobs. Like the inquiry, this is only in memory."""

        self.inquiry: Inquiry | None = None
        self.bound: dict[int, Kept] = {}
        """By position, the process images that limit where their jobs may go."""

        self.read_spec()
        self.jobs = JobTable(len(self.sweep) or 1, application.counts)

    def read_spec(self) -> None:
        submission = self.application.submission
        self.spec: Step = submission.workflow.steps[self.name]
        self.template = Template.of(self.name, self.spec)
        self.sweep = sweep_of(self.spec, self.matched)
        self.module = submission.modules.get(self.spec.module or "")
        self.read_inputs()

    def read_inputs(self) -> None:
        submission = self.application.submission
        platform = submission.workflow.platform
        self.inputs = StepInputs(self.spec, self.sweep, self.inherited, self.module)
        self.shape = shape_of(submission.owner, self.spec, platform, self.module, self.inherited, self.matched)
        if self.inquiry:
            self.reshape()

    def reshape(self) -> None:
        self.shape = replace(self.shape, shunned=tuple(sorted(self.inquiry.suspects)) if self.inquiry else ())

    def shape_at(self, position: int) -> Shape:
        kept = self.bound.get(position)
        return self.shape if kept is None else replace(self.shape, checkpoint_platform=kept.checkpoint.platform)

    def queued_by_shape(self) -> dict[Shape, int]:
        if not self.is_open or not (count := self.jobs.counts[Phase.QUEUED]):
            return {}
        if not self.bound:
            return {self.shape: count}
        counts = Counter(self.shape_at(at) for at in self.bound if self.jobs.phase(at) is Phase.QUEUED)
        counts[self.shape] = count - counts.total()
        return dict(+counts)

    @property
    def waits(self) -> bool:
        return bool(self.spec.needs or self.spec.after)

    @property
    def is_open(self) -> bool:
        """Its jobs may be queued."""
        return self.opening is not None and self.opening.fault is None

    @property
    def numbers(self) -> range:
        return range(0) if self.first_job is None else range(self.first_job, self.first_job + len(self.jobs))

    def position(self, job: int) -> int:
        return job - (self.first_job or 0)

    def is_current(self, job: int, attempt: int) -> bool:
        """Whether the job is waiting for this attempt of it."""
        position = self.position(job)
        return self.jobs.phase(position) in ON_WORKER and self.jobs.tally(position, Tally.ATTEMPTS) == attempt


@dataclass(eq=False, slots=True)
class OpenAssignment:
    """The part of an assignment that its worker has yet to account for."""

    sequence: int
    step: StepRun
    to: Whereabouts
    platform: str | None
    """None if it was adopted: the worker had it already, and it is never sent."""

    attempts: dict[int, int] = field(default_factory=dict)
    """Each job's attempt number."""

    started: dict[int, datetime] = field(default_factory=dict)
    sent_at: float | None = None
    may_have_arrived: bool = True
    """False while it has been sent only once, so that a gateway's rejection proves that the worker never saw it."""


class Application:
    def __init__(self, id: int, submission: Submission) -> None:
        self.id = id
        self.submission = submission
        self.counts = Counts()
        self.revision = 0
        self.ended: datetime | None = None
        self.cancelled = False
        self.awaited: dict[int, ApplicationState] = {}
        """The applications that some step runs after, as last seen."""

        self.open_attempts: dict[tuple[int, int], OpenAssignment] = {}
        """By job and attempt number."""

        self.checkpoints: dict[int, Kept] = {}
        self.standings: dict[int, LastStanding] = {}
        """Both by job."""

        self.looking_up: set[StepRun] = set()
        """The steps whose outputs the shell is fetching from the history."""

        self.deleted: list[tuple[int, int]] = []
        """The jobs whose attempts and files are gone: separate spans of numbers, in order."""

        self.next_job = 0
        self._numbered: list[StepRun] = []
        order = step_order(submission.workflow.steps)
        self.steps = {name: StepRun(self, name, position) for position, name in enumerate(order)}
        for step in self.steps.values():
            for need in dict.fromkeys(step.spec.needs):
                self.steps[need].dependants.append(step)
            if step.sweep:
                self.number_jobs(step, self.next_job)

    @property
    def owner(self) -> str:
        return self.submission.owner

    @property
    def holder(self) -> str:
        return application_holder(self.owner, self.submission.key)

    @property
    def state(self) -> ApplicationState:
        if self.counts.among(UNFINISHED):
            return ApplicationState.ACTIVE
        if self.counts[Phase.SUCCEEDED] == sum(self.counts):
            return ApplicationState.SUCCEEDED
        if self.cancelled or (self.counts[Phase.CANCELLED] and not self.counts[Phase.FAILED]):
            return ApplicationState.CANCELLED
        return ApplicationState.FAILED

    @property
    def is_live(self) -> bool:
        return self.ended is None or bool(self.open_attempts)

    def status(self) -> ApplicationStatus:
        may_go_on = self.looking_up or self.counts.among(RUNNABLE) or self._waits_for_others()
        return ApplicationStatus(
            id=str(self.id),
            name=self.submission.workflow.name,
            owner=self.owner,
            state=self.state,
            counts=self.counts.by_state(),
            stalled=self.counts[Phase.HELD] > 0 and not may_go_on,
            submitted=self.submission.submitted,
            ended=self.ended,
            revision=self.revision,
        )

    def is_deleted(self, job: int) -> bool:
        at = bisect.bisect_right(self.deleted, job, key=lambda span: span[0])
        return at > 0 and job < self.deleted[at - 1][1]

    def mark_deleted(self, jobs: range) -> None:
        touching = [span for span in self.deleted if span[0] <= jobs.stop and jobs.start <= span[1]]
        ends = [jobs.start, jobs.stop, *(end for span in touching for end in span)]
        self.deleted = sorted({*self.deleted} - {*touching} | {(min(ends), max(ends))})

    def undeleted(self, step: StepRun, span: range) -> Iterator[range]:
        """The parts of a span of the step's positions."""
        start = span.start
        for first, stop in self.deleted if step.numbers else ():
            if part := range(start, min(step.position(first), span.stop)):
                yield part
            start = max(start, step.position(stop))
        if start < span.stop:
            yield range(start, span.stop)

    def number_jobs(self, step: StepRun, first_job: int) -> None:
        step.first_job = first_job
        self.next_job = max(self.next_job, step.numbers.stop)
        bisect.insort(self._numbered, step, key=lambda each: each.numbers.start)

    def step_of(self, job: int) -> StepRun | None:
        at = bisect.bisect_right(self._numbered, job, key=lambda each: each.numbers.start)
        return self._numbered[at - 1] if at and job in self._numbered[at - 1].numbers else None

    def step_named(self, name: str) -> StepRun:
        if name not in self.steps:
            raise NotFoundError(f"application {self.id} has no step {name!r}{suggestion(name, self.steps)}")
        return self.steps[name]

    def select(self, target: Target) -> list[tuple[StepRun, range]]:
        """The positions that an id stands for, in job order."""
        if target.is_application:
            return [(step, step.jobs.everything) for step in self.steps.values()]
        if target.job is not None:
            step = self.step_of(target.job)
            if step is None:
                numbered = f"are numbered from 0 to {self.next_job - 1}"
                raise NotFoundError(f"there is no job {target}: so far, the application's jobs {numbered}")
            position = step.position(target.job)
        else:
            step = self.step_named(target.step or "")
            if target.index is None:
                return [(step, step.jobs.everything)]
            if target.index not in step.sweep.indexes:
                raise NotFoundError(f"there is no job {target}: the step has no index {target.index}")
            position = step.sweep.indexes.index(target.index)
        return [(step, range(position, position + 1))]

    def _waits_for_others(self) -> bool:
        return self.counts[Phase.WAITING] > 0 and ApplicationState.ACTIVE in self.awaited.values()
