import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.affinity import Lot
from idlegrid_model.messages import Answer, Offers, Proposals, Restriction, Rules
from idlegrid_model.states import WorkerState
from idlegrid_model.timing import STALE_AFTER
from idlegrid_scheduler import fair_order
from idlegrid_scheduler.matching import schedule
from idlegrid_scheduler.resource_index import AmountIndex
from idlegrid_scheduler.views.workers import list_workers
from idlegrid_scheduler.workers import PROPOSAL_LIFETIME
from tests.support.market import GIB, jobs, load
from tests.support.sim import START, worker


@pytest.mark.parametrize(
    ("shape", "fitting"),
    [({}, 8), ({"cpus": 3}, 2), ({"memory": GIB + 1}, 3), ({"gpus": 2}, 1), ({"disk": 5 * GIB}, 2)],
)
def test_jobs_are_packed_by_every_resource(market, shape, fitting):
    market.offer("a", cpus=8, gpus=3, disk=10 * GIB)
    market.demand(jobs(100, **shape))
    assert market.round() == [("a", fitting)]
    assert market.round() == []


@pytest.mark.parametrize(
    ("shape", "ad"),
    [
        ({"platforms": ("windows-x86_64",)}, {}),
        ({"needs_bash": True}, {"has_bash": False}),
        ({}, {"only_user": "other"}),
        ({"cpus": 3}, {}),
        ({"memory": 5 * GIB}, {}),
        ({"gpus": 1}, {}),
        ({"input_bytes": 2 * GIB}, {"disk": GIB}),
        ({"requirements": 'OpSys == "WINDOWS"'}, {}),
        ({"requirements": "NoSuchThing > 1"}, {}),
        ({}, {"attr": {"Requirements": 'Owner == "other"'}}),
        ({"attr": (("Owner", '"other"'),)}, {"attr": {"Requirements": 'Owner == "other"'}}),
        ({"cpus": 3}, {"attr": {"cpus": "64"}}),
    ],
)
def test_a_job_goes_only_where_it_can_run(market, shape, ad):
    market.offer("a", spare=1.0, **ad)
    market.demand(jobs(100, seconds=0.01, **shape))
    assert market.round() == []


def test_urgent_jobs_come_first_and_those_that_match_nothing_hold_nothing_up(market):
    market.offer("a")
    market.demand(jobs(5), jobs(1, priority=5, application=2), jobs(9000, priority=9, cpus=64))
    market.round()
    assert [(each.shape.priority, each.count) for each in market.proposals] == [(5, 1), (0, 1)]


def test_owners_take_turns(market):
    market.demand(jobs(1000, owner="early", priority=9), jobs(10, owner="late"))
    owners = []
    for name in "abcd":
        market.offer(name, cpus=1)
        market.round()
        owners += [each.shape.owner for each in market.proposals]
    assert owners == ["early", "late", "early", "late"]


def test_cpus_stay_reserved_until_the_worker_has_seen_the_assignment(market):
    market.offer("a")
    market.demand(jobs(10))
    market.round()
    market.demand(jobs(8), answers=[Answer(market.proposals[0].id, 7)])
    market.offer("a", seen=6)
    assert market.round() == []
    market.offer("a", free=1, seen=7)
    assert market.round() == [("a", 1)]


def test_the_workers_news_may_overtake_the_answer(market):
    market.offer("a")
    market.demand(jobs(10))
    market.round()
    answer = Answer(market.proposals[0].id, 7)
    market.offer("a", seen=7)
    assert market.round() == []
    market.demand(jobs(8), answers=[answer, answer])
    assert market.round() == [("a", 2)]


def test_a_proposal_that_is_never_answered_expires(market):
    market.offer("a")
    market.demand(jobs(2))
    market.round()
    market.now = PROPOSAL_LIFETIME
    assert market.round() == [("a", 2)]


def test_jobs_that_a_proposal_did_not_get_go_to_an_idle_worker(market):
    market.offer("a", cpus=1)
    market.offer("b", cpus=1)
    market.demand(jobs(1))
    assert market.round() == [("a", 1)]
    market.pool.on_offers(Offers([], [worker("a")]), market.now, START)
    market.demand(jobs(1), answers=[Answer(market.proposals[0].id, None)])
    assert market.round() == [("b", 1)]


