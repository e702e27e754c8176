import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from idlegrid_model.affinity import Lot
from idlegrid_model.messages import Consumption
from idlegrid_model.predictions import Paces
from idlegrid_model.shapes import SPARE_PRIORITY, Resources
from idlegrid_scheduler.gathering import unneeded
from idlegrid_scheduler.resources import slots
from tests.idlegrid_scheduler.test_fair_share import lengths
from tests.support.market import GIB, Timeline, jobs, load


@pytest.mark.parametrize("owner", ["researcher", "other"])
@pytest.mark.parametrize("large", [{"cpus": 4}, {"memory": 4 * GIB}, {"cpus": 3, "memory": 2 * GIB}])
def test_a_large_job_behind_an_endless_stream_starts_within_a_few_of_their_lengths(timeline, owner, large):
    for name in "abc":
        timeline.add(name, cpus=4)
    timeline.submit(lengths(10_000), memory=GIB)
    timeline.run_until(50)
    shape = timeline.submit([10], owner, **large)
    timeline.run_until(100)
    (start,) = timeline.starts(shape)
    assert start < 50 + 2 * 15
    assert timeline.cpu_seconds("researcher", 50, 100) > 0.8 * 12 * 50
    assert (timeline.pool.held, timeline.free("a").cpus) == (0, 0)


def test_a_job_whose_held_worker_is_stuck_behind_a_long_job_gets_another(market):
    market.offer("stuck", cpus=4, loads=[load(3, age=9000)])
    market.demand(jobs(1, cpus=4), jobs(99, owner="other", requirements='Name != "stuck"'))
    assert market.round() == []
    market.demand(jobs(1, cpus=4))
    market.offer("lively", cpus=4, loads=[load(age=5)] * 3)
    market.offer("no-better", cpus=4, loads=[load(age=4)] * 3)
    market.round()
    market.demand(jobs(1, cpus=4), jobs(99, owner="other"))
    assert sum(count for _, count in market.round()) == 1
    held = next(each.name for each in market.pool.fleet.among(market.pool.held) if each.name != "stuck")
    market.offer(held, cpus=4)
    assert sorted(market.round()) == [(held, 1), ("stuck", 1)]


def test_held_cpus_are_lent_only_to_jobs_whose_timeouts_end_them_in_time(market):
    market.offer("a", cpus=4, loads=[load(left=600), load(left=100)])
    market.demand(large := jobs(1, cpus=4))
    market.round()
    market.now = 10
    market.demand(large, jobs(9, seconds=1.0), jobs(9, timeout=595), jobs(1, timeout=590))
    market.round()
    assert [(each.shape.timeout, each.count) for each in market.proposals] == [(590, 1)]


@pytest.mark.parametrize(
    ("mips", "correction", "is_lent"), [(1000, 1, False), (2000, 1, True), (2000, 0.5, False), (1000, 2, True)]
)
def test_held_cpus_are_lent_by_a_cautious_prediction_on_that_worker(market, mips, correction, is_lent):
    market.offer("a", cpus=4, loads=[load(left=600)], attributes={"Mips": mips})
    market.demand(large := jobs(1, cpus=4))
    market.round()
    users = [Consumption("researcher", 1, 0.0, Paces(typical_mips=1000, corrections={"a": correction}))]
    market.demand(large, replace(jobs(9), at_most=800), users=users)
    assert market.round() == [("a", 3)] * is_lent
    assert [each.within for each in market.proposals] == [1200] * is_lent


def test_nothing_is_lent_to_a_job_whose_files_would_come_too_late(market):
    market.offer("a", cpus=4, loads=[load(left=600)])
    market.demand(large := jobs(1, cpus=4))
    market.round()
    timed = replace(jobs(1, lots=[Lot(((7, 500 * 10**6),), 1)]), at_most=400)
    market.demand(large, timed, users=[Consumption("researcher", 1, 0.0, Paces(rates={"a": 1e6}))])
    assert market.round() == []
    market.offer("a", cpus=4, loads=[load(left=600)], files=[7])
    assert market.round() == [("a", 1)]


def test_a_second_attempt_comes_after_its_users_other_jobs_and_holds_no_worker(market):
    market.offer("a", cpus=2, loads=[load(left=600)])
    market.demand(jobs(1, cpus=2, priority=SPARE_PRIORITY))
    assert (market.round(), market.pool.held) == ([], 0)
    market.demand(jobs(1, priority=SPARE_PRIORITY), jobs(1, priority=-1_000_000, application=2))
    market.round()
    assert [each.shape.spare for each in market.proposals] == [False]


def test_nothing_is_lent_while_the_running_jobs_could_end_at_any_moment(market):
    market.offer("a", cpus=4, loads=[load(), load(left=600), load()])
    market.demand(large := jobs(1, cpus=3))
    market.round()
    market.demand(large, jobs(9, timeout=1))
    assert market.round() == []


def test_cpus_that_the_large_job_will_not_need_are_used(market):
    market.offer("a", cpus=6, loads=[load(4)])
    market.demand(jobs(9, cpus=4, priority=1), jobs(9))
    assert market.round() == [("a", 2)]


