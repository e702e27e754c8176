"""A plan that a user has asked to see, and that nothing follows."""

from collections.abc import Callable

from msgspec.structs import replace

from idlegrid_model.errors import ConflictError
from idlegrid_model.goals import Choice, judged, with_appraisal
from idlegrid_model.outlines import Outline
from idlegrid_model.plans import Plan
from idlegrid_model.service_levels import ServiceLevel
from idlegrid_model.shapes import Shape
from idlegrid_model.words import count
from idlegrid_planning.work import Sliced
from idlegrid_scheduler.plans import crews
from idlegrid_scheduler.plans.appraising import appraise
from idlegrid_scheduler.plans.layouts import Layout
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.why.job import why_no_worker


def preview(pool: Pool, outline: Outline, clock: Callable[[], float], effort: int) -> Sliced[Plan]:
    if not outline.parts:
        return Plan(makespan=0.0, schedule=[], critical_path=[], assumptions=outline.assumptions)
    level = None
    if outline.goal is not None:
        level, choice = yield from _judge(pool, outline, clock)
        outline = _kept_to(outline, choice)
    chosen = yield from crews.choose(pool, outline, clock)
    for part in outline.parts:
        if not crews.has_room_for(chosen.by_shape[part.shape], outline.shapes[part.shape]):
            why = why_no_worker(pool, outline.shapes[part.shape], clock())
            raise ConflictError(f"step {part.step!r} has no worker to be planned on: {why}")
    layout = Layout(outline, chosen, clock())
    schedule = yield from layout.solve(effort)
    return replace((yield from layout.as_plan(schedule, pool.fleet.rules)), service_level=level)


def _judge(pool: Pool, outline: Outline, clock: Callable[[], float]) -> Sliced[tuple[ServiceLevel, Choice]]:
    """What would be reserved is taken to be had."""
    goal = outline.goal
    assert goal is not None
    appraisal = yield from appraise(pool, outline, clock)
    if wanted := appraisal.wanted:
        granted = replace(goal, level=replace(goal.level, reserve=False), rooms=goal.rooms + wanted, choice=None)
        appraisal = yield from appraise(pool, replace(outline, goal=granted), clock)
        appraisal.assumptions.append(f"{count(sum(room.cpus for room in wanted), 'CPU')} can be reserved at once")
    level = replace(with_appraisal(goal.level, appraisal, goal.now), pending=False)
    return judged(level, goal.now, appraisal.obstacle), appraisal.choice


def _kept_to(outline: Outline, choice: Choice) -> Outline:
    shapes: dict[Shape, int] = {}
    kept = (replace(outline.shapes[part.shape], groups=choice.groups_for(part.step)) for part in outline.parts)
    parts = [
        replace(part, shape=shapes.setdefault(shape, len(shapes)))
        for part, shape in zip(outline.parts, kept, strict=True)
    ]
    return replace(outline, parts=parts, shapes=list(shapes))
