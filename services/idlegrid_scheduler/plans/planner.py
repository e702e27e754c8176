"""Makes plans a slice at a time, between rounds: for the applications that follow one, and for users who ask."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from idlegrid_model import routes
from idlegrid_model.errors import ConflictError, GridError, UnavailableError
from idlegrid_model.goals import Appraisal, Choice, judged, with_appraisal
from idlegrid_model.ids import partition_of_application
from idlegrid_model.messages import Message, Outgoing
from idlegrid_model.outlines import Appraise, Appraised, Outline, Outlined, OutlineWanted, Planned, Underway
from idlegrid_model.plans import Cause, CauseKind, Causes, Plan
from idlegrid_model.predictions import mips_of
from idlegrid_model.service_levels import ServiceLevel
from idlegrid_model.shapes import Shape
from idlegrid_model.timing import STALE_AFTER, TICK
from idlegrid_model.words import count
from idlegrid_planning import EFFORT, Schedule, plan_in_slices
from idlegrid_planning.work import Sliced
from idlegrid_scheduler.plans import crews
from idlegrid_scheduler.plans.appraising import appraise
from idlegrid_scheduler.plans.crews import Crews
from idlegrid_scheduler.plans.followed import FollowedPlan, Sent
from idlegrid_scheduler.plans.layouts import Layout
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.why.job import explain_shapes

# A new outline gets a quick plan before the next round, if that takes no more than so many slices. The search for a
# better one begins a moment later, from where the first jobs have gone.
_FIRST_SLICES = 8
_QUICK_EFFORT = 12_000
_SEARCH_AFTER = 0.1

# For each second that the application has left: about a hundredth of a second.
_EFFORT_A_SECOND = 16_000

# Of the plan's length: many small errors, or other users' jobs, may add up to this.
_MOST_BEHIND = 0.25

_MOST_QUESTIONS = 16
_AWAITS_RULES = 0.2

# A computation yields None after a slice, or the seconds for which it has nothing to do.
_Work = Generator[float | None, None, None]


@dataclass(eq=False, slots=True)
class _Case:
    """An application that is planned."""

    plan: FollowedPlan
    version: tuple[int, int] = (0, 0)
    edition: tuple[int, int] = (0, 0)
    heard: float = 0.0
    crews: Crews | None = None
    causes: Causes = field(default_factory=Causes)
    is_doubted: bool = False
    answer: Planned | None = None


class Planner:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._now = 0.0
        self._cases: dict[int, _Case] = {}
        self._work: dict[object, tuple[_Work, float]] = {}
        """By case or question, in turn, each with the time at which it may go on."""

        self._fresh: dict[object, None] = {}
        self._appraising: dict[int, Appraise] = {}
        """By application, the latest that has yet to be answered."""

        self._questions = 0
        self._outgoing: list[Outgoing] = []

    def next_work(self) -> float | None:
        return min((moment for _, moment in self._work.values()), default=None)

    def on_outlined(self, message: Outlined, now: float) -> None:
        id = message.outline.application
        case = self._cases.get(id) or _Case(FollowedPlan(id))
        if message.version <= case.version:
            return
        if not message.outline.parts:
            self._drop(case)
            return
        self._cases[id], self._pool.plans[id] = case, case.plan
        is_due = case.is_doubted or case.edition != message.edition
        case.version, case.edition, case.heard, case.is_doubted = message.version, message.edition, now, False
        crews.calibrate(message.outline, self._pool.fleet)
        case.plan.hear(message.outline, now)
        late, length = case.plan.lateness(now), case.plan.end - case.plan.made
        if not (is_due or case in self._work) and late > max(TICK, _MOST_BEHIND * length):
            case.causes.add(Cause(CauseKind.PREDICTION, f"it is {late:,.0f} s behind its plan"))
            is_due, case.plan.end = True, math.inf
        if is_due:
            case.plan.sent, case.answer = [], None
            self._work[case] = (self._plan(case, message, now), now)
            self._fresh[case] = None
        elif case.answer is not None and case.answer.version > message.answered:
            self._tell(case, replace(case.answer, seconds_left=max(0.0, case.plan.end - now)))

    def on_appraise(self, message: Appraise, now: float) -> None:
        """One that is under way is finished first, or none might ever be."""
        id = message.outline.application
        if (known := self._appraising.get(id)) is None:
            self._work[id] = (self._appraise(id), now)
            if _is_fresh(message):
                self._fresh[id] = None
        if known is None or known.version < message.version:
            self._appraising[id] = message

    def ask(self, outline: Outline, answer: Callable[[Plan | GridError], None]) -> None:
        if self._questions >= _MOST_QUESTIONS:
            answer(UnavailableError("the scheduler is making too many plans at once; try again"))
            return
        self._questions += 1
        crews.calibrate(outline, self._pool.fleet)
        self._work[object()] = (self._answer(outline, answer), self._now)

    def on_tick(self, now: float) -> None:
        for case in [case for case in self._cases.values() if now - case.heard > STALE_AFTER]:
            self._drop(case)

    def work(self, now: float) -> list[Outgoing]:
        """Call before each round. It takes one slice, or a few if an outline has come."""
        self._now = now
        for case in self._cases.values():
            if case.crews is not None and case.crews.usable != self._pool.fleet.usable and case not in self._work:
                self._work[case] = (self._check_workers(case), now)
        fresh, self._fresh = self._fresh, {}
        for _ in range(_FIRST_SLICES if fresh else 1):
            due = (key for key in fresh or self._work if key in self._work and self._work[key][1] <= now)
            if (key := next(due, None)) is None:
                break
            self._advance(key)
        outgoing, self._outgoing = self._outgoing, []
        return outgoing

    def _advance(self, key: object) -> None:
        work, _ = self._work.pop(key)
        with suppress(StopIteration):
            self._work[key] = (work, self._now + (next(work) or 0.0))

    def _drop(self, case: _Case) -> None:
        self._cases.pop(case.plan.application, None)
        self._pool.plans.pop(case.plan.application, None)
        self._work.pop(case, None)

    def _tell(self, case: _Case, message: Message) -> None:
        self._outgoing.append(Outgoing(routes.partition(partition_of_application(case.plan.application)), message))

    def _appraise(self, id: int) -> _Work:
        route = routes.partition(partition_of_application(id))
        while self._pool.fleet.rules is None:
            yield _AWAITS_RULES
        while id in self._appraising:
            message = self._appraising[id]
            appraisal = Appraisal(Choice(), obstacle="it could not be planned; the scheduler's log has the cause")
            try:
                crews.calibrate(message.outline, self._pool.fleet)
                appraisal = yield from appraise(self._pool, message.outline, self._clock)
            except Exception:
                del self._appraising[id]
                raise
            finally:
                workers = crews.sample_of(self._pool.fleet) if _is_fresh(message) else []
                typical = message.outline.paces.typical_mips
                answer = Appraised(id, message.version, self._pool.name, appraisal, workers, typical)
                self._outgoing.append(Outgoing(route, answer))
            if self._appraising[id] is message:
                del self._appraising[id]

    def _plan(self, case: _Case, message: Outlined, heard: float) -> _Work:
        plan, outline = case.plan, message.outline
        yield from self._find_turnover(case)
        chosen = case.crews = yield from crews.choose(self._pool, outline, self._clock)
        if all(map(crews.has_room_for, chosen.by_shape, outline.shapes)):
            layout = yield from self._steer(plan, outline, heard, chosen, _QUICK_EFFORT)
            # A search would only shorten a part that ends at an arbitrary place.
            if not outline.is_cut:
                yield _SEARCH_AFTER
                effort = int(min(EFFORT, (plan.end - plan.made) * _EFFORT_A_SECOND))
                layout = yield from self._steer(plan, outline, heard, chosen, effort)
            left, causes, case.causes = max(0.0, plan.end - self._now), list(case.causes.values()), Causes()
            ads = [(each.name, mips_of(each.offer.ad), each.offer.ad.cpus) for each in layout.workers]
            about = (plan.application, message.version, self._pool.name)
            case.answer = Planned(*about, left, causes, layout.assumptions(), chosen.is_contested, ads)
            self._tell(case, case.answer)
        plan.sent = None

    def _steer(self, plan: FollowedPlan, outline: Outline, heard: float, chosen: Crews, effort: int) -> Sliced[Layout]:
        known = list(plan.sent or ())
        layout = Layout(_as_of(outline, heard, known, self._now), chosen, self._now)
        schedule = yield from _solve(layout, effort)
        stints, lanes = yield from layout.as_stints(schedule)
        plan.follow(stints, lanes, (plan.sent or [])[len(known) :])
        plan.made, plan.end = layout.made, layout.made + schedule.makespan
        return layout

    def _check_workers(self, case: _Case) -> _Work:
        if (yield from self._find_turnover(case)):
            case.is_doubted = True
            self._tell(case, OutlineWanted(case.plan.application))

    def _find_turnover(self, case: _Case) -> Sliced[bool]:
        """Notes the workers of its plan that have gone since it last looked, and the useful ones that have come."""
        fleet, outline, chosen = self._pool.fleet, case.plan.outline, case.crews
        if chosen is None or (usable := fleet.usable) == chosen.usable:
            return False
        gone = [each for each in chosen.workers() if each.bit & chosen.usable and not fleet.is_usable(each)]
        news = [f"worker {each.name} has gone" for each in gone]
        came, slowest = usable & ~chosen.usable, min(crew.slowest for crew in chosen.by_shape)
        for partners in crews.partners_of(self._pool, outline.shapes if came else [], self._clock):
            if partners is None:
                yield
            elif matching := partners & came & fleet.usable:
                came ^= matching
                useful = (each for each in fleet.among(matching) if crews.speed_of(each, outline) > slowest)
                news += [f"worker {each.name} has come" for each in useful]
        chosen.usable = usable
        if news:
            case.causes.add(Cause(CauseKind.WORKERS, news[0], len(news)))
        return bool(news)

    def _answer(self, outline: Outline, answer: Callable[[Plan | GridError], None]) -> _Work:
        try:
            answer((yield from self._predict(outline)))
        except GridError as error:
            answer(error)
        except Exception:
            answer(GridError("the plan could not be made; the scheduler's log has the cause"))
            raise
        finally:
            self._questions -= 1

    def _predict(self, outline: Outline) -> Sliced[Plan]:
        if not outline.parts:
            return Plan(makespan=0.0, schedule=[], critical_path=[], assumptions=outline.assumptions)
        level = None
        if outline.goal is not None:
            level, choice = yield from self._judge(outline)
            outline = _kept_to(outline, choice)
        chosen = yield from crews.choose(self._pool, outline, self._clock)
        for part in outline.parts:
            if not crews.has_room_for(chosen.by_shape[part.shape], outline.shapes[part.shape]):
                (why,) = explain_shapes(self._pool, [outline.shapes[part.shape]], self._now)
                raise ConflictError(f"step {part.step!r} has no worker to be planned on: {why.message}")
        layout = Layout(outline, chosen, self._now)
        schedule = yield from _solve(layout, EFFORT)
        return replace((yield from layout.as_plan(schedule, self._pool.fleet.rules)), service_level=level)

    def _judge(self, outline: Outline) -> Sliced[tuple[ServiceLevel, Choice]]:
        """What would be reserved is taken to be had."""
        goal = outline.goal
        assert goal is not None
        appraisal = yield from appraise(self._pool, outline, self._clock)
        if wanted := appraisal.wanted:
            granted = replace(goal, level=replace(goal.level, reserve=False), rooms=goal.rooms + wanted, choice=None)
            appraisal = yield from appraise(self._pool, replace(outline, goal=granted), self._clock)
            appraisal.assumptions.append(f"{count(sum(room.cpus for room in wanted), 'CPU')} can be reserved at once")
        level = replace(with_appraisal(goal.level, appraisal, goal.now), pending=False)
        return judged(level, goal.now, appraisal.obstacle), appraisal.choice

    def _clock(self) -> float:
        return self._now


def next_round(pool: Pool, planner: Planner, now: float) -> float | None:
    """When there is something to do even if no message comes."""
    moments = (pool.next_expiry(), planner.next_work(), *(wait.until for wait in pool.waits.values()))
    return min((each for each in moments if each is not None), default=None) if pool.is_settled else now


def _solve(layout: Layout, effort: int) -> Sliced[Schedule]:
    yield from layout.build()
    slices = plan_in_slices(layout.problem, effort=effort)
    best = next(slices)
    for best in slices:  # noqa: B007
        yield
    assert best is not None
    return best


def _is_fresh(message: Appraise) -> bool:
    return message.outline.goal is not None and message.outline.goal.choice is None


def _kept_to(outline: Outline, choice: Choice) -> Outline:
    shapes: dict[Shape, int] = {}
    kept = (replace(outline.shapes[part.shape], groups=choice.groups_for(part.step)) for part in outline.parts)
    parts = [
        replace(part, shape=shapes.setdefault(shape, len(shapes)))
        for part, shape in zip(outline.parts, kept, strict=True)
    ]
    return replace(outline, parts=parts, shapes=list(shapes))


def _as_of(outline: Outline, heard: float, sent: list[Sent], now: float) -> Outline:
    """With the jobs that have been sent since it was heard. Their indexes do not matter."""
    started: defaultdict[str, list[Underway]] = defaultdict(list)
    for job in sent:
        started[job.step].append(Underway(0, job.worker, now - job.at))
    parts = []
    for part in outline.parts:
        new = started[part.step][: part.unstarted]
        running = [replace(job, age=job.age + now - heard) for job in part.running] + new
        left = part.unstarted - len(new)
        parts.append(replace(part, running=running, spans=[(0, left)] if left else []))
    return replace(outline, parts=parts)
