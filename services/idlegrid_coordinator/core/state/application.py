"""An application in memory: its steps, their jobs, and the attempts that are open."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from idlegrid_coordinator.core.accounts.account import Account, Counted
from idlegrid_coordinator.core.htcondor.node_run import Intake, NodeRun
from idlegrid_coordinator.core.htcondor.shared_tree import SharedTree
from idlegrid_coordinator.core.jobs.seals import Sealing
from idlegrid_coordinator.core.levels.level import Level
from idlegrid_coordinator.core.mpi.spans import Span
from idlegrid_coordinator.core.predictions.predictor import Predictor
from idlegrid_coordinator.core.state.changes import Turn
from idlegrid_coordinator.core.state.job_table import RUNNABLE, Counts, Phase
from idlegrid_coordinator.core.state.step_run import Kept, Place, Round, StepRun
from idlegrid_coordinator.core.visits.visit import Visit
from idlegrid_model.errors import ConflictError, NotFoundError
from idlegrid_model.files import File
from idlegrid_model.graphs import step_order
from idlegrid_model.ids import Target, application_holder
from idlegrid_model.messages import Seat, Whereabouts
from idlegrid_model.modules import Module
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.predictions import Basis, Prediction
from idlegrid_model.prices import Tariff
from idlegrid_model.shapes import Shape
from idlegrid_model.sharing import Audience
from idlegrid_model.signatures import Signed
from idlegrid_model.spec import Step, Workflow
from idlegrid_model.states import ApplicationState, Verdict
from idlegrid_model.views import ApplicationStatus
from idlegrid_model.visits import NewVisit
from idlegrid_model.words import count, suggestion

Selection = list[tuple[StepRun, range]]
"""Positions in steps."""

_place = attrgetter("place")
_first_job = attrgetter("first_job")


class Submission(Struct, omit_defaults=True):
    owner: str
    key: str
    submitted: datetime
    workflow: Workflow
    modules: dict[str, Module]
    sequence: int
    """The partition's assignment sequence at the time: news of any assignment up to it is another grid's."""

    signed: Signed | None = None
    visit: NewVisit | None = None
    charged_to: int | None = None
    """The application under which the ledger has its attempts, if that is another."""


class Delivery(Struct, omit_defaults=True):
    """What one attempt changed in the shared folder; or with a job of -1, a retry."""

    order: int
    job: int
    attempt: int
    files: list[File]
    removed: list[str] = []


class LastStanding(Struct, omit_defaults=True):
    attempt: int
    version: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    turns: tuple[Turn, ...] = ()
    told: datetime | None = None

    @property
    def suspended(self) -> bool:
        return bool(self.turns) and self.turns[-1].suspended

    def seconds_suspended(self, now: datetime) -> float:
        ends = [*(turn.time for turn in self.turns), now][1:]
        return sum(
            (end - turn.time).total_seconds() for turn, end in zip(self.turns, ends, strict=True) if turn.suspended
        )


class Absent(Struct, array_like=True):
    """An attempt that was written off, with the assignment and the worker that had it."""

    attempt: int
    sequence: int
    worker: str
    phase: Phase | None = None
    """With a quorum: its own, if the job was waiting for it."""

    poll: int = 0
    """How many of the job's polls had failed by then."""

    counted: Counted = 0.0
    tariff: Tariff = Tariff()
    seats: list[Seat] = []
    is_blamed: bool = False
    """It is counted among the job's losses."""


@dataclass(slots=True)
class Outlook:
    """When it is expected to end. Its times are monotonic. Only `seconds_left` is stored."""

    seconds_left: float | None = None
    ends: float | None = None
    is_guess: bool = False
    made: float = -math.inf
    changes: int = 0
    """Since it was made."""

    cpus: int = 0
    """What it has been getting while it had jobs queued."""

    short_since: float | None = None
    idle_since: float | None = None
    """Since when it has had fewer than that, and none."""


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
    counted: dict[int, Counted] = field(default_factory=dict)
    """Of those that were written off and have come back, what was charged then."""

    sent_at: float | None = None
    may_have_arrived: bool = True
    """False while it has been sent only once, so that a gateway's rejection proves that the worker never saw it."""

    tariff: Tariff = field(default_factory=Tariff)
    span: Span | None = None
    member: int = 0
    """For an MPI job, which of the span's seats it is for."""

    abroad: Shape | None = None
    """For a bridge: the jobs' shape as its host is to see it."""

    @property
    def seats(self) -> list[Seat]:
        """All of an MPI attempt's, each with its own ranks and tariff."""
        return self.span.seats if self.span else []


