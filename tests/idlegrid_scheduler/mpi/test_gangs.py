import random
from collections import Counter

import pytest

from idlegrid_model.policies import GroupPolicy, UserPolicy
from idlegrid_model.prices import Prices
from idlegrid_model.protocol import Listen, Withheld
from idlegrid_model.states import WorkerState
from idlegrid_scheduler.why.job import explain_shapes
from tests.support.floor import Floor
from tests.support.market import GIB, jobs

SEEDS = [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 60))]


def stream(count, seconds=10, seed=0):
    chance = random.Random(seed)
    return [chance.uniform(0.5, 1.5) * seconds for _ in range(count)]


def seats(floor, shape):
    (job,) = floor.of(shape)
    return job.seats


def test_one_worker_that_takes_every_rank_needs_no_network_and_no_probe(floor):
    floor.add("a", "b")
    floor.add("large", cpus=4, network=False)
    shape = floor.submit([5], ranks=4)
    floor.run_until(1)
    assert seats(floor, shape) == {"large": 4}
    assert all(machine.findings is None for machine in floor.machines.values())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"d": 4, "c": 2}),
        ({"rank": "-Cpus"}, {"a": 1, "b": 2, "c": 3}),
        ({"ranks": 3, "cpus": 2}, {"d": 2, "b": 1}),
        ({"memory": 2 * GIB}, {"b": 2, "c": 2, "d": 2}),
    ],
)
def test_ranks_go_to_few_workers_by_the_jobs_rank(floor, keys, expected):
    for cpus, name in enumerate("abcd", 1):
        floor.add(name, cpus=cpus)
    shape = floor.submit([5], **{"ranks": 6} | keys)
    floor.run_until(1)
    assert seats(floor, shape) == expected


def test_ranks_share_a_platform_and_a_network(floor):
    floor.add("arm", cpus=3, platform="linux-aarch64")
    floor.add("far", cpus=3, island="far")
    floor.add("closed", cpus=3, network=False)
    floor.add("a", "b")
    shape = floor.submit([5], ranks=4)
    floor.run_until(1)
    assert seats(floor, shape) == {"a": 2, "b": 2}


def test_each_seat_has_its_own_tariff_and_counts_until_its_worker_has_seen_it(floor):
    floor.add("a")
    floor.add("b", group="lab")
    floor.policies = {"groups": {"lab": GroupPolicy(prices=Prices(3))}}
    floor.announce()
    floor.submit([1], ranks=4)
    floor.run_until(2)
    floor.demand(jobs(2, ranks=4, priority=1), jobs(9))
    floor.round()
    (proposal,) = floor.proposals
    assert {seat.to.worker: seat.tariff.prices.cpu for seat in proposal.seats} == {"a": 1, "b": 3}
    assert (proposal.to, proposal.count, floor.round()) == (proposal.seats[0].to, 1, [])
    floor.demand()
    floor.now += 6
    floor.round()
    assert (floor.pool.queue.user("researcher").cpus, floor.worker("b").free.cpus) == (0, 2)


@pytest.mark.parametrize("owner", ["researcher", "other"])
@pytest.mark.parametrize("seconds", [10, 0.2])
def test_a_stream_of_small_jobs_does_not_starve_one_that_needs_the_whole_grid(floor, owner, seconds):
    floor.add("a", "b", "c")
    small = floor.submit(stream(600, seconds))
    floor.run_until(3 * seconds)
    shape = floor.submit([seconds], owner, ranks=6)
    floor.run_until(6 * seconds + 2)
    assert len(floor.of(shape)) == 1
    assert (floor.held(), floor.starts(small)[-1] > floor.of(shape)[0].start) == ([], True)


def test_it_moves_on_from_a_worker_that_is_stuck_behind_a_long_job(floor):
    floor.add("a", "b")
    floor.submit([9000], cpus=2)
    floor.run_until(1)
    shape = floor.submit([5], "other", ranks=4)
    floor.run_until(2)
    assert floor.held() == ["a", "b"]
    floor.submit(stream(100), requirements='Name == "c"', priority=1)
    floor.add("c")
    floor.run_until(40)
    assert seats(floor, shape) == {"b": 2, "c": 2}


