"""How long an application still has to run. It is worked out now and then, and in between it counts down."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.levels import service_levels
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import ON_WORKER, UNFINISHED, Phase
from idlegrid_coordinator.core.state.open_attempts import OpenAssignment
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.graphs import step_order
from idlegrid_model.loops import length_of
from idlegrid_model.predictions import Basis, Prediction
from idlegrid_model.spec import Step
from idlegrid_model.sweeps import sweep_of
from idlegrid_model.timing import TICK
from idlegrid_model.views import ApplicationStatus

# Working it out costs a unit for each step and each open attempt. Changes pay for that, or else time does.
_UNITS_A_CHANGE = 4
_UNITS_A_SECOND = 500
_SHORTEST_INTERVAL = 0.1

# For so long, CPUs that it no longer has are taken to be between two of its jobs.
_GAP = 3.0
_HANDOVER_SECONDS = 0.005
_JOBS_SAMPLED = 8

# The rest are taken to be like these, and cost only this part of a unit each.
_STEPS_RECKONED = 1000
_STEPS_PASSED_FOR_A_UNIT = 50


def refresh(partition: Partition, application: Application, *, asked: bool = False) -> None:
    """Brings `outlook.seconds_left` up to date: after a change, or because somebody has asked."""
    outlook, now = application.outlook, partition.now.monotonic
    if application.ended is not None:
        return
    outlook.changes += not asked
    if not application.counts.among(ON_WORKER):
        # Nobody can say when a worker will take it up.
        if outlook.idle_since is None:
            outlook.idle_since = now
        elif now - outlook.idle_since > _GAP:
            outlook.ends, outlook.cpus = None, 0
    else:
        outlook.idle_since = None
        steps, age = len(application.ordered), now - outlook.made
        cost = min(steps, _STEPS_RECKONED) + steps // _STEPS_PASSED_FOR_A_UNIT + len(application.open_attempts)
        is_paid = asked or outlook.changes * _UNITS_A_CHANGE >= cost or age >= TICK
        if (
            is_paid
            and age >= max(_SHORTEST_INTERVAL, cost / _UNITS_A_SECOND)
            and not _may_end_at_once(partition, application)
        ):
            reckoning = _Reckoning(partition, application)
            seconds = reckoning.seconds_left()
            outlook.ends = None if seconds is None else now + seconds
            outlook.made, outlook.changes, outlook.is_guess = now, 0, reckoning.is_guess
    ends = outlook.ends
    if ends is not None and not outlook.is_guess and (application.planned_end or -math.inf) > now:
        ends = application.planned_end
    view = application.level and application.level.view
    if ends is not None and view and view.predicted_end and view.predicted_end > partition.now.wall:
        ends = now + (view.predicted_end - partition.now.wall).total_seconds()
    outlook.seconds_left = None if ends is None else round(max(0.0, ends - now), 1)


def _may_end_at_once(partition: Partition, application: Application) -> bool:
    is_new = (partition.now.wall - application.submission.submitted).total_seconds() < _SHORTEST_INTERVAL
    return is_new and not application.counts[Phase.RUNNING]


def status_now(partition: Partition, application: Application) -> ApplicationStatus:
    refresh(partition, application, asked=True)
    service_levels.refresh(partition, application)
    return application.status()


class _Work(NamedTuple):
    """What is left of one step."""

    seconds: float
    """If it had all of the application's CPUs."""

    cpu_seconds: float
    one_job: float = 0.0


