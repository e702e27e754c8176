import itertools
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.policies import GroupPolicy, UserPolicy
from idlegrid_model.prices import Prices, Tariff
from idlegrid_model.protocol import Vacate, Withheld
from idlegrid_model.shapes import Resources
from idlegrid_model.states import WorkerState
from idlegrid_scheduler.evictions import victims
from tests.idlegrid_scheduler.mpi.test_gangs import SEEDS
from tests.support.floor import Floor
from tests.support.market import GIB, load

LONG = 100_000


def fill(floor, **keys):
    shape = floor.submit([LONG] * 60, "filler", **keys)
    floor.run_until(floor.now + 1)
    return shape


def full(floor, names="abc", **ad):
    floor.add(*names, **ad)
    fill(floor)
    return floor


def book(floor, cpus, lengths, start=30, end=200, requirements=None, owner="booker", shape=()):
    id = floor.reserve(cpus, start, end, owner, requirements=requirements)
    return floor.submit(lengths, owner, reservation=id, **dict(shape))


def evicted_cpus(floor):
    return sum(job.shape.cpus * (job.shape.ranks or 1) for job in floor.evicted())


def test_on_a_full_grid_its_jobs_start_on_time_after_notice_and_the_rest_wait(floor):
    shape = book(full(floor), 3, [50] * 5, start=33.3)
    floor.run_until(20)
    assert (floor.vacates, floor.explain(shape).reason) == ([], "reservation")
    floor.run_until(40)
    assert floor.starts(shape) == pytest.approx([33.3] * 3)
    assert [job.end for job in floor.evicted()] == pytest.approx([33.1] * 3)
    assert floor.vacates[0][2].within == pytest.approx(9.8)
    assert floor.of(shape)[0].tariff == Tariff(None, Prices(), shape.reservation, pytest.approx(200 - 33.3))
    assert "other jobs have 3 of the 3 CPUs" in floor.explain(shape).message
    floor.run_until(150)
    assert (len(floor.of(shape)), len(floor.evicted()), len(floor.running())) == (5, 3, 6)


def test_on_an_idle_grid_its_jobs_wait_for_it_and_those_beyond_its_cpus_are_ordinary(floor):
    floor.add("a", "b")
    shape = book(floor, 1, [50] * 3)
    floor.run_until(31)
    assert floor.starts(shape) == pytest.approx([30] * 3)
    assert [job.tariff.reservation for job in floor.of(shape)] == [shape.reservation, None, None]


def test_nothing_is_evicted_or_kept_until_a_job_comes_and_then_at_once(floor):
    id = full(floor).reserve(4, 10, 200)
    floor.run_until(50)
    assert floor.vacates == []
    shape = floor.submit([5], "booker", reservation=id)
    floor.run_until(51)
    assert "room is being made" in floor.explain(shape).message
    floor.run_until(55)
    assert (floor.starts(shape), len(floor.evicted())) == (pytest.approx([52]), 1)


@pytest.mark.parametrize("how", ["cancelled", "ended"])
def test_afterwards_its_jobs_are_ordinary(floor, how):
    floor.add("a")
    shape = book(floor, 2, [25] * 4, start=100 if how == "cancelled" else 0, end=200 if how == "cancelled" else 20)
    floor.run_until(21)
    floor.reservations.clear()
    floor.announce()
    floor.run_until(26)
    assert [job.tariff.reservation for job in floor.running()] == [None, None]
    assert len(floor.of(shape)) == (2 if how == "cancelled" else 4)


def test_a_job_that_is_heard_of_before_its_reservation_does_not_start_early(floor):
    floor.add("a")
    floor.announce()
    shape = floor.submit([5], "booker", reservation="1")
    floor.run_until(2)
    assert floor.reserve(1, 30, 60) == "1"
    unknown = floor.submit([5], "booker", reservation="77")
    floor.run_until(40)
    assert (floor.starts(shape), floor.starts(unknown)) == (pytest.approx([30]), pytest.approx([10]))


def test_free_room_goes_first_then_the_youngest_and_mpi_jobs_last(floor):
    floor.add("a", cpus=6)
    shapes = []
    for keys in ({}, {}, {}, {"ranks": 2}):
        shapes.append(floor.submit([LONG], "filler", priority=len(shapes), **keys))
        floor.run_until(floor.now + 5)
    book(floor, 3, [50] * 3, start=40)
    floor.run_until(41)
    assert [job.shape for job in floor.evicted()] == shapes[1:3]


