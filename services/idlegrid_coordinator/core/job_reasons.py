"""Why a job is not running, as far as its own state says. A queued job is the scheduler's to explain."""

from idlegrid_coordinator.core import job_views
from idlegrid_coordinator.core.application import Application, StepRun
from idlegrid_coordinator.core.job_table import Phase, Tally
from idlegrid_model.explanations import Explanation
from idlegrid_model.ids import Target
from idlegrid_model.shapes import Shape
from idlegrid_model.states import ApplicationState, Obstacle
from idlegrid_model.words import listing

# Of several jobs, the one that the user most likely wonders about.
_MOST_TELLING = (Phase.QUEUED, Phase.HELD, Phase.SUSPENDED, Phase.ASSIGNED, Phase.WAITING, Phase.RUNNING, Phase.FAILED)


def explain(application: Application, target: Target) -> tuple[Explanation, Shape | None]:
    step, position = _most_telling(application.select(target))
    reason, message = _reason(step, position)
    explanation = Explanation(subject=job_views.id_of(step, position), reason=reason, message=message)
    return explanation, step.shape_at(position) if step.jobs.phase(position) is Phase.QUEUED else None


def _most_telling(selection: list[tuple[StepRun, range]]) -> tuple[StepRun, int]:
    for phase in _MOST_TELLING:
        for step, span in selection:
            if step.jobs.counts[phase] and (position := next(step.jobs.positions(span, (phase,)), None)) is not None:
                return step, position
    return selection[0][0], selection[0][1].start


def _reason(step: StepRun, position: int) -> tuple[Obstacle, str]:
    match phase := step.jobs.phase(position):
        case Phase.QUEUED:
            return Obstacle.BUSY, "it is queued"
        case Phase.WAITING:
            return Obstacle.DEPENDENCY, f"it waits for {_awaited(step)}"
        case Phase.ASSIGNED:
            worker = _worker(step, position)
            return Obstacle.STARTING, f"it has been sent to {worker}, and starts once its inputs and a CPU are ready"
        case Phase.RUNNING:
            return Obstacle.RUNNING, f"it is running on {_worker(step, position)}"
        case Phase.SUSPENDED:
            return Obstacle.SUSPENDED, (
                f"it is suspended on {_worker(step, position)}, whose owner needs the machine;"
                " it continues when that is idle again, or is evicted and runs elsewhere"
            )
    _, cause = job_views.cause_of_state(step, position, phase)
    if phase is Phase.HELD:
        return Obstacle.HELD, cause or ""
    return Obstacle.ENDED, f"it has ended as {phase.state}" + (f": {cause}" if cause else "")


def _worker(step: StepRun, position: int) -> str:
    attempt = (step.numbers[position], step.jobs.tally(position, Tally.ATTEMPTS))
    return step.application.open_attempts[attempt].to.worker


def _awaited(step: StepRun) -> str:
    application = step.application
    needs = [application.steps[need] for need in dict.fromkeys(step.spec.needs) if need in step.unmet]
    names = [f"step {need.name!r} ({_progress(need)})" for need in needs]
    names += [f"application {id}" for id in step.spec.after if application.awaited[int(id)] is ApplicationState.ACTIVE]
    return listing(names) or "the list of its inputs, which takes a moment"


def _progress(step: StepRun) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in step.jobs.counts.by_state().items())
