"""Which applications are worth planning, when they are planned again and why. The scheduler makes the plans."""

import math
from collections.abc import Iterator
from itertools import chain, islice

from idlegrid_coordinator.core.plans import outlines
from idlegrid_coordinator.core.plans.watches import Premises, Watch
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.history import PastAttempt
from idlegrid_coordinator.core.state.job_table import RUNNABLE, Phase
from idlegrid_coordinator.core.state.partition import Partition
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model import routes
from idlegrid_model.limits import MAX_PLANNED_PER_USER, MAX_PLANNING_EVENTS
from idlegrid_model.messages import Outgoing
from idlegrid_model.outlines import Outline, Outlined, OutlineWanted, Planned
from idlegrid_model.plans import ApplicationEvent, Cause, CauseKind, Causes, Milestone
from idlegrid_model.predictions import Basis
from idlegrid_model.states import Outcome, Verdict
from idlegrid_model.words import count

# With no job that is known to be this long, a plan would cost more than it gains.
_LONG_SECONDS = 1.0
_STEPS_EXAMINED_A_SECOND = 32

# A job is far from its prediction if it is off by this factor, and by enough to matter to the whole.
_FAR = 2.0
_SHARE_THAT_MATTERS = 0.02

_LEAST_INTERVAL, _MOST_INTERVAL = 2.0, 60.0
_ATTEMPTS_EXAMINED = 512


def take_outlines(partition: Partition) -> list[Outgoing]:
    """At the end of a batch, from what it has changed."""
    pending, watches = partition.pending, partition.watches
    if watches:
        _find_causes(partition)
    for application in pending.applications:
        if _may_be_planned(application) and application not in watches:
            _examine(partition, application)
    if not watches:
        return []
    messages = [_next_outline(partition, application, watch) for application, watch in list(watches.items())]
    return [Outgoing(routes.SCHEDULER, message) for message in messages if message is not None]


def on_tick(partition: Partition) -> None:
    """Only applications with jobs on workers are examined. Others are when their first job goes."""
    for application in dict.fromkeys(each.step.application for each in partition.open_assignments()):
        if (watch := partition.watches.get(application)) is not None:
            _find_overdue(partition, application, watch)
        elif _may_be_planned(application):
            _examine(partition, application)


def on_outline_wanted(partition: Partition, message: OutlineWanted) -> None:
    application = partition.applications.get(message.application)
    if application is not None and (watch := partition.watches.get(application)) is not None:
        watch.is_wanted = True


def on_planned(partition: Partition, message: Planned) -> None:
    application = partition.applications.get(message.application)
    if application is None or (watch := partition.watches.get(application)) is None:
        return
    for cause in message.causes if message.version > watch.answered else ():
        watch.told.add(cause)
    if message.version <= watch.answered or message.version < watch.edition:
        return
    for worker in message.workers:
        partition.predictor.machines.meet(*worker, partition.now.monotonic)
    if watch.scheduler not in (None, message.scheduler):
        watch.told.add(Cause(CauseKind.RESTART, "another scheduler has taken over"))
    watch.answered, watch.scheduler, watch.length = message.version, message.scheduler, message.seconds_left
    is_reliable = not (watch.premises.is_cut or message.is_contested)
    application.planned_end = partition.now.monotonic + message.seconds_left if is_reliable else None
    causes, watch.told = list(watch.told.values()), Causes()
    _record(partition, application, message, causes)


def _record(partition: Partition, application: Application, message: Planned, causes: list[Cause]) -> None:
    """The first is kept, and the latest."""
    plannings = application.plannings
    words = [each.message + (f" (and {each.count - 1:,} more)" if each.count > 1 else "") for each in causes]
    event = ApplicationEvent(
        time=partition.now.wall,
        event=Milestone.REPLANNED if plannings else Milestone.PLANNED,
        message="; ".join(words) or None,
        plan=plannings[-1].plan + 1 if plannings and plannings[-1].plan else 1,
        causes=causes,
        assumptions=message.assumptions,
        seconds_left=_time_to_show(partition, application, message),
    )
    if len(plannings) == MAX_PLANNING_EVENTS:
        del plannings[1]
    plannings.append(event)
    partition.pending.plannings.append((application.id, event))