def test_a_large_victim_saves_the_small_ones_and_an_mpi_job_is_evicted_once(floor):
    floor.add("a", "b", "c", "d")
    floor.add("small", cpus=1, network=False)
    floor.submit([LONG] * 2, "filler", ranks=4)
    floor.submit([LONG], "filler", requirements='Name == "small"')
    floor.run_until(1)
    shape = book(floor, 4, [50] * 4)
    floor.run_until(31)
    assert ([job.shape.ranks for job in floor.evicted()], len(floor.of(shape))) == ([4], 4)


@pytest.mark.parametrize(
    ("filler", "keys", "evictions"),
    [
        ({}, {"cpus": 2}, 2),
        ({"memory": 2 * GIB}, {"memory": 3 * GIB}, 2),
        ({"gpus": 1}, {"gpus": 1}, 1),
        ({}, {"ranks": 4}, 4),
        ({}, {"ranks": 2, "cpus": 2}, 4),
    ],
)
def test_jobs_of_any_size_get_their_room(floor, filler, keys, evictions):
    floor.add("a", "b", "c", gpus=1)
    fill(floor, **filler)
    shape = book(floor, 4, [50], shape=keys)
    floor.run_until(31)
    assert (floor.starts(shape), len(floor.evicted())) == (pytest.approx([30]), evictions)
    assert floor.of(shape)[0].tariff.reservation == shape.reservation


def test_nothing_is_evicted_for_ranks_that_cannot_reach_each_other(floor):
    for name in "abc":
        floor.add(name, island=name)
    fill(floor)
    shape = book(floor, 4, [50], shape={"ranks": 4})
    floor.run_until(40)
    assert (floor.evicted(), floor.explain(shape).reason) == ([], "unreachable")
    floor.add("d", island="c")
    floor.run_until(50)
    assert [job.seats for job in floor.of(shape)] == [{"c": 2, "d": 2}]


def test_a_stream_of_short_jobs_evicts_once_and_is_handed_ahead(floor):
    shape = book(full(floor), 3, [0.1] * 150)
    floor.run_until(31.05)
    assert any(machine.waiting for machine in floor.machines.values())
    floor.run_until(45)
    assert max(floor.starts(shape)) < 35.5
    assert (len(floor.of(shape)), len(floor.evicted()), len(floor.running())) == (150, 3, 6)
    assert {job.tariff.reservation for job in floor.of(shape)} == {shape.reservation}


def test_a_chain_of_steps_evicts_once(floor):
    id = full(floor).reserve(4, 0, 200)
    for step in range(8):
        shape = floor.submit([1], "booker", reservation=id, timeout=100 + step)
        floor.run_until(floor.now + (2 if step else 4))
        assert len(floor.of(shape)) == 1
    assert len(floor.evicted()) == 1


def test_it_gets_its_room_from_short_jobs_that_are_handed_ahead(floor):
    floor.add("a")
    floor.submit([0.3] * 100, "filler")
    floor.run_until(1)
    shape = book(floor, 2, [5], start=0, shape={"cpus": 2})
    floor.run_until(2)
    assert (len(floor.of(shape)), floor.evicted()) == (1, [])


@pytest.mark.parametrize("later", [0, 40])
@pytest.mark.parametrize("is_full", [False, True])
def test_the_less_particular_leaves_the_scarce_workers_to_the_other(floor, later, is_full):
    floor.add("scarce")
    floor.add("plain")
    fill(floor, requirements=None if is_full else 'Name == "plain"')
    anywhere = book(floor, 2, [150] * 2)
    particular = book(floor, 2, [50] * 2, start=30 + later, requirements='Name == "scarce"', owner="other")
    floor.run_until(80)
    assert (floor.starts(anywhere), floor.starts(particular)) == ([30] * 2, [30 + later] * 2)


def test_on_one_worker_each_reservations_victims_run_until_its_own_start(floor):
    full(floor, "a")
    early, late = book(floor, 1, [50], start=30), book(floor, 1, [50], start=36)
    floor.run_until(40)
    ends = {job.evicted_by: job.end for job in floor.evicted()}
    assert ends == pytest.approx({early.reservation: 29.8, late.reservation: 35.8})


def test_the_room_of_one_reservations_chain_is_not_taken_by_another(floor):
    chain = book(full(floor), 1, [1], start=20)
    floor.run_until(21.5)
    other = book(floor, 1, [50], start=0)
    floor.run_until(22)
    floor.submit([1], "booker", reservation=chain.reservation)
    floor.run_until(25)
    assert (floor.starts(chain), floor.starts(other)) == (pytest.approx([20, 22]), pytest.approx([23.5]))


