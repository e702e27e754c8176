"""Forecasts, and the choice of groups, against placing every job by hand."""

import heapq
import math
import random
from itertools import combinations

import pytest

from idlegrid_planning.economy import TO_CHOOSE, Market, Terms, choose, reconsider
from idlegrid_planning.forecasts import Batch, Fit, Forecast, Kind
from idlegrid_planning.work import Meter
from tests.idlegrid_planning.yardsticks import finish

HANDOVER = 0.05
CHEAP, DEAR, BOTH = frozenset([0]), frozenset([1]), frozenset([0, 1])


def market_of(kinds, prices, *batches):
    fits = {at: Fit(1, price) for at, price in enumerate(prices)}
    return Market(kinds, [batch._replace(fits=batch.fits or fits) for batch in batches], Meter())


def by_hand(kinds, prices, stages, groups):
    """Each stage waits for the one before, and each job takes the first CPU to come free, the fastest of several."""
    cpus = [
        (moment, -kind.speed, price)
        for kind, price in zip(kinds, prices, strict=True)
        for moment, count in kind.cpus.items()
        for _ in range(count if kind.group in groups else 0)
    ]
    end = cost = 0.0
    for jobs, seconds in stages:
        cpus = sorted((max(moment, end), *rest) for moment, *rest in cpus)
        for _ in range(jobs):
            moment, slowness, price = cpus[0]
            heapq.heapreplace(cpus, (done := moment + seconds / -slowness + HANDOVER, slowness, price))
            end, cost = max(end, done), cost + price * seconds / -slowness
    return end, cost


@pytest.mark.parametrize("seed", range(60))
def test_no_cheaper_set_of_groups_would_have_met_the_deadline(seed):
    rng = random.Random(seed)
    groups = rng.randint(2, 4)
    kinds = [
        Kind(at % groups, rng.uniform(0.3, 4), {0.0: rng.randint(1, 4), rng.uniform(1, 200): rng.randint(0, 3)})
        for at in range(groups + rng.randint(0, 2))
    ]
    prices = [rng.uniform(0.5, 10) for _ in kinds]
    stages = [(rng.choice([1, 5, 40, 150]), rng.uniform(5, 60)) for _ in range(rng.randint(1, 3))]
    batches = [Batch(jobs, seconds, {}, needs=[at - 1] * bool(at)) for at, (jobs, seconds) in enumerate(stages)]
    options = finish(market_of(kinds, prices, *batches).options())
    every = [frozenset(each) for size in range(groups) for each in combinations(range(groups), size + 1)]
    truth = {each: by_hand(kinds, prices, stages, each) for each in every}
    assert all(options[each][:2] == pytest.approx(truth[each]) for each in every)
    soonest, latest = (pick(end for end, _ in truth.values()) for pick in (min, max))
    for deadline in (soonest / 2, *(rng.uniform(soonest, 1.5 * latest) for _ in range(5))):
        end, cost = truth[choose(options, Terms(deadline))]
        if safe := [price for ends, price in truth.values() if ends <= TO_CHOOSE * deadline]:
            assert end <= TO_CHOOSE * deadline and cost <= 1.02 * min(safe)
        else:
            assert end <= 1.02 * soonest
    budget = rng.uniform(*(pick(cost for _, cost in truth.values()) for pick in (min, max)))
    for deadline in (None, soonest, latest):
        assert truth[choose(options, Terms(deadline, budget))][1] <= budget


def test_ranks_start_together_and_go_at_the_pace_of_the_slowest():
    kinds = [Kind(0, 1.0, {0.0: 2, 30.0: 1}), Kind(1, 2.0, {0.0: 1})]
    market = market_of(kinds, [1, 5], Batch(1, 10, {}, ranks=4))
    assert finish(market.forecast(BOTH)) == pytest.approx((40 + HANDOVER, 80, 30))
    assert market.allowed(CHEAP) == [BOTH]


def test_limits_wide_jobs_and_quorums_are_kept_to():
    kinds = [Kind(0, 1.0, {0.0: 8}, workers=1), Kind(1, 1.0, {0.0: 8}, workers=2)]

    def end(batch):
        return round(finish(market_of(kinds, [1, 2], batch).forecast(CHEAP)).end)

    assert [end(Batch(8, 10, {})), end(Batch(8, 10, {}, limit=2)), end(Batch(8, 10, {0: Fit(4, 4)}))] == [10, 40, 40]
    assert market_of(kinds, [1, 2], Batch(2, 10, {}, workers=2)).allowed(CHEAP) == [DEAR]


def test_of_many_groups_the_cheapest_few_are_found():
    kinds = [Kind(group, 1.0, {0.0: 1}) for group in range(40)]
    options = finish(market_of(kinds, range(40, 0, -1), Batch(300, 1, {})).options())
    assert len(options) < 40 and choose(options, Terms(130)) == {37, 38, 39}


def test_a_choice_does_not_flap():
    def next_choice(current, cheap_end, *, is_recent=False):
        options = {CHEAP: Forecast(cheap_end, 10), DEAR: Forecast(30, 50), BOTH: Forecast(25, 40)}
        return reconsider(options, Terms(100), current, is_recent=is_recent)

    assert [next_choice(CHEAP, end, is_recent=True) for end in (80, 94, 96, math.inf)] == [CHEAP, CHEAP, BOTH, BOTH]
    assert [next_choice(BOTH, end) for end in (94, 80, 69)] == [BOTH, BOTH, CHEAP]
    assert next_choice(BOTH, 69, is_recent=True) == BOTH
