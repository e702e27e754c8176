"""A step in memory, and the round of a workflow that it belongs to."""

import sys
from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from idlegrid_coordinator.core.cache.gates import Gate
from idlegrid_coordinator.core.htcondor.careers import Career, Enlistment
from idlegrid_coordinator.core.htcondor.dagman import Stage
from idlegrid_coordinator.core.htcondor.node_run import Dag, NodeRun
from idlegrid_coordinator.core.predictions.likeness import Likeness, likeness_of
from idlegrid_coordinator.core.predictions.predictor import Predictor
from idlegrid_coordinator.core.quorum.polls import Polls
from idlegrid_coordinator.core.state.job_table import ON_WORKER, JobTable, Phase, Tally
from idlegrid_coordinator.core.state.open_attempts import KeptCheckpoint, OpenAssignment, Straggler
from idlegrid_coordinator.core.state.opening import Findings, Opening
from idlegrid_coordinator.core.state.round import Place, Round
from idlegrid_coordinator.core.state.step_inputs import FolderInputs, StepInputs
from idlegrid_coordinator.core.workers.conduct import Inquiry
from idlegrid_model.files import File
from idlegrid_model.limits import LOSSES_BEFORE_HOLD
from idlegrid_model.predictions import Prediction
from idlegrid_model.shapes import Shape, shape_of
from idlegrid_model.signatures import signed_by
from idlegrid_model.spec import ITERATION, MAIN_STEP, OUTCOME, Step
from idlegrid_model.states import Verdict
from idlegrid_model.sweeps import Sweep, following, sweep_of
from idlegrid_model.template import Template
from idlegrid_model.transfers import CLUSTER

if TYPE_CHECKING:
    from idlegrid_coordinator.core.state.application import Application


_LAST = sys.maxsize