def test_a_stream_of_smaller_gangs_starves_neither_a_large_one_nor_a_plain_job(floor):
    floor.add("a", "b", "c", "d")
    floor.submit(stream(200), ranks=3)
    floor.run_until(25)
    large = floor.submit([5], "other", ranks=8)
    plain = floor.submit([5], "third", cpus=2, requirements='Name == "a"')
    floor.run_until(80)
    assert len(floor.of(large)) == len(floor.of(plain)) == 1


def test_gangs_do_not_keep_a_full_worker_from_the_job_whose_turn_it_is_there(floor):
    floor.add("a")
    floor.add("idle", cpus=1, attr={"Requirements": 'Owner == "researcher"'}, network=False)
    floor.submit([10] * 50, ranks=2)
    floor.run_until(5)
    plain = floor.submit([5], "other")
    floor.run_until(21)
    assert len(floor.of(plain)) == 1


@pytest.mark.parametrize("worker", [{"cpus": 1}, {"island": "far"}, {"network": False}, {"platform": "linux-aarch64"}])
def test_a_gang_that_cannot_run_holds_nothing_and_holds_up_nobody(floor, worker):
    floor.add("a")
    floor.add("b", **worker)
    shape = floor.submit([5], ranks=4, priority=9)
    short = floor.submit([0.2] * 30)
    floor.run_until(2.1)
    assert (floor.of(shape), floor.held(), len(floor.of(short))) == ([], [], 30)


def test_workers_are_held_while_they_are_first_probed(floor):
    floor.add("a", "b")
    floor.is_lost = lambda order: isinstance(order, Listen) and floor.now < 0.5
    shape = floor.submit([5], ranks=4, priority=1)
    floor.submit([1000] * 4)
    floor.run_until(12)
    assert len(floor.of(shape)) == 1


def test_held_room_is_lent_until_the_last_worker_could_be_ready(floor):
    floor.add("a", "b")
    floor.submit([100], cpus=2, timeout=100)
    floor.run_until(1)
    shape = floor.submit([5], ranks=4, priority=1)
    too_long, brief = floor.submit([1], timeout=200), floor.submit([50], timeout=50)
    floor.run_until(101)
    assert (floor.starts(brief), floor.starts(shape), floor.starts(too_long)) == ([1], [100], [])


def test_all_is_let_go_when_a_worker_that_it_needs_leaves(floor):
    floor.add("a", "b")
    floor.submit([100], cpus=2, requirements='Name == "a"')
    floor.run_until(1)
    floor.submit([5], ranks=4, priority=1)
    small = floor.submit([5], requirements='Name == "b"')
    floor.run_until(2)
    assert floor.of(small) == []
    floor.lose("a")
    floor.run_until(3)
    assert (floor.held(), floor.starts(small)) == ([], [2])


def test_a_gang_is_one_job_to_a_limit_and_all_its_cpus_to_fair_share(floor):
    floor.add(*"abcdefgh")
    floor.policies = {"users": {"limited": UserPolicy(max_running=1)}}
    floor.announce()
    for owner in ("limited", "researcher"):
        floor.submit([100] * 9, owner, ranks=2 if owner == "researcher" else 4)
    floor.submit([100] * 99, "other")
    floor.run_until(5)
    cpus = Counter(job.shape.owner for job in floor.running() for _ in range(job.shape.ranks or 1))
    assert (cpus["limited"], cpus["researcher"]) == (4, 6)
    assert cpus["other"] >= 5


@pytest.mark.parametrize(
    ("worker", "reason", "never", "words"),
    [
        ({"cpus": 1}, "ranks", True, "4 ranks at once, and all the workers that could run it have room for 3 ranks"),
        ({"platform": "linux-aarch64"}, "ranks", True, "on one platform"),
        ({"network": False}, "network", True, "the policy of b does not allow it"),
        ({"island": "far"}, "unreachable", False, "2 islands"),
        ({"withheld": Withheld(WorkerState.OWNER, "it is in use")}, "owner", False, "on b, it is in use"),
        ({"attr": {"Requirements": "time() < 5"}}, "ranks", False, "have room for 2 ranks"),
    ],
)
def test_why_names_what_a_gang_lacks(floor, worker, reason, never, words):
    floor.add("a")
    floor.add("b", **worker)
    shape = floor.submit([5], ranks=4)
    floor.run_until(1)
    why = floor.explain(shape)
    assert (why.reason, why.never, words in why.message) == (reason, never, True), why.message
    assert explain_shapes(floor.pool, [shape], floor.now, brief=True)[0].never == never


