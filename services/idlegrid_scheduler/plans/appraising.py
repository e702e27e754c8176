"""A service level's prospects: the groups that it calls for, the end and the cost there, and what to reserve."""

import math
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from idlegrid_model.goals import Appraisal, Choice, Goal, Room, definition_of, in_order
from idlegrid_model.outlines import Outline
from idlegrid_model.predictions import ASSUMED_SECONDS
from idlegrid_model.reservations import LONGEST, SHORTEST
from idlegrid_model.service_levels import Groups, name_groups
from idlegrid_planning import economy
from idlegrid_planning.economy import Market, Terms
from idlegrid_planning.forecasts import Batch, Forecast, can_run
from idlegrid_planning.work import Meter, Sliced
from idlegrid_scheduler.plans.supplies import Supply, cpu_seconds, unbound
from idlegrid_scheduler.pool import Pool
from idlegrid_scheduler.resources import cpus_of
from idlegrid_scheduler.why.job import why_no_worker

# Jobs that should have started, and have not for so long, are kept from it by something that forecasts do not know of,
# such as ranks that cannot reach each other. It is in seconds, or this share of the time to the deadline if more.
_PATIENCE, _PATIENT_SHARE = 30.0, 0.1

# A reservation is charged only until the application ends, so it is cheap to leave room for error.
_RESERVE_FOR_SHARE = 0.7
_RESERVED_LONGER, _RESERVED_BESIDES = 1.5, 10.0

_UNKNOWN_LENGTHS = (
    "its jobs may be shorter than assumed, so it starts on the cheapest workers until they have been timed"
)


def appraise(pool: Pool, outline: Outline, clock: Callable[[], float]) -> Sliced[Appraisal]:
    assert outline.goal is not None
    if not outline.parts:
        return Appraisal(outline.goal.choice or Choice(), 0.0, 0.0, assumptions=outline.assumptions)
    supply = Supply(pool, outline, outline.goal, clock())
    yield from supply.survey(clock)
    appraiser = _Appraiser(supply, outline, outline.goal)
    hopeful = None
    if _is_learning(outline, outline.goal):
        hopeful = Supply(pool, outline, outline.goal, clock(), hopeful=True)
        hopeful.groups = supply.groups
        yield from hopeful.survey(clock)
    appraisal = yield from appraiser.run(hopeful)
    for at in appraiser.stranded[:1]:
        part = outline.parts[at]
        why = why_no_worker(pool, unbound(outline.shapes[part.shape]), clock(), brief=True)
        obstacle = f"step {part.step!r} has too few workers to be planned on: {why}"
        if not pool.fleet.online and appraisal.choice.groups is None:
            # Or else its jobs would go to whichever worker is the first to come.
            appraisal.choice = Choice(groups=())
        return replace(appraisal, seconds=None, cost=None, obstacle=obstacle)
    return appraisal


def _is_learning(outline: Outline, goal: Goal) -> bool:
    """A guess is no reason to pay more, while the first jobs can still tell how long the others will take."""
    guesses = sum(part.jobs for part in outline.parts if part.is_guess)
    return goal.seconds is not None and goal.is_untimed and guesses > 1