class StepRun:
    def __init__(self, application: "Application", round: Round, key: str, definitions: dict[str, Step]) -> None:
        """The steps that it needs must be in the round already. `definitions` has it under `key`."""
        self.application = application
        self.round = round
        self.key = key
        self.definitions = definitions
        self.name = round.name if round.repeats_one_step else ".".join(filter(None, (round.name, key)))
        self.serial = round.first_serial + len(round.steps)
        self.place: Place = (*round.place, len(round.steps), _LAST)
        self.first_job: int | None = None
        """The number of its first job; None while one job stands for those that are yet to be known."""

        self.opening: Opening | None = None
        self.inherited: list[File] = []
        """What its round and the steps that it needs give it, less what its `each_file` glob matched."""

        self.matched: list[File] = []
        self.fed: dict[int, list[File]] = {}
        """By position, the outputs of its leader's jobs, until its own have succeeded."""

        self.findings: Findings | None = None
        self.rounds: list[Round] = []
        self.verdict: Verdict | None = None
        """Set once its dependants have been told that it has ended."""

        self.is_held = False
        """As a whole, so that a refund must not queue its jobs. Like the inquiry, this is only in memory."""

        self.is_resting = False
        """Its MPI attempts keep falling apart at the start, so it asks for no workers until the next tick."""

        self.inquiry: Inquiry | None = None
        self.bound: dict[int, KeptCheckpoint] = {}
        """By position, the process images that limit where their jobs may go."""

        self.stragglers: dict[int, Straggler] = {}
        self.contested: set[int] = set()
        """The jobs that may have several attempts on workers. Both are by job, and only in memory."""

        self.careers: dict[int, Career] = {}
        """By job, for those that its policy has acted on or may yet."""

        self.enlistment: Enlistment | None = None
        """If it has a policy, and has been opened."""

        definition = self._definition()
        self.node: NodeRun | None = None
        if definition.node is not None:
            round.dag = round.dag or Dag()
            round.dag.size += 1
            self.node = NodeRun(self, round.dag)
        self.needs = [round.steps[need] for need in dict.fromkeys(definition.needs)]
        self.leader = None if definition.each_job is None else round.steps[definition.each_job]
        """The sweep that it follows item by item."""

        self.source: StepRun = self.leader.source if self.leader else self
        self.stage: int = self.leader.stage + 1 if self.leader else 0
        """The first sweep of such a chain, and how far this one is from it."""

        self.gate = Gate() if definition.cache and not (definition.always or definition.unfolds) else None
        """Its jobs may reuse earlier results."""

        self.unmet = set(self.providers)
        """The steps that it still waits for."""

        self.dependants: list[StepRun] = []
        self.followers: list[StepRun] = []
        self.is_consulted: bool = definition.until is not None or bool(round.parent and round.parent.is_consulted)
        """A condition may read its result."""

        for need in self.needs:
            need.is_consulted |= definition.when is not None
        self.read_spec()
        # Its jobs may run again after they have succeeded, or still have an attempt that is being stopped.
        keeps_tallies = self.spec.always or self.spec.speculate or round.stage is not None
        self.jobs: JobTable = JobTable(len(self.sweep) or 1, application.counts, keeps_tallies=keeps_tallies)
        self.polls = Polls(self) if self.spec.quorum_size > 1 and not self.spec.unfolds else None
        if self.spec.policy is not None and self.spec.policy.hold and not self.spec.unfolds:
            self.jobs.move(self.jobs.everything, (Phase.WAITING,), Phase.HELD)

    def read_spec(self) -> None:
        submission = self.application.submission
        self.spec = spec = self._in_context(self._definition())
        self._likeness: Likeness | None = None
        self.template = Template.of(self.key, spec)
        self.template.repetition = self.round.repetition
        self.template.key_id = submission.workflow.key_id
        self.sweep: Sweep = self._sweep()
        self.module = submission.modules.get(spec.module or "")
        workflow, folder = submission.workflow, None
        if spec.transfer is not None and workflow.folder is not None:
            root, tree = workflow.folder.root, self.application.folder
            folder = FolderInputs(spec.transfer, root, tree, self.sweep, spec.values, spec.mpi or 0)
        self.inputs = StepInputs(spec, self.sweep, self.inherited, self.module, self.fed, folder)
        shared, own = self.inherited, self.matched
        if folder is not None:
            shared, own = [*shared, *folder.sample()], []
        self.shape = shape_of(submission.owner, spec, workflow.platform, self.module, shared, own)
        if reservation := next(filter(None, (each.spec.reservation for each in self.ancestry)), None):
            self.shape = replace(self.shape, reservation=reservation)
        if workflow.key_id is not None:
            self.shape = replace(self.shape, bridgeable=False)
        if self.application.visit is not None:
            self.application.visit.take_over(self)
        if spec.policy is not None and not spec.unfolds:
            self.application.policed[self] = None
        if self.inquiry or self.application.level:
            self.reshape()

    def reshape(self) -> None:
        self.shape = replace(self.shape, shunned=tuple(sorted(self.inquiry.suspects)) if self.inquiry else ())
        if (level := self.application.level) is not None:
            self.shape = level.shaped(self.shape, self.application.id, self.name)

    def shape_at(self, position: int) -> Shape:
        if self.polls is not None:
            return replace(self.shape, voters=tuple(sorted(self.polls.machines(position))))
        kept = self.bound.get(position)
        return self.shape if kept is None else replace(self.shape, checkpoint_platform=kept.checkpoint.platform)

    def queued_by_shape(self) -> dict[Shape, int]:
        """As far as they may start."""
        if self.polls is not None:
            count, voters = self.polls.demand()
            count = min(count, self.room) if self.is_open else 0
            return {replace(self.shape, voters=tuple(sorted(voters))): count} if count else {}
        if self.stragglers and self.is_at_tail and (room := self.room):
            counts = Counter(self.stragglers[job].shape for job in self.late_jobs())
            return {shape: min(count, room) for shape, count in counts.items()}
        if not self.is_open or not (count := self.jobs.counts[Phase.QUEUED]) or not (room := self.room):
            return {}
        if not self.bound:
            return {self.shape: min(count, room)}
        counts = Counter(self.shape_at(at) for at in self.bound if self.jobs.phase(at) is Phase.QUEUED)
        counts[self.shape] = count - counts.total()
        return {shape: min(count, room) for shape, count in counts.items() if count}

    def late_jobs(self) -> list[int]:
        """The stragglers that are still running, and have not had their second attempt."""
        return [
            job
            for job, straggler in self.stragglers.items()
            if self.live_attempts(job) == [straggler.attempt] and not self.jobs.tally(self.position(job), Tally.RIVALS)
        ]

    @property
    def is_at_tail(self) -> bool:
        """None of its jobs is queued, or could come to wait for the room that a second attempt takes."""
        counts = self.jobs.counts
        return not counts[Phase.QUEUED] and not (counts[Phase.WAITING] and self.spec.max_running)

    def prediction(self, predictor: Predictor, position: int | None = None) -> Prediction:
        """In the terms of the predictor's speeds."""
        return self.application.calibrated(self.plain_prediction(predictor, position), predictor)

    def plain_prediction(self, predictor: Predictor, position: int | None = None) -> Prediction:
        """For one job, or else a middling one. Until a job has its inputs, they are taken to be like earlier ones."""
        position = len(self.jobs) // 2 if position is None else position
        has_inputs = self.is_open and (self.leader is None or position in self.fed)
        size = self.inputs.bytes_of(position) if has_inputs else None
        return predictor.predict(self.application.owner, self.spec, size, self.likeness)

    @property
    def likeness(self) -> Likeness:
        self._likeness = self._likeness or likeness_of(self.spec)
        return self._likeness

    @property
    def job_cpus(self) -> int:
        """Of one job, with all of its ranks."""
        return self.shape.cpus * (self.shape.ranks or 1)

    @property
    def room(self) -> int:
        """How many more of its attempts may be on workers."""
        if self.is_resting:
            return 0
        if self in self.application.account.unaffordable:
            return 0
        if (limit := self.spec.max_running) is None:
            return len(self.jobs)
        further = sum(len(self.live_attempts(job)[1:]) for job in self.contested)
        further += self.polls.further_attempts() if self.polls else 0
        return max(0, limit - self.jobs.counts.among(ON_WORKER) - further)

    @property
    def waits(self) -> bool:
        return bool(self.spec.needs or self.spec.after or self.spec.always or self.round.parent)

    @property
    def providers(self) -> list["StepRun"]:
        """The steps that it needs as a whole."""
        return self.needs if self.leader is None else [need for need in self.needs if need is not self.leader]

    @property
    def is_open(self) -> bool:
        """Its jobs may be queued, or its steps unfolded."""
        return self.opening is not None and self.opening.fault is None

    @property
    def is_settled(self) -> bool:
        """It has ended well, and a retry leaves it alone."""
        return self.verdict in (Verdict.SUCCEEDED, Verdict.BYPASSED)

    @property
    def has_failed(self) -> bool:
        """It has ended without success, and not only because something was cancelled or skipped."""
        if self.node is not None and (self.node.progress.stage is Stage.FAILED or self.node.progress.abort):
            return True
        inner = self.rounds[-1].steps.values() if self.rounds else ()
        has_any = self.jobs.counts[Phase.FAILED] > 0 or any(step.has_failed for step in inner)
        return self.verdict is Verdict.UNSUCCESSFUL and has_any

    @property
    def is_cluster(self) -> bool:
        """Its jobs are from a node's submit description. They have that node's name, and their process numbers."""
        return self.round.stage is Stage.JOB and self.node is None

    @property
    def shown_as(self) -> "StepRun":
        """Users take a node's jobs to be the node's own."""
        is_plain = self.is_cluster and self.key == MAIN_STEP and self.round.edition == 1
        return self.round.parent if is_plain and self.round.parent else self

    @property
    def is_last(self) -> bool:
        """Its outputs are its round's."""
        return not self.dependants

    @property
    def ancestry(self) -> list["StepRun"]:
        """Itself, and then the steps that it lies within."""
        return [self] if self.round.parent is None else [self, *self.round.parent.ancestry]

    @property
    def numbers(self) -> range:
        return range(0) if self.first_job is None else range(self.first_job, self.first_job + len(self.jobs))

    @property
    def awaits_release(self) -> bool:
        """Its policy will release some job that is held."""
        return any(
            career.is_to_be_released and self.jobs.phase(self.position(job)) is Phase.HELD
            for job, career in self.careers.items()
        )

    def shared_files(self) -> list[File]:
        """Those that each of its jobs is given now."""
        return self.spec.inputs + self.inherited + (self.inputs.folder.common() if self.inputs.folder else [])

    def careers_in(self, span: range) -> list[tuple[int, Career]]:
        return [(job, career) for job, career in self.careers.items() if self.position(job) in span]

    def job_name(self, position: int) -> str:
        if self.is_cluster:
            is_one = not self.template.sweep and len(self.round.steps) == 1
            return self.round.name + ("" if is_one else f"[{self.numbers[position] - self.round.first_job}]")
        return self.name if self.first_job is None else self.template.job_name(self.sweep.indexes[position], self.name)

    def position(self, job: int) -> int:
        return job - (self.first_job or 0)

    @property
    def most_losses(self) -> int:
        """So many hold a job. One outage may take all the attempts of a poll, and must do no more harm than one."""
        return LOSSES_BEFORE_HOLD + self.spec.quorum_size - 1

    def is_current(self, job: int, attempt: int) -> bool:
        """Whether the job is waiting for this attempt of it."""
        return attempt in self.live_attempts(job)

    def live_attempts(self, job: int) -> list[int]:
        """Those that it is waiting for, each on another worker. There is one at least while it is on workers."""
        return self.open_attempts(job) if self.jobs.phase(self.position(job)) in ON_WORKER else []

    def assignments_of(self, job: int) -> list[OpenAssignment]:
        """Those of its `open_attempts`."""
        return [self.application.open_attempts[job, attempt] for attempt in self.open_attempts(job)]

    def live_assignments(self, job: int) -> list[OpenAssignment]:
        return [self.application.open_attempts[job, attempt] for attempt in self.live_attempts(job)]

    def open_attempts(self, job: int) -> list[int]:
        """Of those that it has been given since it was last queued."""
        position, are_open = self.position(job), self.application.open_attempts
        latest = self.jobs.tally(position, Tally.ATTEMPTS)
        first = latest - self.jobs.tally(position, Tally.RIVALS)
        return [attempt for attempt in range(first, latest + 1) if (job, attempt) in are_open]

    def _definition(self) -> Step:
        return self.definitions[self.key].body() if self.round.repeats_one_step else self.definitions[self.key]

    def _in_context(self, spec: Step) -> Step:
        if (sealing := self.application.sealing) is not None:
            spec = replace(spec, attr=spec.attr | signed_by(sealing.authorities))
        if (iteration := self.round.iteration) is not None:
            spec = replace(spec, values=spec.values | {ITERATION: str(iteration.number)})
        if spec.transfer is not None and CLUSTER not in spec.values:
            spec = replace(spec, values=spec.values | {CLUSTER: str(self.application.id)})
        if self.opening is None:
            return spec
        if self.opening.outcome is not None:
            spec = replace(spec, values=spec.values | {OUTCOME: self.opening.outcome.value})
        if given := {file.path: file for file in self.round.given()}:
            spec = replace(spec, inputs=[file for file in spec.inputs if file.path not in given]).with_files(given)
        return spec

    def _sweep(self) -> Sweep:
        if self.spec.unfolds:
            return Sweep(range(0))
        if self.leader is None:
            return sweep_of(self.spec, self.matched)
        return following(self.source.sweep, self.spec)
