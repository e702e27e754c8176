"""What is left of an application, up to a horizon, with assumptions in the place of what is not known yet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import filterfalse, islice
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from idlegrid_coordinator.core.levels import slowdowns
from idlegrid_coordinator.core.plans.watches import Premises
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import UNFINISHED, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.state.submission import Submission
from idlegrid_model.affinity import large_files
from idlegrid_model.goals import Goal, check_deadline, definition_of
from idlegrid_model.graphs import step_order
from idlegrid_model.loops import length_of
from idlegrid_model.outlines import Edge, Outline, OutlineWorkflow, Part, Underway
from idlegrid_model.predictions import ASSUMED_SECONDS, Basis, Prediction
from idlegrid_model.shapes import Shape, shape_of
from idlegrid_model.spec import Step
from idlegrid_model.states import ApplicationState
from idlegrid_model.sweeps import is_sweep, sweep_of
from idlegrid_model.words import count, listing

# In steps, of which a sweep, or one with many needs, counts as more: for guiding dispatch, and for a user who asks.
NEAR, FAR = 256, 10_000
_HEAVIEST_STEP = 16
_NEEDS_FOR_A_STEP = 16

# Until it is passed, and then twice as many each time.
_ITERATIONS = 3
_FAN_OUT = 8
_GUESSES = {
    Basis.ASSUMED: f"jobs with no timings or estimate take {ASSUMED_SECONDS:g} s",
    Basis.SIMILAR: "jobs that were never timed take as long as similar commands",
}

_JOBS_TOLD_APART = 512
_ASSUMPTIONS_OF_A_KIND = 5
_UNSTARTED = (Phase.WAITING, Phase.QUEUED, Phase.HELD)
_STEPS_SAMPLED = 16


class _Place(NamedTuple):
    """A step, with its run if its round has been unfolded, and the runs that it had in the last iterations."""

    name: str
    spec: Step
    run: StepRun | None
    earlier: Sequence[StepRun] = ()


def of_application(partition: Partition, application: Application, horizon: int) -> tuple[Outline, Premises]:
    draft = _Draft(partition, application, horizon)
    draft.add_round(_places_in(application.top), [])
    return draft.finish(), draft.premises


def for_goal(partition: Partition, application: Application, horizon: int, usual: float | None) -> Outline:
    """It also weighs what lies beyond the horizon. Jobs of which nothing is known take the `usual` seconds."""
    draft = _Draft(partition, application, horizon, weighs_rest=True, usual=usual)
    draft.add_round(_places_in(application.top), [])
    if draft.premises.is_cut:
        draft.add_queued(each for each in partition.backlogs.heads() if each.application is application)
    return draft.finish()


def of_workflow(partition: Partition, request: OutlineWorkflow) -> Outline:
    steps = request.workflow.steps
    # With one step beyond the horizon, so that it is seen to be cut.
    near = replace(request.workflow, steps={name: steps[name] for name in step_order(steps)[: FAR + 1]})
    submission = Submission(request.caller.user, "", partition.now.wall, near, request.modules, 0)
    application = Application(0, submission)
    if application.level is None or application.level.view is None:
        return of_application(partition, application, FAR)[0]
    check_deadline(application.level.view, partition.now.wall)
    outline = for_goal(partition, application, FAR, None)
    outline.beyond += _Draft(partition, application, 0).weight_of(
        [steps[name] for name in steps if name not in near.steps]
    )
    outline.goal = Goal(application.level.view, partition.now.wall)
    outline.goal.drags = slowdowns.by_group(partition, application, application.level)
    return outline


def unended(round: Round) -> Iterator[StepRun]:
    return filterfalse(attrgetter("verdict"), round.steps.values())


def _places_in(round: Round) -> Iterator[tuple[str, _Place]]:
    before = round.parent.rounds[-2:-1] if round.parent else []
    for run in unended(round):
        yield run.key, _Place(run.name, run.spec, run, [each.steps[run.key] for each in before])


def _places_to_come(outer: _Place, number: int) -> Iterator[tuple[str, _Place]]:
    name = outer.name if outer.spec.until is None else f"{outer.name}.{number}"
    rounds = outer.run.rounds[:-3:-1] if outer.run else []
    if outer.spec.workflow is None:
        yield name, _Place(name, outer.spec.body(), None, [run for each in rounds for run in each.steps.values()])
        return
    steps = outer.spec.workflow.steps
    for key in step_order(steps):
        yield key, _Place(f"{name}.{key}", steps[key], None, [each.steps[key] for each in rounds])


class _Draft:
    def __init__(
        self,
        partition: Partition,
        application: Application,
        horizon: int,
        *,
        weighs_rest: bool = False,
        usual: float | None = None,
    ) -> None:
        self._weighs_rest, self._usual, self._beyond = weighs_rest, usual, 0.0
        self.premises = Premises(typical_mips=partition.predictor.machines.typical_mips)
        self._predictor, self._application, self._room = partition.predictor, application, horizon
        self._parts: list[Part] = []
        self._indexes: list[range] = []
        self._outputs: list[int] = []
        """For each part: all of its jobs' indexes, and the bytes that each of them leaves."""

        self._shapes: dict[Shape, int] = {}
        self._running = _running(application, partition.now.wall)
        self._branches: dict[str, None] = {}
        self._untimed: defaultdict[Basis, dict[str, None]] = defaultdict(dict)
        self._loops: dict[str, str] = {}
        self._fan_outs: dict[str, str] = {}
        self._unread: dict[str, None] = {}

    def add_round(self, places: Iterable[tuple[str, _Place]], entry: list[int]) -> list[int]:
        """Its steps wait for the parts in `entry`. Returns the parts with which it ends."""
        ends: dict[str, list[int]] = {}
        last: dict[int, None] = {}
        before_finalisers: list[int] | None = None
        for key, place in (rest := iter(places)):
            if self._room <= 0:
                self.premises.is_cut = True
                if self._weighs_rest:
                    self._beyond += self.weight_of([place.spec, *(each.spec for _, each in rest)])
                break
            spec = place.spec
            leader = ends.get(spec.each_job or "", [])
            needs = [part for need in spec.needs if need != spec.each_job for part in ends.get(need, ())]
            if spec.always:
                before_finalisers = list(last) if before_finalisers is None else before_finalisers
                needs += before_finalisers
            needs = list(dict.fromkeys(needs if spec.needs else needs + entry))
            ends[key] = self._add_step(place, needs, leader[0] if leader else None)
            for part in (*needs, *leader):
                last.pop(part, None)
            last |= dict.fromkeys(ends[key])
        return list(last) or entry

    def add_queued(self, steps: Iterable[StepRun]) -> None:
        """Steps beyond the horizon may have jobs queued, for which workers must be chosen."""
        for run in islice((each for each in steps if each.name not in self.premises.seconds), NEAR):
            self._add_part(_Place(run.name, run.spec, run), [], None)
            self._beyond = max(0.0, self._beyond - self.weight_of([run.spec]))

    def finish(self) -> Outline:
        application = self._application
        words = [*self._loops.values()][:_ASSUMPTIONS_OF_A_KIND] + [*self._fan_outs.values()][:_ASSUMPTIONS_OF_A_KIND]
        if self._branches:
            words.append(f"every condition holds, so that no step is skipped: {listing(self._branches)}")
        if self._unread:
            words.append(f"each node that is yet to be read is one job: {listing(self._unread)}")
        guesses = _GUESSES | (
            {Basis.ASSUMED: "jobs with no timings or estimate are like its others"} if self._usual else {}
        )
        words += [f"{guesses[basis]}: {listing(names)}" for basis, names in self._untimed.items()]
        if application.counts[Phase.HELD]:
            words.append("the held jobs are released now")
        if ApplicationState.ACTIVE in application.awaited.values():
            words.append("the applications that it runs after succeed now")
        if self.premises.is_cut:
            rest = "a sample stands for the rest" if self._weighs_rest else "the time is theirs"
            words.append(f"only the next {count(len(self._parts), 'step')} are planned, and {rest}")
        paces = self._predictor.paces(application.owner)
        return Outline(
            application.id, self._parts, list(self._shapes), words, paces, self.premises.is_cut, self._beyond
        )

    def weight_of(self, steps: Sequence[Step]) -> float:
        """Their CPU seconds, by a sample."""
        sample = steps[:: -(-len(steps) // _STEPS_SAMPLED)] if steps else []
        total = 0.0
        for spec in sample:
            length = length_of(spec, 0) if spec.until is not None else None
            rounds = length.at_most if length and length.is_certain else _ITERATIONS if spec.until else 1
            total += rounds * self._weight_of_round(spec)
        return total * len(steps) / max(1, len(sample))

    def _weight_of_round(self, spec: Step) -> float:
        if spec.workflow is not None:
            return self.weight_of(list(spec.workflow.steps.values()))
        body = spec.body() if spec.until is not None else spec
        jobs = _FAN_OUT if spec.each_job or isinstance(spec.each_file, str) else len(sweep_of(body)) or 1
        return (
            jobs * spec.cpus * (spec.mpi or 1) * self._seconds(self._predictor.predict(self._application.owner, body))
        )

    def _seconds(self, prediction: Prediction) -> float:
        return (prediction.basis is Basis.ASSUMED and self._usual) or prediction.seconds

    def _add_step(self, place: _Place, needs: list[int], leader: int | None) -> list[int]:
        run = place.run
        if place.spec.when is not None and (run is None or run.opening is None):
            self._branches[repr(definition_of(place.name))] = None
            self.premises.branches.add(place.name)
        if run is not None and run.node is not None and (stage := run.node.under_way) is not None:
            return self.add_round(_places_in(stage), needs)
        if (node := place.spec.node) is not None:
            if node.done or node.noop:
                return needs
            self._unread[repr(definition_of(place.name))] = None
        elif place.spec.unfolds:
            return self._add_rounds(place, needs)
        if run is not None and run.jobs.ended:
            return needs
        self._add_part(place, needs, leader)
        return [len(self._parts) - 1]

    def _add_rounds(self, place: _Place, needs: list[int]) -> list[int]:
        rounds = place.run.rounds if place.run else []
        if rounds:
            needs = self.add_round(_places_in(rounds[-1]), needs)
        total = 1
        if place.run is not None and place.run.jobs.ended:
            total = len(rounds)
        elif place.spec.until is not None:
            total = self.premises.iterations[place.name] = self._iterations_of(place, len(rounds))
        for number in range(len(rounds) + 1, total + 1):
            if self.premises.is_cut:
                self._beyond += (total + 1 - number) * self._weight_of_round(place.spec) if self._weighs_rest else 0.0
                break
            needs = self.add_round(_places_to_come(place, number), needs)
        return needs

    def _iterations_of(self, place: _Place, begun: int) -> int:
        length = length_of(place.spec, begun)
        if length and length.is_certain:
            return length.at_most
        total, name = _iterations(begun, place.spec.iteration_limit), definition_of(place.name)
        total = min(total, length.at_most) if length else total
        self._loops.setdefault(name, f"loop {name!r} ends after {count(total, 'iteration')}")
        return total

    def _add_part(self, place: _Place, needs: list[int], leader: int | None) -> None:
        name, spec, run, _ = place
        submission, indexes = self._application.submission, self._indexes_of(place, needs, leader)
        prediction = self._predictor.predict(submission.owner, spec, _input_bytes(run), run.likeness if run else None)
        if not self._weighs_rest:
            # A goal's may be judged afresh, so `service_levels` sees to those.
            prediction = self._application.calibrated(prediction, self._predictor)
        module = submission.modules.get(spec.module or "")
        shape = run.shape if run else shape_of(submission.owner, spec, submission.workflow.platform, module)
        if run is None and (level := self._application.level) is not None:
            shape = level.shaped(shape, self._application.id, name)
        shared_by = len(indexes) if isinstance(spec.each_file, str) else 1
        running = self._running.get(run, []) if run else []
        part = Part(
            step=name,
            shape=self._shapes.setdefault(shape, len(self._shapes)),
            seconds=self._seconds(prediction),
            spans=_spans(run, len(running)) if run and run.first_job is not None else [(indexes.start, len(indexes))],
            stride=indexes.step if is_sweep(spec) else None,
            is_guess=prediction.basis is Basis.ASSUMED,
            is_timed=prediction.basis in (Basis.TIMED, Basis.SIMILAR),
            running=running,
            needs=[Edge(need, self._outputs[need] * len(self._indexes[need]) // shared_by) for need in needs],
            leader=None if leader is None else Edge(leader, self._outputs[leader]),
            files=run.inputs.shared if run else large_files(spec.inputs),
            max_running=spec.max_running,
        )
        if prediction.basis in _GUESSES:
            self._untimed[prediction.basis][repr(definition_of(name))] = None
        self._parts.append(part)
        self._indexes.append(indexes)
        self._outputs.append(prediction.output_bytes)
        self.premises.seconds[name] = part.seconds
        self._room -= min(part.jobs, _HEAVIEST_STEP) + len(needs) // _NEEDS_FOR_A_STEP

    def _indexes_of(self, place: _Place, needs: list[int], leader: int | None) -> range:
        if place.run is not None and place.run.first_job is not None:
            return place.run.sweep.indexes
        if leader is not None:
            return self._indexes[leader]
        if place.run is not None and place.run.leader is not None:
            return place.run.leader.sweep.indexes or range(1)
        if not isinstance(place.spec.each_file, str):
            return sweep_of(place.spec).indexes or range(1)
        earlier = (len(run.sweep) for run in place.earlier if run.first_job is not None)
        makers = sum(len(self._indexes[need]) for need in needs if self._parts[need].stride is not None)
        jobs = self.premises.fan_outs[place.name] = next(earlier, makers or _FAN_OUT)
        name = definition_of(place.name)
        self._fan_outs.setdefault(name, f"step {name!r} finds {count(jobs, 'file')} to sweep over")
        return range(jobs)


def _iterations(begun: int, limit: int) -> int:
    total = _ITERATIONS
    while total < begun:
        total *= 2
    return min(total, max(1, -(-begun // limit)) * limit)


def _running(application: Application, now: datetime) -> Mapping[StepRun, list[Underway]]:
    """A job that has a second attempt counts once."""
    running: defaultdict[StepRun, list[Underway]] = defaultdict(list)
    seen: set[int] = set()
    for (job, attempt), assignment in islice(application.open_attempts.items(), _JOBS_TOLD_APART):
        if (step := assignment.step).is_current(job, attempt) and job not in seen:
            seen.add(job)
            age = max(0.0, (now - assignment.started.get(job, now)).total_seconds())
            running[step].append(Underway(step.sweep.indexes[step.position(job)], assignment.to.worker, age))
    return running


def _spans(run: StepRun, running: int) -> list[tuple[int, int]]:
    """The jobs that are not told apart are added to the last."""
    indexes, untold = run.sweep.indexes, max(0, run.jobs.counts.among(UNFINISHED) - running)
    if untold == len(indexes) and not running:
        return [(indexes.start, untold)]
    spans: list[tuple[int, int]] = []
    for position in islice(run.jobs.positions(run.jobs.everything, _UNSTARTED), min(untold, _JOBS_TOLD_APART)):
        untold -= 1
        if spans and spans[-1][0] + spans[-1][1] * indexes.step == indexes[position]:
            spans[-1] = (spans[-1][0], spans[-1][1] + 1)
        else:
            spans.append((indexes[position], 1))
    if untold:
        first, jobs = spans.pop() if spans else (indexes[-untold], 0)
        spans.append((first, jobs + untold))
    return spans


def _input_bytes(run: StepRun | None) -> float | None:
    """Of a typical job; None while it has yet to get files from other steps."""
    if run is None or run.first_job is None or run.leader is not None or (run.waits and not run.is_open):
        return None
    sample = run.jobs.everything[:: max(1, len(run.jobs) // _HEAVIEST_STEP)]
    return sum(map(run.inputs.bytes_of, sample)) / len(sample)
