import random
from collections import Counter

import pytest

from idlegrid_model.messages import Consumption
from idlegrid_model.policies import UserPolicy
from idlegrid_scheduler.workers import PROPOSAL_LIFETIME
from tests.support.market import jobs, load


def lengths(count, seed=1):
    generator = random.Random(seed)
    return [generator.uniform(5, 15) for _ in range(count)]


@pytest.mark.parametrize("cpus", [1, 2, 8])
def test_a_second_user_gets_the_next_free_slot_and_about_half_until_done(timeline, cpus):
    timeline.add("a", cpus=cpus)
    timeline.usage["early"] = 0.01
    timeline.submit(lengths(10_000), "early")
    timeline.run_until(100)
    before = len(timeline.runs)
    late = timeline.submit(lengths(10, seed=2), "late")
    timeline.run_until(400)
    assert timeline.runs[before].shape == late
    first, *_, last = timeline.starts(late)
    share = timeline.cpu_seconds("late", first, last) / (cpus * (last - first))
    assert (len(timeline.starts(late)), share) == (10, pytest.approx(0.5, abs=0.12))


@pytest.mark.parametrize("cpus", [1, 24])
@pytest.mark.parametrize(("weight", "usage"), [(3, {}), (1, {"second": 1.0}), (6, {"first": 0.5})])
def test_shares_follow_weight_and_are_in_inverse_proportion_to_usage(timeline, cpus, weight, usage):
    timeline.rules(users={"first": UserPolicy(weight=weight)})
    timeline.usage = usage
    timeline.add("a", cpus=cpus)
    timeline.submit(lengths(1000), "first")
    timeline.submit(lengths(1000, seed=2), "second", priority=99)
    timeline.run_until(end := 1500 / cpus)
    assert timeline.cpu_seconds("first", 0, end) / (cpus * end) == pytest.approx(0.75, abs=0.04)


def test_short_jobs_are_handed_ahead_by_weight(market):
    market.rules(users={"heavy": UserPolicy(weight=3)})
    handed = Counter()
    for turn in range(200):
        market.offer("a", spare=0.5, loads=[load(owner=("heavy", "light")[turn >> bit & 1]) for bit in (0, 1)])
        market.demand(jobs(9999, seconds=0.01, owner="heavy"), jobs(9999, seconds=0.01, owner="light"))
        market.round()
        handed += market.placed()
        market.now += PROPOSAL_LIFETIME
    assert handed["heavy", "a"] / handed.total() == pytest.approx(0.75, abs=0.03)


def test_shares_count_cpus_and_not_jobs(market):
    market.offer("a", cpus=16)
    market.demand(jobs(99, owner="wide", cpus=4), jobs(99, owner="narrow"))
    market.round()
    assert market.placed() == {("wide", "a"): 2, ("narrow", "a"): 8}


def test_a_scheduler_that_takes_over_counts_what_is_running(market):
    market.offer("a", cpus=6, loads=[load(owner="abe")] * 3)
    market.demand(jobs(9, owner="abe"), jobs(9, owner="zed"))
    market.round()
    assert market.placed() == {("zed", "a"): 3}


def test_a_limit_leaves_the_rest_to_others_and_lifts_as_jobs_end(market):
    market.rules(users={"abe": UserPolicy(max_running=3)})
    market.offer("a", cpus=8, spare=4.0)
    queued = (jobs(99, seconds=0.01, owner="abe"), jobs(2, owner="zed"))
    market.demand(*queued, users=[Consumption("abe", 2, 0)])
    market.round()
    assert market.placed() == {("abe", "a"): 1, ("zed", "a"): 2}
    market.demand(*queued, users=[Consumption("abe", 1, 0)])
    assert (market.round(), market.proposals[0].limit) == ([("a", 1)], 3)
    market.rules(users={})
    assert sum(count for _, count in market.round()) == 97


def test_one_users_jobs_go_by_priority_and_then_by_age(timeline):
    timeline.add("a", cpus=1)
    old, new = timeline.submit([1, 1], needs_bash=True), timeline.submit([1, 1])
    urgent = timeline.submit([1], priority=1)
    timeline.run_until(10)
    assert [run.shape for run in timeline.runs] == [urgent, old, old, new, new]