def test_owners_groups_and_limits_still_come_first(floor):
    floor.add("closed", group="lab")
    floor.add("in-use", withheld=Withheld(WorkerState.OWNER, "it is in use"))
    floor.add("picky", attr={"Requirements": 'Owner != "booker"'})
    floor.add("open")
    floor.policies = {"groups": {"lab": GroupPolicy(allowed=["staff"])}, "users": {"booker": UserPolicy(max_running=1)}}
    floor.announce()
    fill(floor)
    shape = book(floor, 8, [50] * 8)
    floor.run_until(40)
    assert [job.seats for job in floor.of(shape)] == [job.seats for job in floor.evicted()] == [{"open": 1}]


def test_only_its_owner_has_its_room(floor):
    id = full(floor).reserve(2, 0, 200)
    shape = floor.submit([5], "stranger", reservation=id)
    floor.run_until(30)
    assert (floor.of(shape), floor.evicted()) == ([], [])


def test_an_applications_jobs_neither_wait_for_it_nor_evict_each_other(floor):
    floor.add("a", "b")
    shape = floor.submit([100], "booker", application=9)
    floor.reserve(3, 30, 500, application=9)
    floor.run_until(1)
    fill(floor)
    floor.submit([100] * 5, "booker", application=9)
    floor.run_until(40)
    assert floor.starts(shape) == pytest.approx([0, 32, 32])
    assert [job.shape.owner for job in floor.evicted()] == ["filler"] * 2


@pytest.mark.parametrize("moment", [15, 25, 29.9, 35])
def test_a_new_scheduler_carries_on_without_evicting_more(floor, moment):
    shape = book(full(floor), 3, [50] * 9)
    floor.run_until(moment)
    floor.restart()
    floor.run_until(100)
    assert (floor.starts(shape), len(floor.evicted())) == (pytest.approx([30] * 3 + [80] * 3), 3)


def test_a_lost_notice_is_repeated_and_a_deaf_worker_is_passed_over(floor):
    full(floor)
    floor.is_lost = lambda order: isinstance(order, Vacate) and floor.now < 27
    shape = book(floor, 1, [500])
    floor.run_until(40)
    assert floor.starts(shape) == [30]
    deaf = set()
    floor.is_lost = lambda order: deaf.update(() if deaf else order.loads) or bool(deaf.intersection(order.loads))
    shape = book(floor, 1, [500], start=60)
    floor.run_until(65)
    assert len(floor.of(shape)) == 1


@pytest.mark.parametrize("moment", [25, 35])
def test_room_that_is_lost_with_its_worker_is_found_elsewhere(floor, moment):
    shape = book(full(floor), 2, [500] * 2)
    floor.run_until(moment)
    floor.lose(floor.vacates[0][1])
    floor.run_until(30.1 if moment < 30 else moment + 8)
    assert sum(job.shape == shape for job in floor.running()) == 2


@pytest.mark.parametrize("is_new", [False, True])
def test_nothing_is_evicted_for_its_further_jobs_while_a_worker_with_its_first_redials(floor, is_new):
    book(full(floor), 2, [500] * 9)
    floor.run_until(32)
    name = floor.vacates[0][1]
    machine = floor.machines.pop(name)
    floor.restart() if is_new else floor.leave(name)
    floor.run_until(32.5)
    floor.machines[name] = machine
    floor.repeat_snapshots()
    floor.run_until(50)
    assert len(floor.evicted()) == 2


def test_room_is_given_back_when_its_jobs_are_cancelled(floor):
    floor.add("a")
    shape = book(floor, 2, [5] * 2)
    floor.run_until(22)
    other = floor.submit([50], "other")
    floor.run_until(23)
    assert floor.explain(other).reason == "reserved"
    floor.queues[shape].clear()
    floor.run_until(24)
    assert floor.starts(other) == [23]


@pytest.mark.parametrize(
    ("keys", "words"), [({"cpus": 2}, "needs 2 CPUs, and the"), ({"requirements": 'Name == "b"'}, "no worker of the")]
)
def test_a_job_that_does_not_fit_its_reservation_is_warned_of_and_evicts_nothing(floor, keys, words):
    shape = book(full(floor), 1, [5], requirements='Name == "a"', shape=keys)
    floor.run_until(40)
    assert (words in floor.explain(shape).doubts[0], floor.evicted()) == (True, [])


