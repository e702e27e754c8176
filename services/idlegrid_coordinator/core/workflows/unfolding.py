"""Loops and sub-workflows. Their steps are made a round at a time, when they are reached.

Until then one job stands for them, so that they can be listed, held and cancelled. A loop keeps that job, for the
iterations that may yet come, unless it ends well.
"""

from collections.abc import Callable

from idlegrid_coordinator.core.state.opening import Fault, Opening
from idlegrid_coordinator.core.state.round import Round
from idlegrid_coordinator.core.state.selection import steps_named
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.workflows import findings
from idlegrid_model import conditions
from idlegrid_model.errors import InvalidError
from idlegrid_model.graphs import step_order
from idlegrid_model.limits import MAX_JOBS_PER_APPLICATION, MAX_STEPS_PER_APPLICATION
from idlegrid_model.spec import ITERATION, Step
from idlegrid_model.states import Reason
from idlegrid_model.sweeps import as_swept, sweep_of
from idlegrid_model.words import count


def ending(step: StepRun, over_quota: Callable[[int], Fault | None]) -> Opening | None:
    """None if it is to have another round. The findings of its last one must be known."""
    if step.rounds and step.spec.until is not None:
        last = step.rounds[-1]
        try:
            holds, values = conditions.decide(
                step.spec.until, findings.result_of_round(last) | {ITERATION: last.number}
            )
        except InvalidError as error:
            return Opening(fault=Fault(Reason.CONDITION_INVALID, f"until: {error}"))
        if holds:
            return Opening(is_satisfied=True)
        # A retry has begun the next round by itself, and so allows as many again.
        if last.number % step.spec.iteration_limit == 0:
            message = f"{step.spec.until} is still false after {count(last.number, 'iteration')}"
            return Opening(fault=Fault(Reason.MAX_ITERATIONS, message + (f": {values}" if values else "")))
    return Opening(fault=fault) if (fault := beyond_limits(step) or over_quota(_jobs_in_a_round(step))) else None


def beyond_limits(step: StepRun) -> Fault | None:
    """Why it cannot have another round."""
    application, steps = step.application, _steps_of(step)
    for total, limit, what in (
        (len(application.steps) + len(steps), MAX_STEPS_PER_APPLICATION, "steps"),
        (application.next_job + _jobs_in_a_round(step), MAX_JOBS_PER_APPLICATION, "jobs"),
    ):
        if total > limit:
            return Fault(
                Reason.INPUT_INVALID, f"going on would take the application past its limit of {limit:,} {what}"
            )
    return None


def unfold(step: StepRun, first_job: int, first_serial: int, *, is_past: bool = False) -> Round:
    """A round that `is_past` is only being loaded. A loop's files may pile up, and it is then not given them."""
    carried = None if is_past and not _sweeps_what_it_is_given(step) else findings.outputs_so_far(step.rounds)
    if carried is not None and step.rounds:
        _forget_files(step, step.rounds[-1])
    round = Round(step, len(step.rounds) + 1, first_job, first_serial, carried, workflow=step.spec.workflow)
    step.rounds.append(round)
    if (workflow := step.spec.workflow) is None:
        step.application.fill(round, [step.key], step.definitions)
    else:
        step.application.fill(round, step_order(workflow.steps), workflow.steps)
    if step.spec.until is None:
        step.jobs.clear()
    return round


def _forget_files(loop: StepRun, round: Round) -> None:
    round.carried = None
    for step in steps_named(loop.application, round.name):
        step.inherited = []


def _sweeps_what_it_is_given(step: StepRun) -> bool:
    inner = (each for _, each in step.spec.workflow.walk()) if step.spec.workflow else [step.spec.body()]
    return any(isinstance(each.each_file, str) and (not each.needs or each.until) for each in inner)


def _jobs_in_a_round(step: StepRun) -> int:
    return sum(len(sweep_of(each)) for each in as_swept(_steps_of(step)).values() if not each.unfolds)


def _steps_of(step: StepRun) -> dict[str, Step]:
    return {step.key: step.spec.body()} if step.spec.workflow is None else step.spec.workflow.steps
