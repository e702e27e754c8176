"""Time cut into stretches in which nothing changes, and whether the promises of each can all be kept."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from idlegrid_coordinator.core.booking.entries import Entry, in_words
from idlegrid_coordinator.core.booking.supply import Schedule, Supply
from idlegrid_model.allotment import Allotment
from idlegrid_model.booking import Need
from idlegrid_model.hours import is_open
from idlegrid_model.openings import turns_between
from idlegrid_model.words import count

# What one look at the book may spend on allotments, in pairs of a promise and a pool. It is about 50 ms, in which the
# partition does nothing else.
_EFFORT = 20_000
_EFFORT_A_KIND = 4


class Situation(NamedTuple):
    promised: frozenset[tuple[Need, int]]
    closed: frozenset[Schedule]
    occupied: tuple[tuple[Need, int, int], ...] = ()
    """The part of what is promised that cannot make way, since its jobs are running: each with a pool and CPUs."""


class Stretch(NamedTuple):
    start: datetime
    end: datetime
    situation: Situation


def stretches(entries: Sequence[Entry], supply: Supply, start: datetime, end: datetime) -> Iterator[Stretch]:
    steps: defaultdict[datetime, list[tuple[Need, int]]] = defaultdict(list)
    for asked in (entry.asked for entry in entries):
        if asked.start < end and start < asked.end:
            steps[max(start, asked.start)].append((asked.need, asked.cpus))
            steps[min(end, asked.end)].append((asked.need, -asked.cpus))
    turns: defaultdict[datetime, set[Schedule]] = defaultdict(set)
    for schedule in supply.schedules:
        for turn in turns_between(*schedule, start, end):
            turns[turn].add(schedule)
    promised: dict[Need, int] = {}
    running = [entry for entry in entries if entry.id in supply.occupied]
    closed = frozenset(schedule for schedule in supply.schedules if not is_open(*schedule, start))
    for moment, following in pairwise(sorted({start, end, *steps, *turns})):
        for need, cpus in steps.get(moment, ()):
            if total := promised.pop(need, 0) + cpus:
                promised[need] = total
        if moment in turns:
            closed ^= turns[moment]
        occupied = tuple(
            (entry.asked.need, pool, cpus)
            for entry in running
            for pool, cpus in supply.occupied[entry.id].items()
            if entry.asked.start <= moment < entry.asked.end and supply.pools[pool].schedule not in closed
        )
        yield Stretch(moment, following, Situation(frozenset(promised.items()), closed, occupied))


def affordable(supply: Supply, all_stretches: Sequence[Stretch]) -> int:
    """How many situations like theirs there is time to work out."""
    promised = max((stretch.situation.promised for stretch in all_stretches), key=len, default=())
    kinds = {supply.kind_of[need] for need, _ in promised}
    pairs = sum(len(supply.pools_of_kind[kind]) + _EFFORT_A_KIND for kind in kinds)
    return max(1, _EFFORT // (1 + len(supply.pools) + len(promised) + pairs))


def coarsened(supply: Supply, all_stretches: list[Stretch]) -> list[Stretch]:
    """If they are too many to work out, neighbours are joined. Whatever fits in those fits in each part."""
    return [
        Stretch(run[0].start, run[-1].end, _worst(supply, [each.situation for each in run])) if run[1:] else run[0]
        for run in _runs(supply, all_stretches)
    ]


def _runs(supply: Supply, all_stretches: list[Stretch]) -> list[list[Stretch]]:
    most = affordable(supply, all_stretches)
    size = 1 if len({each.situation for each in all_stretches}) <= most else math.ceil(len(all_stretches) / most)
    return [all_stretches[at : at + size] for at in range(0, len(all_stretches), size)]


def allot(supply: Supply, situation: Situation) -> tuple[Allotment[int], list[int]]:
    """To kinds of need; with those that are short."""
    open_cpus, promised = supply.open_cpus(situation.closed), _by_kind(supply, situation)
    for need, pool, cpus in situation.occupied:
        open_cpus[pool] = max(0, open_cpus[pool] - cpus)
        promised[supply.kind_of[need]] -= cpus
    allotment = Allotment(open_cpus, supply.pools_of_kind)
    # Those with least choice go first, so that few have to be moved.
    kinds = sorted(promised, key=lambda kind: len(supply.pools_of_kind[kind]))
    return allotment, [kind for kind in kinds if allotment.take(kind, promised[kind]).total() < promised[kind]]


def risks(entries: Sequence[Entry], supply: Supply, now: datetime) -> dict[str, str]:
    """By id, why each of them could go short. Of several that want the same workers, any could.

    If there are too many stretches to work out, it goes by the fullest of each run of them.
    """
    entries = [entry for entry in entries if entry.asked.need in supply.pools_of]
    if not entries:
        return {}
    all_stretches = list(stretches(entries, supply, now, max(entry.asked.end for entry in entries)))
    if _fit_at_their_worst(supply, all_stretches):
        return {}
    by_need: defaultdict[Need, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_need[entry.asked.need].append(entry)
    found: dict[str, str] = {}
    shortages: dict[Situation, dict[Need, str]] = {}
    for run in _runs(supply, all_stretches):
        stretch = max(run, key=lambda each: sum(cpus for _, cpus in each.situation.promised))
        if stretch.situation not in shortages:
            shortages[stretch.situation] = _shortages(supply, stretch.situation)
        for need, shortage in shortages[stretch.situation].items():
            for entry in by_need[need]:
                if entry.id not in found and entry.asked.start <= stretch.start < entry.asked.end:
                    when = "now" if stretch.start == now else f"at {in_words(stretch.start)}"
                    found[entry.id] = f"{when}, {shortage}{absentees(supply, need)}"
    return found


def absentees(supply: Supply, need: Need) -> str:
    """A tail for a message."""
    states = sorted(supply.left_out.get(need, {}).items())
    listed = ", ".join(f"{cpus:,} {'in use by their owners' if state == 'owner' else state}" for state, cpus in states)
    return f" (CPUs that are not counted: {listed})" if listed else ""


def _fit_at_their_worst(supply: Supply, all_stretches: list[Stretch]) -> bool:
    """One allotment that usually saves one for each stretch."""
    situations = [stretch.situation for stretch in all_stretches if stretch.situation.promised]
    return not allot(supply, _worst(supply, situations)._replace(occupied=()))[1]


def _worst(supply: Supply, situations: list[Situation]) -> Situation:
    peaks = dict(sorted({each for situation in situations for each in situation.promised}, key=lambda each: each[1]))
    closed = frozenset(schedule for situation in situations for schedule in situation.closed)
    occupied = reduce(or_, (Counter(situation.occupied) for situation in situations), Counter[tuple[Need, int, int]]())
    still_open = (each for each in occupied.elements() if supply.pools[each[1]].schedule not in closed)
    return Situation(frozenset(peaks.items()), closed, tuple(still_open))


def _shortages(supply: Supply, situation: Situation) -> dict[Need, str]:
    allotment, short = allot(supply, situation._replace(occupied=()))
    promised, open_cpus = _by_kind(supply, situation), supply.open_cpus(situation.closed)
    found: dict[int, str] = {}
    for kind in short:
        rivals = allotment.rivals(kind)
        pools = {pool for rival in rivals for pool in supply.pools_of_kind[rival]}
        cpus, wanted = sum(open_cpus.get(pool, 0) for pool in pools), sum(promised[rival] for rival in rivals)
        found |= dict.fromkeys(rivals, f"its workers have {count(cpus, 'CPU')} for {wanted:,} promised")
    return {need: found[kind] for need, _ in situation.promised if (kind := supply.kind_of[need]) in found}


def _by_kind(supply: Supply, situation: Situation) -> Counter[int]:
    promised: Counter[int] = Counter()
    for need, cpus in situation.promised:
        promised[supply.kind_of[need]] += cpus
    return promised
