"""Steps as users see them."""

from collections import Counter

from msgspec.structs import replace

from idlegrid_coordinator.core.predictions.predictor import Predictor
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.selection import steps_named
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_model.ads import job_ad
from idlegrid_model.predictions import Basis, Prediction
from idlegrid_model.views import StepStatus


def step_statuses(
    application: Application, name: str | None = None, predictor: Predictor | None = None
) -> list[StepStatus]:
    """Of all steps, or of those that the name stands for. These count as final if they are among themselves."""
    steps = application.ordered if name is None else steps_named(application, name)
    chosen = set(steps)
    clusters = {step.shown_as: step for step in steps if step.shown_as is not step and step.shown_as in chosen}
    attributes = {shape: job_ad(shape, None) for shape in {step.shape for step in steps}}
    counts = {step: Counter(step.jobs.counts.by_state()) for step in steps}
    for step in steps:
        if step.round.parent in chosen:
            counts[step.round.parent] += counts[step]
    return [
        StepStatus(
            name=step.name,
            needs=[need.name for need in step.needs],
            final=all(chosen.isdisjoint(each.dependants) for each in step.ancestry),
            sweep=own.template.sweep,
            outputs=[] if step.spec.unfolds else step.spec.outputs,
            counts=dict(counts[step]),
            attributes={name: str(value) for name, value in attributes[own.shape].items()},
            verdict=step.verdict,
            parent=step.round.parent.name if step.round.parent else None,
            round=iteration.name if (iteration := step.round.iteration) else None,
            unfolds=step.spec.unfolds,
            node=step.node is not None,
            iterations=0 if step.spec.until is None else len(step.rounds),
            when=step.spec.when,
            until=step.spec.until,
            each_job=step.leader.name if step.leader else None,
            always=step.spec.always,
            transfers=step.spec.transfer is not None or step.spec.node is not None,
            prediction=_prediction(own, predictor) if predictor and not own.spec.unfolds else None,
        )
        for step, own in ((each, clusters.get(each, each)) for each in steps)
        if clusters.get(step.shown_as) is not step
    ]


def _prediction(step: StepRun, predictor: Predictor) -> Prediction | None:
    if (prediction := step.plain_prediction(predictor)).basis is Basis.ASSUMED:
        return None
    return replace(prediction, seconds=round(prediction.seconds, 3), at_most=round(prediction.at_most, 3))