class _Reckoning:
    """The longer of the longest chain of steps, and of all the work shared between the CPUs that it gets.

    A loop's present iteration is taken to be its last, unless it counts them, and every branch to be taken.
    """

    def __init__(self, partition: Partition, application: Application) -> None:
        self._partition = partition
        self._application = application
        self._predictor = partition.predictor
        self._known: list[float] = []
        self._usual = 0.0
        self._bodies: dict[int, _Work] = {}
        self.is_guess = False
        """Some step was never timed, and is taken to be like the others."""

        self._running: defaultdict[StepRun, list[tuple[OpenAssignment, int]]] = defaultdict(list)
        held: Counter[str] = Counter()
        for assignment in dict.fromkeys(application.open_attempts.values()):
            cpus = len(assignment.attempts) * assignment.step.shape.cpus
            for worker, ranks in [(seat.to.worker, seat.ranks) for seat in assignment.seats] or [
                (assignment.to.worker, 1)
            ]:
                held[worker] += ranks * cpus
            self._running[assignment.step] += [(assignment, job) for job in assignment.started]
        machines = self._predictor.machines
        lanes = {worker: min(cpus, machines.cpus_of(worker) or cpus) for worker, cpus in held.items()}
        self._speeds = {worker: self._predictor.speed(application.owner, worker) for worker in lanes}
        self._speed = fmean([self._speeds[worker] for worker in lanes], list(lanes.values()))
        self._cpus = self._share(sum(lanes.values()))

    def seconds_left(self) -> float | None:
        unended = [step for step in self._application.ordered if step.verdict is None]
        steps = unended[:_STEPS_RECKONED]
        times = {step: self._job_seconds(step) for step in steps if not step.spec.unfolds}
        if not self._known:
            return None
        self._usual = fmean(self._known)
        ends: dict[StepRun, float] = {}
        round_ends: defaultdict[Round, float] = defaultdict(float)
        cpu_seconds = 0.0
        for step in steps:
            start = max((ends.get(need, 0.0) for need in step.providers), default=0.0)
            if step.spec.always:
                start = round_ends[step.round]
            if not step.spec.unfolds:
                work = self._left_of(step, times[step] or self._usual)
            elif step.node is not None and (stage := step.node.under_way) is not None:
                work, start = _Work(0.0, 0.0), max(start, round_ends[stage])
            else:
                work = self._to_come(step.definitions[step.key], len(step.rounds))
                start = max(start, round_ends[step.rounds[-1]]) if step.rounds else start
            ends[step] = start + work.seconds
            if step.leader in ends:
                ends[step] = max(ends[step], ends[step.leader] + work.one_job)
            round_ends[step.round] = max(round_ends[step.round], ends[step])
            cpu_seconds += work.cpu_seconds
        chains, more = list(ends.values()), len(unended) / len(steps) - 1
        # A chain is taken to grow with the steps that were left out as it did with the second half of these.
        growth = 2 * (max(chains) - max(chains[: len(chains) // 2], default=0.0))
        return max(max(chains) + more * growth, (1 + more) * cpu_seconds / self._cpus)

    def _share(self, held: int) -> int:
        """While jobs are queued it has all that it can get. Otherwise later steps may have the workers seen of late."""
        outlook, now = self._application.outlook, self._partition.now.monotonic
        steps = self._application.ordered if self._application.counts[Phase.QUEUED] else ()
        if not any(step.queued_by_shape() for step in steps if step.jobs.counts[Phase.QUEUED]):
            outlook.cpus = 0
            return max(held, self._predictor.machines.recent_cpus)
        if held >= outlook.cpus or (outlook.short_since is not None and now - outlook.short_since > _GAP):
            outlook.cpus, outlook.short_since = held, None
        elif outlook.short_since is None:
            outlook.short_since = now
        return outlook.cpus

    def _job_seconds(self, step: StepRun) -> float | None:
        """The mean, at speed 1, of those that have yet to start."""
        first = step.jobs.first_queued()
        if first is None or not step.inputs.vary:
            predictions = [step.prediction(self._predictor)]
        else:
            rest = step.jobs.everything[first:]
            stride = -(-len(rest) // _JOBS_SAMPLED)
            predictions = [step.prediction(self._predictor, position) for position in rest[stride // 2 :: stride]]
        if not self._is_known(predictions[0]):
            return None
        self._known.append(fmean(each.seconds for each in predictions))
        return self._known[-1]

    def _is_known(self, prediction: Prediction) -> bool:
        self.is_guess |= prediction.basis is Basis.ASSUMED
        return prediction.basis is not Basis.ASSUMED

    def _left_of(self, step: StepRun, seconds: float) -> _Work:
        running: dict[int, float] = {}
        for assignment, job in self._running.get(step, ()):
            if step.is_current(job, assignment.attempts[job]):
                running[job] = min(running.get(job, math.inf), self._left_of_job(assignment, job, seconds))
        unstarted = step.jobs.counts.among(UNFINISHED) - step.jobs.counts[Phase.HELD] - len(running)
        return self._spread(step.spec, sorted(running.values()), unstarted, seconds)

    def _left_of_job(self, assignment: OpenAssignment, job: int, seconds: float) -> float:
        """One that is overdue is given half as long again as it is late."""
        step, now = assignment.step, self._partition.now.wall
        if step.inputs.vary and self._is_known(own := step.prediction(self._predictor, step.position(job))):
            seconds = own.seconds
        expected = seconds / self._speeds[assignment.to.worker]
        taken = (now - assignment.started[job]).total_seconds()
        if (standing := standings.of(step, job, assignment.attempts[job])) is not None:
            taken -= standing.seconds_suspended(now)
        return max(expected - taken, (taken - expected) / 2)

    def _spread(self, spec: Step, running: Sequence[float], unstarted: int, seconds: float) -> _Work:
        """Each of the jobs goes to the lane that comes free first."""
        each, cpus = seconds / self._speed, spec.cpus * (spec.mpi or 1)
        lanes = max(1, len(running), min(self._cpus // cpus, spec.max_running or self._cpus))
        last = running[-1] if running else 0.0
        if unstarted > 0:
            turns, lane = divmod(unstarted - 1, lanes)
            busy = lane - (lanes - len(running))
            last = max(last, (running[busy] if busy >= 0 else _HANDOVER_SECONDS) + (turns + 1) * each)
        return _Work(last, cpus * (sum(running) + max(0, unstarted) * each), each)

    def _to_come(self, spec: Step, begun: int) -> _Work:
        """Of the rounds that have yet to be unfolded."""
        length = length_of(spec, begun)
        if (rounds := (length.at_most if length and length.is_certain else 1) - begun) <= 0:
            return _Work(0.0, 0.0)
        once = self._once(spec)
        return _Work(rounds * once.seconds, rounds * once.cpu_seconds)

    def _once(self, spec: Step) -> _Work:
        """A sweep over files that do not exist yet counts as one job, and so does a node."""
        if id(spec) in self._bodies:
            return self._bodies[id(spec)]
        if spec.node is not None:
            self.is_guess = True
            work = self._spread(spec, (), 0 if spec.node.done or spec.node.noop else 1, self._usual)
        elif spec.workflow is None:
            prediction = self._predictor.predict(self._application.owner, spec)
            seconds = prediction.seconds if self._is_known(prediction) else self._usual
            work = self._spread(spec, (), 1 if spec.each_job else len(sweep_of(spec, [])) or 1, seconds)
        else:
            steps, ends, cpu_seconds = spec.workflow.steps, dict[str, float](), 0.0
            for name in step_order(steps):
                part = self._to_come(steps[name], 0)
                ends[name] = part.seconds + max((ends[need] for need in steps[name].needs), default=0.0)
                cpu_seconds += part.cpu_seconds
            work = _Work(max(ends.values(), default=0.0), cpu_seconds)
        self._bodies[id(spec)] = work
        return work
