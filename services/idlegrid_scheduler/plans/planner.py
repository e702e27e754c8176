"""Makes plans a slice at a time, between rounds: for the applications that follow one, and for users who ask."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from idlegrid_model import routes
from idlegrid_model.errors import GridError, UnavailableError
from idlegrid_model.goals import Appraisal, Choice
from idlegrid_model.ids import partition_of_application
from idlegrid_model.messages import Message, Outgoing
from idlegrid_model.outlines import Appraise, Appraised, Outline, Outlined, OutlineWanted, Planned, Underway
from idlegrid_model.plans import Cause, CauseKind, Causes, Plan
from idlegrid_model.predictions import mips_of
from idlegrid_model.timing import STALE_AFTER, TICK
from idlegrid_planning import EFFORT
from idlegrid_planning.work import Sliced
from idlegrid_scheduler.plans import crews
from idlegrid_scheduler.plans.appraising import appraise
from idlegrid_scheduler.plans.crews import Crews
from idlegrid_scheduler.plans.followed import FollowedPlan, Sent
from idlegrid_scheduler.plans.layouts import Layout
from idlegrid_scheduler.plans.previews import preview
from idlegrid_scheduler.pool import Pool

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
class _Application:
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
        self._applications: dict[int, _Application] = {}
        self._work: dict[object, tuple[_Work, float]] = {}
        """By application or question, in turn, each with the time at which it may go on."""

        self._fresh: dict[object, None] = {}
        self._appraising: dict[int, Appraise] = {}
        """By application, the latest that has yet to be answered."""

        self._questions = 0
        self._outgoing: list[Outgoing] = []

    def next_work(self) -> float:
        return min((moment for _, moment in self._work.values()), default=math.inf)

    def on_outlined(self, message: Outlined, now: float) -> None:
        id = message.outline.application
        planned = self._applications.get(id) or _Application(FollowedPlan(id))
        if message.version <= planned.version:
            return
        if not message.outline.parts:
            self._drop(planned)
            return
        self._applications[id], self._pool.plans[id] = planned, planned.plan
        is_due = planned.is_doubted or planned.edition != message.edition
        planned.version, planned.edition, planned.heard, planned.is_doubted = (
            message.version,
            message.edition,
            now,
            False,
        )
        crews.calibrate(message.outline, self._pool.fleet)
        planned.plan.hear(message.outline, now)
        late, length = planned.plan.lateness(now), planned.plan.end - planned.plan.made
        if not (is_due or planned in self._work) and late > max(TICK, _MOST_BEHIND * length):
            planned.causes.add(Cause(CauseKind.PREDICTION, f"it is {late:,.0f} s behind its plan"))
            is_due, planned.plan.end = True, math.inf
        if is_due:
            planned.plan.sent, planned.answer = [], None
            self._work[planned] = (self._plan(planned, message, now), now)
            self._fresh[planned] = None
        elif planned.answer is not None and planned.answer.version > message.answered:
            self._tell(planned, replace(planned.answer, seconds_left=max(0.0, planned.plan.end - now)))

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
        for planned in [planned for planned in self._applications.values() if now - planned.heard > STALE_AFTER]:
            self._drop(planned)

    def work(self, now: float) -> list[Outgoing]:
        """Call before each round. It takes one slice, or a few if an outline has come."""
        self._now = now
        for planned in self._applications.values():
            if (
                planned.crews is not None
                and planned.crews.usable != self._pool.fleet.usable
                and planned not in self._work
            ):
                self._work[planned] = (self._check_workers(planned), now)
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

    def _drop(self, planned: _Application) -> None:
        self._applications.pop(planned.plan.application, None)
        self._pool.plans.pop(planned.plan.application, None)
        self._work.pop(planned, None)

    def _tell(self, planned: _Application, message: Message) -> None:
        self._outgoing.append(Outgoing(routes.partition(partition_of_application(planned.plan.application)), message))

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

    def _plan(self, planned: _Application, message: Outlined, heard: float) -> _Work:
        plan, outline = planned.plan, message.outline
        yield from self._find_turnover(planned)
        chosen = planned.crews = yield from crews.choose(self._pool, outline, self._clock)
        if all(map(crews.has_room_for, chosen.by_shape, outline.shapes)):
            layout = yield from self._steer(plan, outline, heard, chosen, _QUICK_EFFORT)
            # A search would only shorten a part that ends at an arbitrary place.
            if not outline.is_cut:
                yield _SEARCH_AFTER
                effort = int(min(EFFORT, (plan.end - plan.made) * _EFFORT_A_SECOND))
                layout = yield from self._steer(plan, outline, heard, chosen, effort)
            left, causes, planned.causes = max(0.0, plan.end - self._now), list(planned.causes.values()), Causes()
            ads = [(each.name, mips_of(each.offer.ad), each.offer.ad.cpus) for each in layout.workers]
            about = (plan.application, message.version, self._pool.name)
            planned.answer = Planned(*about, left, causes, layout.assumptions(), chosen.is_contested, ads)
            self._tell(planned, planned.answer)
        plan.sent = None

    def _steer(self, plan: FollowedPlan, outline: Outline, heard: float, chosen: Crews, effort: int) -> Sliced[Layout]:
        known = list(plan.sent or ())
        layout = Layout(_as_of(outline, heard, known, self._now), chosen, self._now)
        schedule = yield from layout.solve(effort)
        stints, lanes = yield from layout.as_stints(schedule)
        plan.follow(stints, lanes, (plan.sent or [])[len(known) :])
        plan.made, plan.end = layout.made, layout.made + schedule.makespan
        return layout

    def _check_workers(self, planned: _Application) -> _Work:
        if (yield from self._find_turnover(planned)):
            planned.is_doubted = True
            self._tell(planned, OutlineWanted(planned.plan.application))

    def _find_turnover(self, planned: _Application) -> Sliced[bool]:
        """Notes the workers of its plan that have gone since it last looked, and the useful ones that have come."""
        fleet, outline, chosen = self._pool.fleet, planned.plan.outline, planned.crews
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
            planned.causes.add(Cause(CauseKind.WORKERS, news[0], len(news)))
        return bool(news)

    def _answer(self, outline: Outline, answer: Callable[[Plan | GridError], None]) -> _Work:
        try:
            answer((yield from preview(self._pool, outline, self._clock, EFFORT)))
        except GridError as error:
            answer(error)
        except Exception:
            answer(GridError("the plan could not be made; the scheduler's log has the cause"))
            raise
        finally:
            self._questions -= 1

    def _clock(self) -> float:
        return self._now


def _is_fresh(message: Appraise) -> bool:
    return message.outline.goal is not None and message.outline.goal.choice is None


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