class _Appraiser:
    def __init__(self, supply: Supply, outline: Outline, goal: Goal) -> None:
        self._supply, self._outline, self._goal, self._meter = supply, outline, goal, Meter()
        kinds, batches = supply.kinds(), supply.batches()
        every = range(len(supply.groups))
        self.stranded = [at for at, each in enumerate(batches) if each.jobs and not can_run(each, kinds, every)]
        """The parts that no choice has workers for. The rest are planned without them."""

        self._batches = self._runnable(batches)
        self._running_cost = supply.running_cost()
        self._scale = 1 + outline.beyond / max(cpu_seconds(outline), 1e-6)
        level = goal.level
        money = math.inf if level.budget is None else max(0.0, level.budget - level.spent - self._running_cost)
        self._terms = Terms(None if goal.seconds is None else goal.seconds / self._scale, money / self._scale)

    def run(self, hopeful: Supply | None) -> Sliced[Appraisal]:
        goal, supply = self._goal, self._supply
        rooms = goal.rooms
        market = Market(supply.kinds(rooms), self._batches, self._meter)
        present = frozenset(market.groups)
        current = self._current(present)
        if not present:
            return Appraisal(self._choice(market, present), is_deserted=current is not None)
        required = present & {supply.place_of(room.group) for room in rooms}
        standing = current | required if current else None
        chosen = judged = yield from self._choose(market, standing, required)
        if hopeful is not None:
            at_best = Market(hopeful.kinds(rooms), self._runnable(hopeful.batches()), self._meter)
            chosen = (yield from self._choose(at_best, standing, required)) & present or judged
        made = yield from market.forecast(judged)
        wanted, unreserved = (yield from self._rooms_wanted()) if goal.level.reserve else ([], None)
        if goal.refused and self._terms.allow(made, economy.TO_KEEP):
            # What cheap workers will do unreserved is no reason to reserve dear ones.
            wanted = [room for room in wanted if supply.place_of(room.group) in judged]
        notes = [_UNKNOWN_LENGTHS] * (chosen != judged)
        is_idle = goal.idle > max(_PATIENCE, _PATIENT_SHARE * (goal.seconds or 0.0))
        if is_idle and made.start < 1 and not goal.is_short:
            chosen, notes = present, ["no job starts on the workers that were chosen, so any may be used"]
        seconds, cost = self._figures(made, rooms)
        assumptions = [*self._outline.assumptions, *notes, *supply.doubts, *self._drags(chosen)]
        is_deserted = current is not None and not current
        return Appraisal(
            self._choice(market, chosen), seconds, cost, None, assumptions, wanted, unreserved, is_deserted
        )

    def _runnable(self, batches: list[Batch]) -> list[Batch]:
        for at in self.stranded:
            batches[at] = batches[at]._replace(jobs=0)
        return batches

    def _current(self, present: economy.Groups) -> economy.Groups | None:
        choice = self._goal.choice
        if choice is None or choice.groups is None:
            return None
        return present & set(map(self._supply.place_of, choice.groups))

    def _choose(
        self, market: Market, current: economy.Groups | None, required: economy.Groups
    ) -> Sliced[economy.Groups]:
        options = yield from market.options(current, required)
        if self._goal.is_short:
            return economy.choose(options, Terms(money=0.0))
        if current is None:
            return economy.choose(options, self._terms)
        return economy.reconsider(options, self._terms, current, is_recent=self._goal.is_recent)

    def _figures(self, made: Forecast, rooms: Sequence[Room]) -> tuple[float, float]:
        """Reserved time is paid for until the end, whether or not it is used."""
        seconds = max(made.end * self._scale, *(batch.running_until for batch in self._batches))
        reserved = sum(room.price * max(0.0, min(room.end, seconds) - room.start) for room in rooms)
        return seconds, max(made.cost * self._scale + self._running_cost, reserved)

    def _choice(self, market: Market, chosen: economy.Groups) -> Choice:
        """Groups that it had, and that have no workers just now, stay with a choice that is otherwise the same."""
        before, outline = self._goal.choice, self._outline
        is_same = before is not None and before.groups and self._current(frozenset(market.groups)) == chosen
        choice = Choice(before.groups if before and is_same else self._names(chosen) or None, {})
        for at, (part, groups) in enumerate(zip(outline.parts, market.allowed(chosen), strict=True)):
            if outline.shapes[part.shape].reservation is not None or (at in self.stranded and market.groups):
                choice.steps[definition_of(part.step)] = None
            elif groups != chosen and part.unstarted:
                choice.steps[definition_of(part.step)] = self._names(groups)
        return choice

    def _names(self, groups: economy.Groups) -> Groups:
        return in_order({self._supply.groups[each] for each in groups})

    def _drags(self, chosen: economy.Groups) -> list[str]:
        return [
            f"jobs on {name_groups((group,))} go on taking {drag:.2g} times as long as predicted"
            for group, drag in self._goal.drags
            if self._supply.place_of(group) in chosen and not 0.8 < drag < 1.25
        ]

    def _rooms_wanted(self) -> Sliced[tuple[list[Room], str | None]]:
        """The fewest CPUs, of the cheapest groups, with which it is in time whatever others run; or why not."""
        goal, supply, terms = self._goal, self._supply, self._terms
        if terms.seconds is None or terms.seconds <= 0:
            return [], None if goal.level.reserving else "the deadline has passed"
        if not any(batch.jobs for batch in self._batches):
            return [], None if goal.level.reserving or self.stranded else "all its jobs have started"
        if terms.allow((yield from self._within(goal.rooms)), economy.TO_KEEP):
            return [], None
        most = [room for group in range(len(supply.groups)) if (room := self._most_in(group)).cpus > 0]
        market = Market(supply.kinds([*goal.rooms, *most], only_reserved=True), self._batches, self._meter)
        options = {key: each for key, each in (yield from market.options()).items() if math.isfinite(each.end)}
        if not (most and options):
            return [], None
        used = frozenset.union(*market.allowed(economy.choose(options, terms)))
        rooms = [
            room for group in market.groups for room in most if group in used and room.group == supply.groups[group]
        ]
        return (yield from self._fewest(rooms, (yield from self._within([*goal.rooms, *rooms]))))

    def _fewest(self, rooms: list[Room], best: Forecast) -> Sliced[tuple[list[Room], str | None]]:
        held, terms = self._goal.rooms, self._terms
        target = max(_RESERVE_FOR_SHARE * (terms.seconds or 0.0), best.end)
        low, high = 0, sum(room.cpus for room in rooms)
        while low < high:
            middle = (low + high) // 2
            made = yield from self._within([*held, *_first_cpus(rooms, middle)])
            low, high = (
                (low, middle) if made.end <= target and made.cost <= max(terms.money, best.cost) else (middle + 1, high)
            )
        while high > 0:
            wanted = _first_cpus(rooms, high)
            made = yield from self._within([*held, *wanted])
            if not math.isfinite(made.end):
                break
            if (price := sum(room.price for room in (*held, *wanted))) * made.end <= terms.money:
                longest = min(LONGEST - 1, terms.money * self._scale / price if price else math.inf)
                end = min(_RESERVED_LONGER * made.end * self._scale + _RESERVED_BESIDES, max(1.0, longest))
                return [replace(room, end=end) for room in wanted], None
            high = high * 3 // 4
        if held or not low:
            return [], None
        trial = self._trial(rooms)
        return trial, None if trial else "the budget would not pay for it"

    def _trial(self, rooms: list[Room]) -> list[Room]:
        """Where it is only a guess that the budget is too small, room for one job, for up to half of the budget."""
        first = _first_cpus(rooms, rooms[0].fewest_cpus)
        price = sum(room.price for room in first)
        if not (price and self._goal.is_untimed and any(part.is_guess for part in self._outline.parts)):
            return []
        end = min(ASSUMED_SECONDS, self._terms.money / 2 / price)
        return [replace(room, end=end) for room in first] if end >= SHORTEST else []

    def _within(self, rooms: Sequence[Room]) -> Sliced[Forecast]:
        """On reserved CPUs alone."""
        market = Market(self._supply.kinds(rooms, only_reserved=True), self._batches, self._meter)
        return market.forecast(frozenset(market.groups))

    def _most_in(self, group: int) -> Room:
        supply, goal, shapes = self._supply, self._goal, self._outline.shapes
        name = supply.groups[group]
        cpus = 0 if name in goal.refused else supply.cpus_in(group)
        cpus -= sum(room.cpus for room in goal.rooms if room.group == name)
        platforms = {platform for shape in shapes for platform in shape.platforms or ()}
        requirements = {None if shape.attr else shape.requirements for shape in shapes}
        return Room(
            name,
            cpus,
            start=0.0,
            end=math.inf,
            price=supply.cpu_price(group) * cpus,
            fewest_cpus=min(map(cpus_of, shapes)),
            platforms=tuple(sorted(platforms)) if all(shape.platforms for shape in shapes) else None,
            requirements=requirements.pop() if len(requirements) == 1 else None,
        )


def _first_cpus(rooms: list[Room], cpus: int) -> list[Room]:
    first = []
    for room in rooms:
        if taken := min(cpus, room.cpus):
            first.append(replace(room, cpus=taken, price=room.price * taken / room.cpus))
            cpus -= taken
    return first