@pytest.mark.parametrize("urgent", [{"gpus": 1}, {"gpus": 1, "cpus": 4}, {"gpus": 2}])
def test_while_urgent_jobs_wait_for_a_gpu_other_work_uses_the_cpus(market, urgent):
    market.offer("a", cpus=4, gpus=2, spare=1.0, loads=[load(gpus=3 - urgent["gpus"])])
    market.demand(jobs(9, priority=9, **urgent), jobs(1000, seconds=0.1))
    market.round()
    assert [(each.shape.gpus, each.slots, each.count) for each in market.proposals] == [(0, 3, 13)]


def test_gpus_are_gathered_too(market):
    market.offer("a", cpus=4, gpus=2, loads=[load(gpus=1)])
    market.demand(jobs(1, priority=1, gpus=2), jobs(9, gpus=1))
    assert market.round() == []


def test_a_hold_ends_with_its_job_and_yields_to_the_same_users_higher_priority(market):
    market.offer("a", cpus=4, loads=[load(), load()])
    market.demand(large := jobs(1, cpus=4, priority=1), small := jobs(9))
    assert market.round() == []
    market.demand(large, small, jobs(1, priority=2))
    assert (market.round(), market.proposals[0].shape.priority) == ([("a", 1)], 2)
    market.demand(small)
    assert (market.round(), market.proposals[0].shape.priority) == ([("a", 1)], 0)


@pytest.mark.parametrize("owner", ["researcher", "other"])
def test_small_and_whole_machine_jobs_take_turns_without_idling_it(timeline, owner):
    timeline.add("a", cpus=4)
    timeline.submit([10] * 400)
    large = timeline.submit([10] * 100, owner, cpus=4)
    timeline.run_until(400)
    assert sum(timeline.cpu_seconds(each, 0, 400) for each in {"researcher", owner}) == 4 * 400
    assert len(timeline.starts(large)) >= 19


def test_jobs_that_wait_for_memory_do_not_keep_a_wide_job_from_its_hold(market):
    market.offer("a", cpus=4, loads=[load(memory=4 * GIB, left=9000), load(age=1)])
    waiting = [jobs(1, priority=9, memory=GIB + size) for size in range(8)]
    market.demand(*waiting, wide := jobs(1, priority=1, cpus=3), jobs(99))
    market.round()
    assert market.worker("a").held_for.shape == wide.shape


def test_a_hold_does_not_yield_to_a_job_that_has_no_use_for_the_worker(market):
    market.offer("a", cpus=4, gpus=1, loads=[load(gpus=1), load()])
    market.demand(large := jobs(1, cpus=3))
    market.round()
    market.demand(large, jobs(1, priority=9, gpus=1), jobs(9, owner="other"))
    assert (market.round(), market.worker("a").held_for.shape) == ([], large.shape)


_SIZES = st.sampled_from([Resources(cpus, memory) for cpus in range(1, 5) for memory in range(5)])


@given(_SIZES, st.lists(_SIZES, max_size=5), _SIZES)
def test_taking_what_is_unneeded_never_delays_the_job_whichever_jobs_end(free, running, need):
    def after(base, ended):
        return Resources(*map(sum, zip(base, *ended, strict=True)))

    if slots(free, need) or not slots(after(free, running), need):
        return
    spare = unneeded(free, [load(*size[:2]) for size in running], need)
    left = Resources(*(has - taken for has, taken in zip(free, spare, strict=True)))
    assert min(spare) >= 0 <= min(left)
    for ended in itertools.chain(*(itertools.combinations(running, n + 1) for n in range(len(running)))):
        assert bool(slots(after(left, ended), need)) == bool(slots(after(free, ended), need))


@pytest.mark.parametrize("seed", range(25))
def test_in_any_mix_every_job_that_can_run_does_and_no_room_idles_but_for_a_hold(seed):
    pick, timeline = random.Random(seed).choice, Timeline()
    for name in "abcd":
        attr = pick([{}, {"Rank": "RequestCpus"}, {"Rank": 'Owner == "x"'}, {"Requirements": 'Owner != "y"'}])
        timeline.add(name, cpus=pick([1, 2, 4, 6]), memory=pick([2, 4]) * GIB, gpus=pick([0, 0, 2]), attr=attr)
    for step in range(12):
        timeline.submit(
            [pick([1, 3, 20]) for _ in range(pick([1, 5, 12]))],
            pick("xyz"),
            cpus=pick([1, 1, 2, 4]),
            memory=pick([0, GIB, 3 * GIB]),
            gpus=pick([0, 0, 0, 1, 2]),
            priority=pick([0, 0, 1]),
            timeout=pick([None, 20, 30]),
            rank=pick([None, "Cpus", "-Memory"]),
        )
        timeline.run_until(3 * step)
        pool = timeline.pool
        for want in pool.queue.wants.values():
            for worker in pool.fleet.among(pool.queue.side.partners(want.slot)) if want.backlog.count else ():
                assert not slots(worker.room, want.need)
    timeline.run_until(10_000)
    assert all(timeline.why(jobs(1, **_keys(shape))).never for shape, queue in timeline.queues.items() if queue)
    assert (timeline.pool.held, {user.cpus for user in timeline.pool.queue.users.values()}) == (0, {0})


def _keys(shape):
    return {name: getattr(shape, name) for name in shape.__struct_fields__}
