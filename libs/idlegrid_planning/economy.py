"""Which groups of workers to use, for a deadline and a budget."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from idlegrid_planning.forecasts import Batch, Forecast, Kind, can_run, forecast
from idlegrid_planning.work import Meter, Sliced

Groups = frozenset[int]
Options = Mapping[Groups, Forecast]

# The share of the time left within which the work must end: for groups to be chosen, to be kept, and to be gone back
# to. The gaps between them keep a choice from flapping.
TO_CHOOSE, TO_KEEP, TO_GO_BACK = 0.85, 0.95, 0.7

# Of the money left, what is spent on speed that no deadline is met by. With no deadline at all, speed is not worth the
# risk that the forecast is too low.
_FOR_SPEED, _FOR_SPEED_ALONE = 0.95, 0.7

_THE_SAME = 1.02
_CLEARLY_SOONER, _CLEARLY_CHEAPER = 0.95, 0.9

# Every set of groups is tried while that takes no more than so many passes over a batch.
_BATCHES_FORECAST = 2048
_MOST_GROUPS_COMBINED = 6


class Terms(NamedTuple):
    """What is left of the deadline, if there is one, and of the budget."""

    seconds: float | None = None
    money: float = math.inf

    def allow(self, option: Forecast, share: float) -> bool:
        return self.seconds is not None and option.end <= share * self.seconds and option.cost <= self.money


class Market:
    """Some work, and the workers that could do it."""

    def __init__(self, kinds: Sequence[Kind], batches: Sequence[Batch], meter: Meter) -> None:
        self.kinds, self.batches, self.meter = kinds, batches, meter

        self.groups = self._by_cost({id(batch.fits): batch for batch in batches}.values())
        """Those that could do some of it, the cheapest first."""

    def groups_for(self, batch: Batch, chosen: Groups) -> Groups:
        """A batch that cannot run on those chosen has the cheapest that it can run on."""
        if can_run(batch, self.kinds, chosen):
            return chosen
        ranked = self._by_cost([batch])
        sets = (*(frozenset([each]) for each in ranked), *_beginnings(ranked))
        return next((each for each in sets if can_run(batch, self.kinds, each)), frozenset(ranked))

    def allowed(self, chosen: Groups) -> list[Groups]:
        """For each batch."""
        known: dict[tuple[int, int, int], Groups] = {}
        keys = [(id(batch.fits), batch.ranks, batch.workers) for batch in self.batches]
        for key, batch in zip(keys, self.batches, strict=True):
            if key not in known:
                known[key] = self.groups_for(batch, chosen)
        return [known[key] for key in keys]

    def forecast(self, chosen: Groups) -> Sliced[Forecast]:
        return forecast(self.kinds, self.batches, self.allowed(chosen), self.meter)

    def options(self, current: Groups | None = None, required: Groups = frozenset()) -> Sliced[Options]:
        options = {}
        for groups in dict.fromkeys([*(each | required for each in self._candidates()), *filter(None, [current])]):
            options[groups] = yield from self.forecast(groups)
        return options

    def _candidates(self) -> Iterator[Groups]:
        """Of many groups: the cheapest few, and the fastest few."""
        groups = self.groups
        if len(groups) <= _MOST_GROUPS_COMBINED and len(self.batches) << len(groups) <= _BATCHES_FORECAST:
            yield from (frozenset(each) for size in range(len(groups)) for each in combinations(groups, size + 1))
            return
        speeds = {kind.group: kind.speed for kind in sorted(self.kinds, key=lambda kind: kind.speed)}
        yield from _beginnings(groups)
        yield from _beginnings(sorted(groups, key=lambda group: -speeds[group]))
        yield from (frozenset([each]) for each in groups[:_MOST_GROUPS_COMBINED])

    def _by_cost(self, batches: Iterable[Batch]) -> list[int]:
        """Of the work, which is the price over the speed."""
        costs: defaultdict[int, list[float]] = defaultdict(list)
        for batch in batches:
            for kind, fit in batch.fits.items():
                costs[self.kinds[kind].group].append(fit.price / fit.cpus / self.kinds[kind].speed)
        return sorted(costs, key=lambda group: (sum(costs[group]) / len(costs[group]), group))


def choose(options: Options, terms: Terms, share: float = TO_CHOOSE) -> Groups:
    """The cheapest that is in time with a margin; or else the soonest within the budget; or else the cheapest."""
    if safe := {groups: each for groups, each in options.items() if terms.allow(each, share)}:
        return _cheapest(safe)
    in_time = {groups: each for groups, each in options.items() if terms.allow(each, 1.0)}
    most = terms.money * (_FOR_SPEED_ALONE if terms.seconds is None else _FOR_SPEED)
    affordable = {groups: each for groups, each in options.items() if each.cost <= most}
    return _soonest(in_time or affordable) if in_time or affordable else _cheapest(options)


def reconsider(options: Options, terms: Terms, current: Groups, *, is_recent: bool) -> Groups:
    """The choice changes at once if it is failing and another is better. For a mere gain it must have stood a while."""
    now = options[current]
    if terms.allow(now, TO_KEEP):
        other = options[best := choose(options, terms, TO_GO_BACK)]
        is_cheaper = other.cost < _CLEARLY_CHEAPER * now.cost
        is_sooner = other.cost <= _THE_SAME * now.cost and other.end < _CLEARLY_SOONER * now.end
        return best if terms.allow(other, TO_GO_BACK) and (is_cheaper or is_sooner) and not is_recent else current
    other = options[best := choose(options, terms)]
    if now.cost > terms.money:
        return best if other.cost <= terms.money or other.cost * _THE_SAME < now.cost else current
    may_hurry = terms.seconds is not None or not is_recent or math.isinf(now.end)
    is_rescue = terms.allow(other, 1.0) and not terms.allow(now, 1.0)
    return best if may_hurry and (is_rescue or other.end < _CLEARLY_SOONER * now.end) else current


def _cheapest(options: Options) -> Groups:
    least = min(each.cost for each in options.values())
    alike = (groups for groups, each in options.items() if each.cost <= _THE_SAME * least)
    return min(alike, key=lambda groups: (options[groups].end, len(groups), options[groups].cost))


def _soonest(options: Options) -> Groups:
    least = min(each.end for each in options.values())
    alike = (groups for groups, each in options.items() if each.end <= _THE_SAME * least)
    return min(alike, key=lambda groups: (options[groups].cost, len(groups), options[groups].end))


def _beginnings(groups: Sequence[int]) -> Iterator[Groups]:
    """The first one, two, three and so on, in growing strides, and at last all."""
    size = 1
    while size < len(groups):
        yield frozenset(groups[:size])
        size += 1 + size // 4
    yield frozenset(groups)
