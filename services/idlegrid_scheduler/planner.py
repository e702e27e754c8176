"""Makes plans a slice at a time, between rounds: for the applications that follow one, and for users who ask."""

from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from idlegrid_model import routes
from idlegrid_model.errors import ConflictError, GridError, UnavailableError
from idlegrid_model.ids import partition_of_application
from idlegrid_model.messages import Message, Outgoing
from idlegrid_model.outlines import Outline, Outlined, OutlineWanted, Planned, Underway
from idlegrid_model.plans import Cause, CauseKind, Plan
from idlegrid_model.timing import STALE_AFTER
from idlegrid_planning import EFFORT, Schedule, plan_in_slices
from idlegrid_planning.work import Sliced
from idlegrid_scheduler import crews
from idlegrid_scheduler.courses import Course, Sent
from idlegrid_scheduler.crews import Crews
from idlegrid_scheduler.layouts import Layout
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.why_job import explain_shapes

# A new outline gets a quick plan before the next round, if that takes no more than so many slices. The search for a
# better one begins a moment later, from where the first jobs have gone.
_FIRST_SLICES = 8
_QUICK_EFFORT = 12_000
_SEARCH_AFTER = 0.1

# For each second that the application has left: about a hundredth of a second.
_EFFORT_A_SECOND = 16_000

_MOST_QUESTIONS = 16

# A computation yields None after a slice, or the seconds for which it has nothing to do.
_Work = Generator[float | None, None, None]


@dataclass(eq=False, slots=True)
class _Case:
    """An application that is planned."""

    course: Course
    version: tuple[int, int] = (0, 0)
    edition: tuple[int, int] = (0, 0)
    heard: float = 0.0
    crews: Crews | None = None
    """Those of its latest plan, until they are found to be out of date."""

    causes: list[Cause] = field(default_factory=list)
    is_doubted: bool = False


class Planner:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._now = 0.0
        self._cases: dict[int, _Case] = {}
        self._work: dict[object, tuple[_Work, float]] = {}
        """By case or question, in turn, each with the time at which it may go on."""

        self._fresh: dict[object, None] = {}
        self._questions = 0
        self._outgoing: list[Outgoing] = []

    def next_work(self) -> float | None:
        return min((moment for _, moment in self._work.values()), default=None)

    def on_outlined(self, message: Outlined, now: float) -> None:
        case = self._cases.get(message.application) or _Case(Course(message.application))
        if message.version <= case.version:
            return
        if not message.outline.parts:
            self._drop(case)
            return
        self._cases[message.application], self._pool.courses[message.application] = case, case.course
        is_due = case.is_doubted or case.edition != message.edition
        case.version, case.edition, case.heard, case.is_doubted = message.version, message.edition, now, False
        crews.calibrate(message.outline, self._pool.fleet)
        case.course.hear(message.outline, now)
        if is_due:
            case.crews, case.course.sent = None, []
            self._work[case] = (self._plan(case, message, now), now)
            self._fresh[case] = None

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
                self._work[case] = (self._check_workers(case, case.crews), now)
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
        self._cases.pop(case.course.application, None)
        self._pool.courses.pop(case.course.application, None)
        self._work.pop(case, None)

    def _tell(self, case: _Case, message: Message) -> None:
        self._outgoing.append(Outgoing(routes.partition(partition_of_application(case.course.application)), message))

    def _plan(self, case: _Case, message: Outlined, heard: float) -> _Work:
        chosen = yield from crews.choose(self._pool, message.outline, self._clock)
        if all(crew.workers for crew in chosen.by_shape):
            _, quick = yield from self._steer(case.course, message.outline, heard, chosen, _QUICK_EFFORT)
            yield _SEARCH_AFTER
            effort = int(min(EFFORT, quick.makespan * _EFFORT_A_SECOND))
            layout, best = yield from self._steer(case.course, message.outline, heard, chosen, effort)
            left, causes, case.causes = max(0.0, layout.made + best.makespan - self._now), case.causes, []
            news = Planned(message.application, message.version, self._pool.name, left, causes, layout.assumptions())
            self._tell(case, news)
        case.crews, case.course.sent = chosen, None

    def _steer(
        self, course: Course, outline: Outline, heard: float, chosen: Crews, effort: int
    ) -> Sliced[tuple[Layout, Schedule]]:
        known = list(course.sent or ())
        layout = Layout(_as_of(outline, heard, known, self._now), chosen, self._now)
        schedule = yield from _solve(layout, effort)
        course.follow(*layout.as_stints(schedule), (course.sent or [])[len(known) :])
        return layout, schedule

    def _check_workers(self, case: _Case, chosen: Crews) -> _Work:
        fleet, outline = self._pool.fleet, case.course.outline
        before, chosen.usable = chosen.usable, fleet.usable
        came, useful = chosen.usable & ~before, dict[str, None]()
        slowest = min(crew.slowest for crew in chosen.by_shape)
        for partners in crews.partners_of(self._pool, outline.shapes if came else [], self._clock):
            if partners is None:
                yield None
            elif matching := partners & came & fleet.usable:
                came ^= matching
                useful |= {each.name: None for each in fleet.among(matching) if crews.speed_of(each, outline) > slowest}
        gone = [each for each in chosen.workers() if not fleet.is_usable(each)]
        news = [f"worker {each.name} has gone" for each in gone] + [f"worker {name} has come" for name in useful]
        if news:
            case.causes = [Cause(CauseKind.WORKERS, news[0], len(news) + sum(each.count for each in case.causes))]
            case.crews, case.is_doubted = None, True
            self._tell(case, OutlineWanted(case.course.application))

    def _answer(self, outline: Outline, answer: Callable[[Plan | GridError], None]) -> _Work:
        try:
            answer((yield from self._predict(outline)))
        except GridError as error:
            answer(error)
        finally:
            self._questions -= 1

    def _predict(self, outline: Outline) -> Sliced[Plan]:
        if not outline.parts:
            return Plan(makespan=0.0, schedule=[], critical_path=[], assumptions=outline.assumptions)
        chosen = yield from crews.choose(self._pool, outline, self._clock)
        for part in outline.parts:
            if not chosen.by_shape[part.shape].workers:
                (why,) = explain_shapes(self._pool, [outline.shapes[part.shape]], self._now)
                raise ConflictError(f"step {part.step!r} has no worker to be planned on: {why.message}")
        layout = Layout(outline, chosen, self._now)
        return layout.as_plan((yield from _solve(layout, EFFORT)))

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
