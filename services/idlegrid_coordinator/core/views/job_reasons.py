"""Why a job is not running, as far as its own state says. A queued job is the scheduler's to explain."""

from collections import Counter

from idlegrid_coordinator.core.accounts import budgets
from idlegrid_coordinator.core.jobs import standings
from idlegrid_coordinator.core.mpi.spans import hosts_of
from idlegrid_coordinator.core.state.application import Application
from idlegrid_coordinator.core.state.job_table import Phase
from idlegrid_coordinator.core.state.selection import select
from idlegrid_coordinator.core.state.step_run import StepRun
from idlegrid_coordinator.core.views import job_views
from idlegrid_coordinator.core.workers import bridges
from idlegrid_model.explanations import Explanation
from idlegrid_model.ids import Target
from idlegrid_model.shapes import Shape
from idlegrid_model.states import ApplicationState, JobState, Obstacle
from idlegrid_model.words import count, listing

# Of several jobs, the one that the user most likely wonders about.
_MOST_TELLING = (Phase.QUEUED, Phase.HELD, Phase.SUSPENDED, Phase.ASSIGNED, Phase.WAITING, Phase.RUNNING, Phase.FAILED)
_ON_A_WORKER = (Obstacle.STARTING, Obstacle.RUNNING, Obstacle.SUSPENDED)


def explain(application: Application, target: Target) -> tuple[Explanation, Shape | str | None]:
    step, position = _most_telling(select(application, target)) or job_views.only_job(application, target)
    reason, message = _reason(step, position)
    explanation = Explanation(subject=job_views.id_of(step, position), reason=reason, message=message)
    if reason is Obstacle.BUSY:
        return explanation, step.shape_at(position)
    return explanation, _flock(step, position) if reason in _ON_A_WORKER else None


def _flock(step: StepRun, position: int) -> str | None:
    places = (each.to for each in step.live_assignments(step.numbers[position]))
    return next((each.worker for each in places if each.bridge == "flock"), None)


def _most_telling(selection: list[tuple[StepRun, range]]) -> tuple[StepRun, int] | None:
    for phase in _MOST_TELLING:
        for step, span in selection:
            if step.jobs.counts[phase] and (position := next(step.jobs.positions(span, (phase,)), None)) is not None:
                return step, position
    return next(((step, span.start) for step, span in selection if span), None)


def _reason(step: StepRun, position: int) -> tuple[Obstacle, str]:
    # One that lacks a machine for its quorum waits for that as any queued job does.
    match phase := Phase.QUEUED if step.polls and step.polls.lacks(position) else step.jobs.phase(position):
        case Phase.QUEUED if step.is_resting:
            return Obstacle.STARTING, "its workers keep failing to start together; it tries again in a few seconds"
        case Phase.QUEUED if step in step.application.account.unaffordable:
            return Obstacle.SERVICE_LEVEL, budgets.why_waiting(step)
        case Phase.QUEUED if not step.room:
            limit = count(step.spec.max_running or 0, "attempt" if step.polls else "job")
            return Obstacle.STEP_LIMIT, f"step {step.name!r} has {limit} on workers, which is its max_running"
        case Phase.QUEUED:
            return Obstacle.BUSY, "it is queued"
        case Phase.WAITING if step.node and (category := step.node.category) and step.node in category.waiting:
            out = f"{count(category.limit, 'node')} under way"
            return Obstacle.STEP_LIMIT, f"its category {category.name!r} has {out}, which is its MAXJOBS"
        case Phase.WAITING:
            return Obstacle.DEPENDENCY, f"it waits for {_awaited(step, position)}"
        case Phase.ASSIGNED:
            worker = _worker(step, position)
            return Obstacle.STARTING, f"it has been sent to {worker}, and starts once its inputs and a CPU are ready"
        case Phase.RUNNING:
            return Obstacle.RUNNING, f"it is running on {_worker(step, position)}"
        case Phase.SUSPENDED if cause := standings.why_awaiting_mount(step, step.numbers[position]):
            return Obstacle.MOUNT, cause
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
    job = step.numbers[position]
    live = step.live_assignments(job)
    return listing(host for each in live for host in [*map(str, hosts_of(each.seats))] or [bridges.title_of(each.to)])


def _awaited(step: StepRun, position: int) -> str:
    application = step.application
    if step.node is not None and step.is_open:
        return "its description to be read from the shared folder, which takes a moment if the warehouses are up"
    if step.rounds and not step.rounds[-1].has_ended:
        return f"iteration {len(step.rounds)} to end"
    if step.leader is not None and step.is_open and position not in step.fed:
        return f"{step.leader.job_name(position)}, which is {step.leader.jobs.phase(position).state}"
    if step in application.seeking:
        return "the search for an earlier result, which keeps a little ahead of the workers"
    others = [each for each in step.round.steps.values() if not each.spec.always] if step.spec.always else []
    needs = [need for need in dict.fromkeys([*step.needs, *others]) if need.verdict is None]
    names = [f"step {need.name!r} ({_progress(need)})" for need in needs]
    names += [f"application {id}" for id in step.spec.after if application.awaited[int(id)] is ApplicationState.ACTIVE]
    return listing(names) or "the list of its inputs, which takes a moment"


def _progress(step: StepRun) -> str:
    counts = sum((Counter(each.jobs.counts.by_state()) for each in step.application.within(step)), Counter[JobState]())
    return ", ".join(f"{jobs:,} {state}" for state, jobs in counts.items())