def _time_to_show(partition: Partition, application: Application, message: Planned) -> float | None:
    """A service level has one forecast: its verdict's, which also counts other users' jobs and how late its own are."""
    if application.level is None or (view := application.level.view) is None:
        return round(message.seconds_left, 3)
    end = view.predicted_end
    return None if end is None else round(max(0.0, (end - partition.now.wall).total_seconds()), 3)


def _has_level(application: Application) -> bool:
    return application.level is not None and application.level.view is not None


def _may_be_planned(application: Application) -> bool:
    """With a service level, as soon as its workers have been chosen."""
    level = application.level
    return application.has_a_graph if level is None or level.view is None else level.is_chosen


def _examine(partition: Partition, application: Application) -> None:
    now = partition.now.monotonic
    interval = max(1.0, min(len(application.steps), outlines.NEAR) / _STEPS_EXAMINED_A_SECOND)
    if now - application.examined < interval or not application.counts.among(RUNNABLE):
        return
    is_new, application.examined = application.examined == -math.inf, now
    kind = (application.owner, _has_level(application))
    if sum((each.owner, _has_level(each)) == kind for each in partition.watches) >= MAX_PLANNED_PER_USER:
        return
    if _is_worth_planning(partition, application):
        watch = partition.watches[application] = Watch()
        if application.plannings and is_new:
            watch.told.add(Cause(CauseKind.RESTART, "another coordinator has taken over"))
        elif application.plannings:
            watch.told.add(Cause(CauseKind.PREDICTION, "it has long jobs to run again"))


def _is_worth_planning(partition: Partition, application: Application) -> bool:
    """A DAG's is not: what its nodes need is known only when they are ready, and PRIORITY is to decide their order."""
    if application.has_nodes:
        return False
    if _has_level(application):
        return True
    predictor, owner = partition.predictor, application.owner
    for step in islice(_steps_to_come(application.top), outlines.NEAR):
        inner = step.spec.workflow and (each for _, each in islice(step.spec.workflow.walk(), outlines.NEAR))
        for spec in inner or [step.spec]:
            prediction = predictor.predict(owner, spec, None, None if inner else step.likeness)
            if prediction.basis is not Basis.ASSUMED and prediction.seconds >= _LONG_SECONDS:
                return True
    return any(age >= _LONG_SECONDS for _, _, _, age in _ages(partition, application))


def _steps_to_come(round: Round) -> Iterator[StepRun]:
    for step in outlines.unended(round):
        yield from chain(_steps_to_come(step.rounds[-1]) if step.rounds else (), [step])


def _ages(partition: Partition, application: Application) -> Iterator[tuple[StepRun, tuple[int, int], str, float]]:
    for (job, attempt), assignment in islice(application.open_attempts.items(), _ATTEMPTS_EXAMINED):
        if (started := assignment.started.get(job)) is not None:
            yield assignment.step, (job, attempt), assignment.to.worker, (partition.now.wall - started).total_seconds()


def _next_outline(partition: Partition, application: Application, watch: Watch) -> Outlined | None:
    is_first = watch.edition == (0, 0)
    is_gone = application.ended is not None or application.id in partition.pending.erased
    interval = min(max(_LEAST_INTERVAL, _SHARE_THAT_MATTERS * watch.length), _MOST_INTERVAL)
    is_due = (is_first or watch.causes or watch.is_wanted) and watch.may_plan(partition.now.monotonic, interval)
    if not (is_gone or is_due or partition.pending.ticked):
        return None
    version = partition.next_version()
    is_stalled = partition.pending.ticked and application.is_stalled
    if is_gone or is_stalled or (is_due and not is_first and not _is_worth_planning(partition, application)):
        del partition.watches[application]
        application.planned_end = None
        partition.backlogs.planned.pop(application.id, None)
        return Outlined(version, version, Outline(application.id))
    outline, premises = outlines.of_application(partition, application, outlines.NEAR)
    if is_first:
        partition.backlogs.planned[application.id] = application.owner
        for step in filter(None, map(application.steps.get, premises.seconds)):
            partition.backlogs.reconsider(step)
    if is_due:
        watch.edition, watch.premises, watch.steps, watch.is_wanted = version, premises, len(premises.seconds), False
        while watch.causes:
            watch.told.add(watch.causes.pop(next(iter(watch.causes))))
    return Outlined(version, watch.edition, outline, watch.answered)


