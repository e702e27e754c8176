"""An application in memory: its steps, their jobs, and the attempts that are open."""

import bisect
import math
from collections.abc import Iterator
from datetime import datetime
from operator import attrgetter

from msgspec.structs import replace

from idlegrid_coordinator.core.accounts.account import Account
from idlegrid_coordinator.core.htcondor.node_run import Intake
from idlegrid_coordinator.core.htcondor.shared_tree import SharedTree
from idlegrid_coordinator.core.jobs.seals import Sealing
from idlegrid_coordinator.core.levels.level import Level
from idlegrid_coordinator.core.predictions.outlook import Outlook
from idlegrid_coordinator.core.predictions.predictor import Predictor
from idlegrid_coordinator.core.state.job_table import RUNNABLE, Counts, Phase
from idlegrid_coordinator.core.state.open_attempts import Absent, KeptCheckpoint, LastStanding, OpenAssignment
from idlegrid_coordinator.core.state.round import Place, Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.state.submission import Submission
from idlegrid_coordinator.core.visits.visit import Visit
from idlegrid_model.errors import ConflictError
from idlegrid_model.graphs import step_order
from idlegrid_model.ids import application_holder
from idlegrid_model.plans import ApplicationEvent
from idlegrid_model.predictions import Basis, Prediction
from idlegrid_model.sharing import Audience
from idlegrid_model.spec import Step
from idlegrid_model.states import ApplicationState, Verdict
from idlegrid_model.views import ApplicationStatus

_place = attrgetter("place")
_first_job = attrgetter("first_job")


class Application:
    def __init__(self, id: int, submission: Submission, sealing: Sealing | None = None) -> None:
        self.sealing = sealing
        self.id = id
        self.submission = submission
        self.visit = None if submission.visit is None else Visit(self, submission.visit)
        self.counts = Counts()
        self.counted_unfinished = self.counted_queued = 0
        """Its part in its partition's figures, as of the last recount."""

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

        self.checkpoints: dict[int, KeptCheckpoint] = {}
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
        return self.under(step.place[:-1])

    def steps_from(self, step: StepRun) -> Iterator[StepRun]:
        return map(self.ordered.__getitem__, range(self._index(step.place), len(self.ordered)))

    def number_jobs(self, step: StepRun, first_job: int) -> None:
        step.first_job = first_job
        self.next_job = max(self.next_job, step.numbers.stop)
        bisect.insort(self._numbered, step, key=_first_job)

    def step_of(self, job: int) -> StepRun | None:
        at = bisect.bisect_right(self._numbered, job, key=_first_job)
        return self._numbered[at - 1] if at and job in self._numbered[at - 1].numbers else None

    def _has_failed(self) -> bool:
        return any(step.has_failed for step in self.top.steps.values())

    def _index(self, place: Place) -> int:
        return bisect.bisect_left(self.ordered, place, key=_place)

    def under(self, prefix: Place) -> list[StepRun]:
        return self.ordered[self._index(prefix) : self._index((*prefix[:-1], prefix[-1] + 1))]

    def _waits_for_others(self) -> bool:
        return self.counts[Phase.WAITING] > 0 and ApplicationState.ACTIVE in self.awaited.values()