def test_why_follows_a_gang_from_probing_to_gathering(floor):
    floor.add("a", "b")
    floor.submit([100])
    floor.run_until(1)
    floor.is_lost = lambda order: floor.now < 2
    shape = floor.submit([5], ranks=4)
    floor.run_until(1.5)
    assert floor.explain(shape).reason == "gathering"
    floor.run_until(30)
    assert "3 of its 4 ranks have room" in floor.explain(shape).message
    later = floor.submit([5], "other", ranks=3)
    floor.run_until(31)
    assert floor.explain(later).reason == "reserved"


@pytest.mark.parametrize("seed", SEEDS)
def test_in_any_mix_holds_are_whole_and_every_job_that_can_run_does(seed):
    pick, floor = random.Random(seed).choice, Floor()

    def holds_are_whole():
        for want in floor.pool.queue.wants.values():
            if want.shape.ranks and want.holds:
                assert sum(each.held_need.cpus for each in want.holds) == want.shape.ranks * want.need.cpus

    floor.check = holds_are_whole
    for name in "abcde":
        attr = pick([{}, {}, {"Rank": "RequestCpus"}, {"Rank": 'Owner == "x"'}, {"Requirements": 'Owner != "y"'}])
        floor.add(name, cpus=pick([1, 2, 4]), island=pick("aaab"), network=pick([True] * 5 + [False]), attr=attr)
    for step in range(12):
        floor.submit(
            [pick([0.2, 3, 20])] * pick([1, 2, 6]),
            pick("xyz"),
            ranks=pick([0, 0, 1, 2, 3, 5, 8]),
            cpus=pick([1, 1, 2]),
            memory=pick([0, 0, GIB]),
            priority=pick([0, 0, 1]),
            timeout=pick([None, 20]),
            rank=pick([None, "Cpus"]),
        )
        floor.run_until(3 * step)
        if step == seed % 24:
            floor.restart()
    while floor.running():
        floor.run_until(floor.now + 20)
    for shape in (shape for shape, queue in floor.queues.items() if queue):
        assert (why := floor.explain(shape)).never or why.reason == "unreachable", why
    assert (floor.held(), {user.cpus for user in floor.pool.queue.users.values()}) == ([], {0})


@pytest.mark.parametrize("seed", SEEDS)
def test_no_gang_starves_among_endless_streams(seed):
    pick, floor = random.Random(seed).choice, Floor()
    for name in "abcd":
        floor.add(name, cpus=pick([2, 3, 4]))
    total = sum(machine.ad["cpus"] for machine in floor.machines.values())
    for at in range(3):
        floor.submit(stream(500, seed=seed + at), pick("xy"), **pick([{}, {"cpus": 2}, {"ranks": 2}, {"ranks": 5}]))
    floor.run_until(20)
    gangs = [floor.submit([10], owner, ranks=total - at) for at, owner in enumerate((pick("xp"), "q"))]
    while not all(map(floor.of, gangs)):
        assert floor.now < 200
        floor.run_until(floor.now + 10)


@pytest.mark.slow
def test_one_that_waits_for_a_very_long_job_does_not_keep_the_grid_idle_all_that_time(floor):
    floor.add("a", "b")
    floor.submit([6000], "slow")
    floor.run_until(1)
    gang, others = floor.submit([10], ranks=4), floor.submit(stream(200, seconds=200), "other")
    floor.run_until(3000)
    assert (floor.held(), len(floor.running())) == ([], 4)
    assert "very long" in floor.explain(gang).message
    floor.run_until(6600)
    assert floor.starts(gang)
    assert floor.queues[others]


@pytest.mark.slow
def test_nor_does_a_stream_of_very_long_jobs_starve_it(floor):
    floor.add("a", "b")
    floor.submit(stream(200, seconds=2000), "other")
    floor.run_until(1500)
    gang = floor.submit([10], ranks=4)
    floor.run_until(1500 + 3 * 3000)
    assert floor.starts(gang)