def _find_causes(partition: Partition) -> None:
    pending, watches = partition.pending, partition.watches
    for step in pending.steps:
        if (watch := watches.get(step.application)) is not None and (
            failed := _failed_assumption(step, watch.premises)
        ):
            watch.causes.add(Cause(CauseKind.ASSUMPTION, failed))
    for application in [each for each in pending.applications if each in watches]:
        watch = watches[application]
        for past in pending.history.get(application.id, ()):
            if cause := _surprise(partition, application, watch, past):
                watch.causes.add(cause)
    for step in pending.steps:
        if step.verdict is not None and (watch := watches.get(step.application)) is not None:
            left = watch.premises.seconds
            if left.pop(step.name, None) is not None and watch.premises.is_cut and len(left) == watch.steps // 2:
                watch.causes.add(Cause(CauseKind.HORIZON, "half of the steps that were planned have ended"))
    for (id, _), notes in pending.notes.items():
        for note in notes:
            if note.user and id in partition.applications and (watch := watches.get(partition.applications[id])):
                watch.causes.add(Cause(CauseKind.ACTION, f"jobs were {note.event} by {note.user}"))


def _failed_assumption(step: StepRun, premises: Premises) -> str | None:
    """Each is judged once."""
    name = step.name
    if name in premises.branches and step.opening is not None:
        premises.branches.remove(name)
        if step.verdict is Verdict.BYPASSED:
            return f"step {name!r} was skipped, and was assumed to run"
    if (
        name in premises.fan_outs
        and step.first_job is not None
        and (jobs := premises.fan_outs.pop(name)) != len(step.jobs)
    ):
        return f"step {name!r} has {count(len(step.jobs), 'job')}, and was assumed to have {jobs:,}"
    if (assumed := premises.iterations.get(name)) is not None:
        has_ended_early = step.verdict is Verdict.SUCCEEDED and len(step.rounds) < assumed
        if has_ended_early or len(step.rounds) > assumed:
            del premises.iterations[name]
            news = "ended after" if has_ended_early else "has begun"
            return f"loop {name!r} {news} {count(len(step.rounds), 'iteration')}, and was assumed to have {assumed:,}"
    return None


def _surprise(partition: Partition, application: Application, watch: Watch, past: PastAttempt) -> Cause | None:
    attempt, step = past.attempt, application.step_of(past.job)
    was_overdue = watch.overdue.pop((past.job, attempt.number), None) is not None
    if step is None or (predicted := _predicted(partition, watch, step, attempt.worker)) is None:
        return None
    name, phase = step.job_name(step.position(past.job)), step.jobs.phase(step.position(past.job))
    if attempt.outcome is Outcome.SUCCEEDED:
        if not was_overdue and not attempt.resumed_from and _is_far(watch, attempt.seconds, predicted):
            message = f"{name} took {attempt.seconds:,.1f} s on {attempt.worker}, and was predicted to take"
            return Cause(CauseKind.PREDICTION, f"{message} {predicted:,.1f} s")
    elif attempt.outcome is not Outcome.CANCELLED and phase is not Phase.SUCCEEDED and _matters(watch, predicted):
        return Cause(CauseKind.SETBACK, f"an attempt of {name} on {attempt.worker} ended as {attempt.outcome}")
    return None


def _find_overdue(partition: Partition, application: Application, watch: Watch) -> None:
    """A job is a cause again each time that its age has doubled."""
    for step, attempt, worker, age in _ages(partition, application):
        predicted = _predicted(partition, watch, step, worker)
        if predicted is not None and age > predicted and _is_far(watch, age, watch.overdue.get(attempt, predicted)):
            watch.overdue[attempt] = age
            message = f"{step.job_name(step.position(attempt[0]))} has run for {age:,.1f} s on {worker}"
            watch.causes.add(Cause(CauseKind.PREDICTION, f"{message}, and was predicted to take {predicted:,.1f} s"))


def _predicted(partition: Partition, watch: Watch, step: StepRun, worker: str) -> float | None:
    if (seconds := watch.premises.seconds.get(step.name)) is None:
        return None
    then, now = watch.premises.typical_mips, partition.predictor.machines.typical_mips
    return seconds * (then / now if then and now else 1.0) / partition.predictor.speed(step.application.owner, worker)


def _is_far(watch: Watch, seconds: float, predicted: float) -> bool:
    return max(seconds, predicted) > _FAR * min(seconds, predicted) and _matters(watch, abs(seconds - predicted))


def _matters(watch: Watch, seconds: float) -> bool:
    return seconds >= max(_LONG_SECONDS, _SHARE_THAT_MATTERS * watch.length)