@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3), st.integers(0, 9)), max_size=6),
    st.integers(1, 8),
    st.integers(0, 6),
)
def test_victims_are_enough_and_each_is_needed(sizes, cpus, memory):
    def suffice(loads):
        return sum(each.cpus for each in loads) >= cpus and sum(each.memory for each in loads) >= memory

    loads = [load(cpus, memory, age=age) for cpus, memory, age in sizes]
    chosen = victims.choose(loads, Resources(cpus, memory), lambda each: each.age)
    assert (chosen is not None) == suffice(loads)
    assert chosen is None or (
        suffice(chosen) and not any(map(suffice, itertools.combinations(chosen, len(chosen) - 1)))
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_can_be_promised_is_kept_on_time_and_never_by_evicting_more(seed):
    """Each reservation is given CPUs of its own, and then requirements that those meet among others."""
    chance, floor = random.Random(seed), Floor()
    for name in "abcde":
        floor.add(name, cpus=chance.choice([1, 2, 4]))
    cpus = [name for name, machine in floor.machines.items() for _ in range(machine.ad["cpus"])]
    chance.shuffle(cpus)
    fill(floor)
    floor.is_lost = lambda order: chance.random() < 0.2
    shapes = {}
    for at in range(3):
        own, start = cpus[at::4], chance.choice([20, 25, 50])
        requirements = " || ".join(f'Name == "{name}"' for name in sorted({*own, *chance.sample("abcde", 2)}))
        lengths = [chance.choice([0.7, 7, 500]) for _ in range(6)] + [500] * 9
        shapes[book(floor, len(own), lengths, start, 300, requirements, f"user{at}")] = start, len(own)

    def none_has_more_than_its_cpus():
        used = Counter(job.shape for job in floor.running() if job.tariff.reservation)
        assert all(used[shape] <= most for shape, (_, most) in shapes.items())

    floor.check = none_has_more_than_its_cpus
    floor.run_until(chance.uniform(5, 70))
    floor.restart()
    floor.run_until(120)
    for shape, (start, most) in shapes.items():
        assert start - 1e-5 <= min(floor.starts(shape)) <= floor.starts(shape)[most - 1] < start + 5
        assert sum(job.shape == shape for job in floor.running()) >= most
    assert {job.shape.owner for job in floor.evicted()} == {"filler"}
    assert evicted_cpus(floor) <= sum(most for _, most in shapes.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_in_any_mix_reservations_keep_within_their_cpus_and_leave_nothing_behind(seed):
    pick, floor = random.Random(seed).choice, Floor()
    for name in "abcde":
        floor.add(name, cpus=pick([2, 4]), island=pick("aaab"))
    for owner in "xy":
        start = pick([0, 15, 30])
        floor.reserve(pick([2, 5]), start, start + 40, owner, requirements=pick([None, "Cpus > 2"]))

    def check():
        for reserved in floor.reservations:
            own = [job for job in floor.running() if job.tariff.reservation == reserved.id]
            assert sum(job.shape.cpus * (job.shape.ranks or 1) for job in own) <= reserved.cpus
            assert not any(job.evicted_by for job in own) or floor.wall >= reserved.end
            assert not own or floor.wall >= reserved.start

    floor.check = check
    for step in range(14):
        reserved = pick([None, *floor.reservations])
        keys = {"ranks": pick([0, 0, 0, 2, 4]), "cpus": pick([1, 1, 2]), "memory": pick([0, 0, GIB])}
        lengths = [pick([0.6, 3, 30])] * pick([1, 4])
        floor.submit(lengths, reserved.owner if reserved else "z", reservation=reserved and reserved.id, **keys)
        floor.run_until(4 * step)
        if step == seed % 20:
            floor.restart()
        if step == seed % 17:
            floor.lose("e")
            floor.add("f")
    while floor.running() or floor.now < 90:
        floor.run_until(floor.now + 20)
    pool = floor.pool
    assert all(
        (why := floor.explain(each)).never or why.reason == "unreachable"
        for each, queue in floor.queues.items()
        if queue
    )
    assert (pool.promises.open, pool.evictions.notices, any(each.stakes for each in pool.fleet.online.values())) == (
        [],
        {},
        False,
    )
    assert {(user.cpus, user.proposed) for user in pool.queue.users.values()} == {(0, 0)}


@pytest.mark.parametrize("comes", [0, 70])
def test_one_is_moved_if_no_one_place_is_left_to_it_for_all_its_time(floor, comes):
    full(floor, "ab")
    long = book(floor, 2, [LONG] * 2, start=20, end=300)
    first = book(floor, 2, [30] * 2, start=20, end=60, requirements='Name == "a"', owner="first")
    id = floor.reserve(2, 60, 100, "second", requirements='Name == "b"')
    floor.run_until(comes)
    second = floor.submit([30] * 2, "second", reservation=id)
    floor.run_until(80)
    assert floor.starts(first) == [20] * 2
    assert floor.starts(second) == pytest.approx([max(60, comes)] * 2, abs=2.1)
    assert [job.seats for job in floor.running() if job.shape == long] == [{"a": 1}] * 2


@pytest.mark.parametrize(("elsewhere", "moved"), [(2, 2), (1, 1), (0, 0)])
def test_one_that_is_confirmed_late_moves_as_much_of_another_as_can_go_elsewhere(floor, elsewhere, moved):
    floor.add("scarce")
    anywhere = book(floor, 2, [LONG] * 2, start=0)
    floor.run_until(5)
    floor.add(*"ab"[:elsewhere], cpus=1)
    fill(floor)
    particular = book(floor, 2, [LONG] * 2, requirements='Name == "scarce"', owner="other")
    floor.run_until(60)
    assert floor.starts(particular) == [30] * moved
    assert sum(job.shape == anywhere for job in floor.evicted()) == moved
    assert sum(job.shape == anywhere for job in floor.running()) == 2


def test_two_that_lack_only_memory_do_not_move_each_other(floor):
    floor.add("large")
    floor.add("small", memory=GIB)
    for owner in "xy":
        book(floor, 1, [LONG], owner=owner, shape={"memory": 3 * GIB})
    floor.run_until(60)
    assert (len(floor.runs), floor.evicted()) == (1, [])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_whatever_fits_at_each_moment_is_kept_though_it_is_confirmed_at_the_last(seed):
    chance, floor, booked = random.Random(seed), full(Floor(), "abcd"), []

    def fit(moment):
        active = [(names, cpus) for start, end, names, cpus in booked if start <= moment < end]
        sets = (each for size in range(len(active)) for each in itertools.combinations(active, size + 1))
        return all(sum(cpus for _, cpus in each) <= 2 * len({n for names, _ in each for n in names}) for each in sets)

    for _ in range(25):
        start = chance.randrange(20, 140, 20)
        names = chance.sample("abcd", chance.randint(1, 3))
        booked.append((start, start + chance.choice([20, 60, 120]), names, chance.randint(1, 3)))
        if not all(map(fit, range(20, 140, 20))):
            booked.pop()
    for now in range(20, 140, 20):
        floor.run_until(now - chance.choice([0, 8]))
        for start, end, names, cpus in (each for each in booked if each[0] == now):
            book(floor, cpus, [LONG] * cpus, start, end, " || ".join(f'Name == "{name}"' for name in names))
        floor.run_until(now + 11)
        running = Counter(job.shape.reservation for job in floor.running())
        assert {each.id: running[each.id] for each in floor.reservations if each.end > floor.wall} == {
            each.id: each.cpus for each in floor.reservations if each.end > floor.wall
        }
        assert all(min(floor.starts(shape)) < now + 5 for shape in floor.queues)


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("start", [1, 30])
def test_an_mpi_job_keeps_its_place_while_its_workers_are_probed(floor, is_full, start):
    floor.add(*"abcd")
    floor.announce()
    if is_full:
        fill(floor)
    gang = book(floor, 6, [20], start=start, shape={"ranks": 6})
    nodes = floor.submit([100] * 3, "booker", reservation=gang.reservation, cpus=2)
    floor.run_until(60)
    assert floor.starts(gang) == pytest.approx([max(start, 3 * is_full)], abs=0.01)
    assert sum(job.shape == nodes for job in floor.running()) == 3


def test_an_urgent_job_overtakes_those_that_have_not_started(floor):
    small = book(full(floor), 4, [100] * 4)
    floor.run_until(25)
    urgent = floor.submit([20], "booker", reservation=small.reservation, ranks=4, priority=1)
    floor.run_until(55)
    assert (floor.starts(urgent), floor.starts(small), len(floor.evicted())) == ([30], [50] * 4, 4)


def test_a_large_job_is_not_starved_by_smaller_ones_that_take_its_memory(floor):
    floor.add("a", cpus=4)
    small = book(floor, 4, [3, *[6] * 40], start=0, shape={"memory": 2 * GIB})
    floor.run_until(1)
    large = floor.submit([5], "booker", reservation=small.reservation, memory=4 * GIB, priority=1)
    floor.run_until(12)
    assert len(floor.of(large)) == 1


@pytest.mark.parametrize("keys", [{"ranks": 4}, {"gpus": 1}])
def test_none_stands_back_for_a_job_that_would_gain_nothing_by_it(floor, keys):
    for name in "abc":
        floor.add(name, island=name, gpus=int(name == "a"))
    fill(floor)
    first = book(floor, 4, [100] * 3, shape=keys)
    second = floor.submit([100] * 3, "booker", reservation=first.reservation)
    floor.run_until(40)
    assert floor.starts(second) == [30] * 3


def overstay(floor, lengths=(LONG,) * 8, **shape):
    """Takes the whole grid with a reservation that is over at 35."""
    floor.add(*"abcd")
    return book(floor, 8, list(lengths), start=30, end=35, shape=shape)


def cpus_by_user(floor):
    return Counter(job.shape.owner for job in floor.running() for _ in range(job.shape.cpus * (job.shape.ranks or 1)))


@pytest.mark.parametrize("upset", [None, "cancelled", "restart", "restart under notice", "lost"])
def test_jobs_that_outlast_it_give_way_as_far_as_fair_share_says(floor, upset):
    floor.add(*"abcd")
    fill(floor)
    shape = book(floor, 8, [LONG] * 20, end=500 if upset == "cancelled" else 35)
    floor.is_lost = lambda order: upset == "lost" and 34 < floor.now < 40
    floor.run_until(40 if upset == "restart under notice" else 34)
    assert cpus_by_user(floor) == {"booker": 8}
    if upset == "cancelled":
        floor.reservations.clear()
        floor.announce()
    elif upset in ("restart", "restart under notice"):
        floor.restart()
    floor.run_until(120)
    assert cpus_by_user(floor) == {"booker": 4, "filler": 4}
    ends = [job.end for job in floor.evicted() if job.shape == shape]
    assert (len(ends), min(ends) >= 44) == (4, True)


@pytest.mark.parametrize(
    ("owner", "jobs", "keys", "evicted"),
    [
        ("other", 1, {}, 1),
        ("other", 1, {"cpus": 2}, 2),
        ("other", 1, {"ranks": 3}, 3),
        ("other", 9, {"cpus": 3}, 0),
        ("other", 9, {"requirements": 'Name == "a"'}, 2),
        ("limited", 9, {}, 1),
        ("slight", 9, {}, 1),
        ("booker", 9, {}, 0),
    ],
)
def test_they_give_way_only_to_what_another_user_can_use_and_is_owed(floor, owner, jobs, keys, evicted):
    floor.policies = {"users": {"limited": UserPolicy(max_running=1), "slight": UserPolicy(weight=0.1)}}
    overstay(floor)
    floor.run_until(60)
    assert floor.evicted() == []
    shape = floor.submit([LONG] * jobs, owner, **keys)
    floor.run_until(120)
    assert (len(floor.evicted()), cpus_by_user(floor)[shape.owner]) == (evicted, evicted or 8 * (owner == "booker"))


def test_an_mpi_job_that_outlasts_it_does_not_keep_the_whole_grid(floor):
    floor.submit([LONG], "filler", ranks=8)
    overstay(floor, [LONG], ranks=8)
    floor.run_until(120)
    assert (cpus_by_user(floor), len(floor.evicted())) == ({"filler": 8}, 2)


@pytest.mark.parametrize("keys", [{}, {"ranks": 2}, {"ranks": 4}])
def test_it_evicts_on_the_cheapest_workers_as_its_price_assumed(floor, keys):
    floor.policies = {
        "groups": {"dear": GroupPolicy(prices=Prices(cpu=5)), "cheap": GroupPolicy(prices=Prices(cpu=0.5))}
    }
    floor.announce()
    floor.add("x", "y", group="cheap")
    fill(floor)
    floor.run_until(15)
    floor.add("a", "b", group="dear")
    shape = book(floor, 4, [50] * (4 // keys.get("ranks", 1)), shape=keys)
    floor.run_until(31)
    assert {name for job in floor.of(shape) for name in job.seats} == {"x", "y"}