class Application:
    def __init__(self, id: int, submission: Submission, sealing: Sealing | None = None) -> None:
        self.sealing = sealing
        self.id = id
        self.submission = submission
        self.visit = None if submission.visit is None else Visit(self, submission.visit)
        self.counts = Counts()
        self.counted = 0
        """Its jobs in its partition's figure for its owner's quota."""

        self.queued = 0
        """Likewise, in the depth of its queue."""

        self.account = Account(submission.workflow.budget)
        self.level = Level.of(submission.workflow, submission.submitted)
        self.revision = 0
        self.ended: datetime | None = None
        self.cancelled = False
        self.shared_with: Audience | None = None
        self.awaited: dict[int, ApplicationState] = {}
        """The applications that some step runs after, as last seen."""

        self.open_attempts: dict[tuple[int, int], OpenAssignment] = {}
        """By job and attempt number."""

        self.checkpoints: dict[int, Kept] = {}
        self.standings: dict[int, list[LastStanding]] = {}
        self.absent: dict[int, list[Absent]] = {}
        """All three by job."""

        self.looking_up: dict[StepRun, dict[StepRun, None]] = {}
        """The steps whose findings the shell is fetching from the history, each with the steps that wait for them."""

        self.seeking: dict[StepRun, None] = {}
        """The steps with jobs that wait only to be looked for among earlier results."""

        workflow = submission.workflow
        self.folder = SharedTree(workflow.folder.files if workflow.folder else ())
        self.passes_files_on = workflow.folder is not None and any(
            step.needs or step.always or step.unfolds for step in workflow.steps.values()
        )
        """Some job may read what another has left in the shared folder, which must therefore be kept up."""

        self.policed: dict[StepRun, None] = {}
        """The steps that have a policy."""

        self.patrol: Iterator[tuple[StepRun, int]] = iter(())
        """Their jobs that have yet to be examined in this round."""

        self.intake = Intake()
        self.has_nodes = False
        self.reused = 0
        self.deleted: list[tuple[int, int]] = []
        """The jobs whose attempts and files are gone: separate spans of numbers, in order."""

        self.plannings: list[ApplicationEvent] = []
        self.planned_end: float | None = None
        """By its latest plan, if that reaches so far."""

        self.examined = -math.inf
        """When it was last asked whether it is worth planning."""

        self.outlook = Outlook()
        self.next_job = 0
        self._numbered: list[StepRun] = []
        self.steps: dict[str, StepRun] = {}
        """By their whole names, with those that have been unfolded."""

        self.ordered: list[StepRun] = []
        """The same, in job order."""

        self.top = Round(workflow=workflow)
        self.fill(self.top, step_order(workflow.steps), workflow.steps)

    @property
    def owner(self) -> str:
        return self.submission.owner

    @property
    def refusal(self) -> str | None:
        """What is wrong with its signature."""
        return None if self.sealing is None else self.sealing.fault

    @property
    def holder(self) -> str:
        return application_holder(self.owner, self.submission.key)

    @property
    def state(self) -> ApplicationState:
        if not self.top.has_ended:
            return ApplicationState.ACTIVE
        if not self.top.is_unsuccessful:
            return ApplicationState.SUCCEEDED
        if self.cancelled or (self.counts[Phase.CANCELLED] and not self._has_failed()):
            return ApplicationState.CANCELLED
        return ApplicationState.FAILED

    @property
    def has_a_graph(self) -> bool:
        return len(self.steps) > 1

    @property
    def is_live(self) -> bool:
        """A visit is, until its bridge has taken its results and deleted it."""
        return self.ended is None or bool(self.open_attempts) or self.visit is not None

    @property
    def retained_since(self) -> datetime | None:
        """When its retention period began. A visit has none."""
        return self.ended if self.visit is None else None

    @property
    def is_stalled(self) -> bool:
        """Nothing more will happen until some jobs are released."""
        return self.counts[Phase.HELD] > 0 and not (
            self.looking_up
            or self.seeking
            or self.intake.is_busy
            or self.counts.among(RUNNABLE)
            or self._waits_for_others()
            or any(step.awaits_release for step in self.policed)
        )

    def check_not_a_visit(self) -> None:
        if self.visit is not None:
            raise ConflictError(
                f"application {self.id} has guests from another grid, which decides what becomes of them;"
                " here they can only be cancelled, or deleted all together"
            )

    def calibrated(self, prediction: Prediction, predictor: Predictor) -> Prediction:
        """A service level's estimates stay for the worker that was typical at its verdict."""
        if self.level is None or prediction.basis in (Basis.TIMED, Basis.SIMILAR):
            return prediction
        scale = self.level.estimate_scale(predictor.machines.typical_mips)
        return replace(prediction, seconds=prediction.seconds * scale, at_most=prediction.at_most * scale)

    def status(self) -> ApplicationStatus:
        stalled = self.is_stalled
        return ApplicationStatus(
            id=str(self.id),
            name=self.submission.workflow.name,
            owner=self.owner,
            state=self.state,
            counts=self.counts.by_state(),
            stalled=stalled,
            submitted=self.submission.submitted,
            ended=self.ended,
            revision=self.revision,
            reused=self.reused,
            cost=self.account.cost + self.account.reserved_cost,
            shared_with=self.shared_with,
            key_id=self.submission.workflow.key_id,
            service_level=self.level.view if self.level else None,
            seconds_left=None if stalled or self.top.has_ended else self.outlook.seconds_left,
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

    def fill(self, round: Round, order: list[str], definitions: dict[str, Step]) -> None:
        """Makes the round's steps."""
        next_job = round.first_job
        for key in order:
            step = round.steps[key] = StepRun(self, round, key, definitions)
            self.steps[step.name] = step
            round.count(step, +1)
            round.finalisers += [step] * step.spec.always
            for need in step.needs:
                need.dependants.append(step)
                need.followers += [step] * (need is step.leader)
            if step.sweep:
                self.number_jobs(step, next_job)
                next_job = step.numbers.stop
        self.has_nodes |= round.dag is not None
        at = self._index(round.place)
        self.ordered[at:at] = round.steps.values()

    def judge(self, step: StepRun, verdict: Verdict | None) -> None:
        step.round.count(step, -1)
        step.verdict = verdict
        step.round.count(step, +1)

    def within(self, step: StepRun) -> list[StepRun]:
        """In job order: the steps that it has unfolded, and then itself."""
        return self._under(step.place[:-1])

    def steps_from(self, step: StepRun) -> Iterator[StepRun]:
        return map(self.ordered.__getitem__, range(self._index(step.place), len(self.ordered)))

    def number_jobs(self, step: StepRun, first_job: int) -> None:
        step.first_job = first_job
        self.next_job = max(self.next_job, step.numbers.stop)
        bisect.insort(self._numbered, step, key=_first_job)

    def step_of(self, job: int) -> StepRun | None:
        at = bisect.bisect_right(self._numbered, job, key=_first_job)
        return self._numbered[at - 1] if at and job in self._numbered[at - 1].numbers else None

    def steps_named(self, name: str, *, may_be_gone: bool = False) -> list[StepRun]:
        """In job order: a step, or an iteration, with all that lies within it.

        A loop's next iteration is the loop itself; with `may_be_gone`, even if it has ended without one. What a
        node has yet to run is `NODE.0`.
        """
        if name in self.steps:
            return self.within(self.steps[name])
        outer, _, number = name.rpartition(".")
        loop = self.steps.get(outer)
        if loop is not None and loop.node is not None and _is_number(number):
            return self._in_edition(loop.node, int(number))
        if loop is not None and loop.spec.until is not None and _is_number(number):
            if 0 < int(number) <= len(loop.rounds):
                return self._under(loop.rounds[int(number) - 1].place)
            if int(number) == len(loop.rounds) + 1 and (len(loop.jobs) or may_be_gone):
                return [loop]
            so_far = " so far" * (loop.verdict is None)
            raise NotFoundError(
                f"there is no {name!r}: the loop has had {count(len(loop.rounds), 'iteration')}{so_far}"
            )
        raise NotFoundError(f"application {self.id} has no step {name!r}{suggestion(name, self.steps)}")

    def select(self, target: Target) -> Selection:
        """The positions that an id stands for, in job order. A step that has unfolded may have none."""
        if target.is_application:
            return [(step, step.jobs.everything) for step in self.ordered]
        if target.job is not None:
            step = self.step_of(target.job)
            if step is None:
                numbered = f"are numbered from 0 to {self.next_job - 1}" if self.next_job else "have no numbers"
                raise NotFoundError(f"there is no job {target}: so far, the application's jobs {numbered}")
            position = step.position(target.job)
        elif target.index is not None and (cluster := self.cluster_named(target.step or "")) is not None:
            return self._in_cluster(cluster, target)
        else:
            steps = self.steps_named(target.step or "", may_be_gone=True)
            if target.index is None:
                return [(step, step.jobs.everything) for step in steps]
            step = steps[-1]
            if step.first_job is None or target.index not in step.sweep.indexes:
                raise NotFoundError(f"there is no job {target}: the step has no index {target.index}")
            position = step.sweep.indexes.index(target.index)
        return [(step, range(position, position + 1))]

    def _has_failed(self) -> bool:
        return any(step.has_failed for step in self.top.steps.values())

    def _in_edition(self, node: NodeRun, number: int) -> list[StepRun]:
        if number == 0:
            return [node.step]
        if (round := node.edition(number)) is None:
            raise NotFoundError(f"application {self.id} has no step '{node.step.name}.{number}'")
        return self._under(round.place)

    def cluster_named(self, name: str) -> Round | None:
        """The jobs of a node's submit description: `C`, or after a reading that gave other jobs, `C.2`."""
        outer, _, number = (name, "", "1") if name in self.steps else name.rpartition(".")
        node = self.steps[outer].node if outer in self.steps else None
        round = node.edition(int(number)) if node is not None and _is_number(number) else None
        return round if round is not None and round.dag is None else None

    def _in_cluster(self, cluster: Round, target: Target) -> Selection:
        job = cluster.first_job + (target.index or 0)
        if (step := self.step_of(job)) is None or step.round is not cluster:
            raise NotFoundError(f"there is no job {target}: the node has no process {target.index}")
        return [(step, range(step.position(job), step.position(job) + 1))]

    def _index(self, place: Place) -> int:
        return bisect.bisect_left(self.ordered, place, key=_place)

    def _under(self, prefix: Place) -> list[StepRun]:
        return self.ordered[self._index(prefix) : self._index((*prefix[:-1], prefix[-1] + 1))]

    def _waits_for_others(self) -> bool:
        return self.counts[Phase.WAITING] > 0 and ApplicationState.ACTIVE in self.awaited.values()


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10