def test_old_snapshots_are_ignored(market):
    market.offer("a", free=0, version=5)
    market.offer("a", free=2, version=4)
    market.demand(jobs(5), version=9)
    assert market.round() == []
    market.demand(version=10)
    market.demand(jobs(5), version=9)
    market.offer("b")
    assert market.round() == []


def test_short_jobs_are_handed_ahead_and_shared_out(market):
    market.offer("a", spare=1.0)
    market.offer("b", spare=1.0)
    market.demand(jobs(24, seconds=0.01))
    assert market.round() == [("a", 12), ("b", 12)]
    market.demand(jobs(5000, seconds=0.01))
    assert market.round() == [("a", 89), ("b", 89)]


def test_nothing_is_handed_ahead_of_a_more_urgent_job(market):
    market.offer("a", free=0, spare=1.0)
    market.demand(jobs(5000, seconds=0.01), jobs(1, priority=1))
    assert market.round() == []


def test_a_worker_is_offline_once_withdrawn_or_silent_but_not_by_an_old_withdrawal(market):
    for name in "abc":
        market.offer(name, connection=2)
    market.now = 60
    market.offer("b", connection=2)
    market.offer("c", connection=2)
    market.pool.on_offers(Offers([], [worker("b", 1), worker("c", 2)]), market.now, START)
    market.pool.on_tick(market.now, START)
    assert [each.state for each in list_workers(market.pool)] == ["offline", "idle", "offline"]


def test_nothing_is_proposed_to_the_workers_of_a_lost_gateway(market):
    market.offer("a")
    market.pool.on_gateway_lost("g1")
    market.demand(jobs(1))
    assert market.round() == []


def test_a_standing_proposal_follows_a_job_once_and_holds_a_cpu_only_when_it_is_used(market):
    market.offer("a")
    market.demand(jobs(1))
    market.round()
    market.demand(answers=[Answer(market.proposals[0].id, 1)])
    assert market.round() == [("a", 1)]
    (standing,) = market.proposals
    market.offer("a", seen=1)
    assert (standing.standing, market.round(), market.worker("a").free.cpus) == (True, [], 2)
    market.demand(jobs(9), answers=[Answer(standing.id, 2)])
    assert market.round() == [("a", 1)]
    assert not market.proposals[0].standing


@given(st.lists(st.tuples(st.integers(0, 20), st.none() | st.integers(0, 70) | st.integers(0, 2**61)), max_size=30))
def test_levels_never_leave_out_a_slot_and_miss_by_little(changes):
    levels, amounts = AmountIndex(), {}
    for slot, amount in changes:
        levels.set(slot, amount)
        amounts[slot] = amount
        present = {slot: each for slot, each in amounts.items() if each is not None}
        among, bound = sum(1 << slot for slot in present), amount or 0
        at_least, at_most = levels.at_least(bound, among), levels.at_most(bound, among)
        for slot, each in present.items():
            assert each >= bound * 0.96 if at_least >> slot & 1 else each < bound
            assert each <= bound * 1.04 if at_most >> slot & 1 else each > bound


def test_a_restricted_or_shunned_worker_gets_nothing_until_newer_news_frees_it(market):
    market.pool.on_rules(Rules((2, 1), {"a": Restriction(WorkerState.DRAINING, "drained")}), 0, START)
    market.offer("a")
    market.offer("b")
    market.demand(jobs(1, shunned=("b",)))
    market.pool.on_rules(Rules((1, 9)), 1, START)
    assert market.round() == []
    market.pool.on_rules(Rules((2, 2)), 2, START)
    assert market.round() == [("a", 1)]


def test_partial_demands_may_come_in_any_order_and_a_whole_one_clears_what_it_leaves_out(market):
    market.demand(jobs(1, cpus=2), version=6, whole=False)
    market.demand(jobs(1), jobs(9, cpus=2), jobs(1, cpus=3), version=4, whole=False)
    market.demand(jobs(1), version=5)
    market.demand(jobs(1, cpus=4), version=3, whole=False)
    market.offer("a", cpus=64)
    market.round()
    assert sorted((each.shape.cpus, each.count) for each in market.proposals) == [(1, 1), (2, 1)]


def test_both_sides_requirements_hold_and_the_job_takes_the_worker_that_it_ranks_highest(market):
    market.offer("slow", attributes={"Mips": 10})
    market.offer("fast", attributes={"Mips": 30}, attr={"Requirements": 'Project == "bio"'})
    market.offer("fastest", attributes={"Mips": 90}, attr={"Requirements": "RequestMemory > 100"})
    market.offer("middling", attributes={"Mips": 20})
    market.demand(jobs(9, requirements="Mips > 15", rank="Mips", attr=(("Project", '"BIO"'),)))
    assert market.round() == [("fast", 2), ("middling", 2)]


def test_a_workers_rank_comes_before_fair_share_and_only_on_that_worker(market):
    market.offer("own", cpus=3, attr={"Rank": 'Owner == "zed"'})
    market.offer("common", cpus=3)
    market.demand(jobs(9, owner="abe"), jobs(9, owner="zed"))
    market.round()
    assert market.placed() == {("zed", "own"): 3, ("abe", "common"): 3}


def test_a_reading_that_changes_opens_a_worker(market):
    market.offer("a", readings={"KeyboardIdle": 5}, attr={"Requirements": "KeyboardIdle > 900"})
    market.demand(jobs(1))
    assert market.round() == []
    market.offer("a", readings={"KeyboardIdle": 905}, attr={"Requirements": "KeyboardIdle > 900"})
    assert market.round() == [("a", 1)]


def test_thousands_of_shapes_that_match_nothing_do_not_hold_up_one_that_does(market):
    market.offer("a")
    market.demand(*(jobs(1, priority=1, requirements=f"Cpus == {3 + n}") for n in range(2000)), jobs(1, application=2))
    assert market.round() == [("a", 1)]


def test_a_round_looks_at_each_lane_a_few_times_however_many_there_are(market, monkeypatch):
    looks = []
    monkeypatch.setattr(fair_order, "_BITS_OF_LANE", lambda lane: looks.append(lane) or lane.bits)
    market.offer("a", loads=[load(memory=4 * GIB)])
    market.demand(*(jobs(1, memory=GIB + size) for size in range(500)))
    assert market.round() == []
    assert 0 < len(looks) < 5 * 500


def test_one_users_long_expressions_are_read_in_slices_that_hold_nobody_up(market):
    market.offer("a")
    long = " || ".join(f"Cpus == {number}" for number in range(9, 1500))
    market.demand(*(jobs(1, owner="abe", requirements=f"{long} || Gpus == {9 + n}") for n in range(30)))
    market.demand(jobs(1, owner="zed", requirements="Cpus > 0"), whole=False)
    (sent,) = [message for _, message in schedule(market.pool, 0) if isinstance(message, Proposals)]
    assert ([each.shape.owner for each in sent.proposals], bool(market.pool.queue.unread)) == (["zed"], True)


def test_inputs_count_against_a_workers_disk(market):
    market.offer("a", cpus=4, disk=5 * GIB)
    market.demand(jobs(4, input_bytes=2 * GIB, lots=[Lot(((key, 2 * GIB),), 1) for key in range(4)]))
    assert market.round() == [("a", 2)]


def test_short_jobs_are_not_handed_to_a_worker_whose_memory_a_long_job_has(market):
    market.offer("a", spare=1.0, loads=[load(memory=4 * GIB, age=600), load()])
    market.demand(jobs(99, seconds=0.01, memory=GIB))
    assert market.round() == []


def test_a_partition_that_was_restored_from_a_backup_is_heard_after_its_silence(market):
    market.demand(version=1000)
    market.now += STALE_AFTER + 1
    market.pool.on_tick(market.now, market.wall)
    market.offer("a")
    market.demand(jobs(1), version=1)
    assert market.round() == [("a", 1)]
