import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idlegrid_model.messages import Answer, Backlog, Demand, Offer, Offers, Restriction, Rules, Shape
from idlegrid_model.protocol import Ad, Capacity
from idlegrid_model.states import WorkerState
from idlegrid_scheduler.matching import schedule, suits
from idlegrid_scheduler.pool import PROPOSAL_LIFETIME, Pool
from idlegrid_scheduler.views import list_workers
from tests.support.sim import PLATFORM, START, worker

GIB = 1 << 30


class Market:
    def __init__(self):
        self.pool = Pool("test")
        self.now = 0.0
        self.proposals = []
        self._versions = itertools.count(1)

    def offer(self, name, cpus=2, free=None, spare=0.0, seen=0, connection=1, version=None, **ad):
        ad = Ad(
            **{"name": name, "platform": PLATFORM, "version": "1", "cpus": cpus, "memory": 4 * GIB, "has_bash": True}
            | ad
        )
        capacity = Capacity(
            version=next(self._versions) if version is None else version,
            free_cpus=cpus if free is None else free,
            free_memory=ad.memory,
            spare_seconds=spare,
            seen={0: seen},
        )
        self.pool.on_offers(Offers([Offer(worker(name, connection), ad, capacity)]), self.now, START)

    def demand(self, *backlogs, answers=(), partition=0, version=None):
        self.pool.on_demand(
            Demand(partition, (1, version or next(self._versions)), list(backlogs), list(answers)), self.now
        )

    def round(self):
        self.proposals = [each for _, message in schedule(self.pool, self.now) for each in message.proposals]
        return [(each.to.worker, each.count) for each in self.proposals]


def jobs(count, seconds=None, application=1, owner="researcher", **shape):
    return Backlog(Shape(owner, **shape), count, seconds, application)


@pytest.fixture
def market():
    return Market()


@pytest.mark.parametrize(("shape", "fitting"), [({}, 8), ({"cpus": 3}, 2), ({"memory": GIB + 1}, 3)])
def test_jobs_are_packed_by_cpus_and_memory(market, shape, fitting):
    market.offer("a", cpus=8)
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
    market.demand(jobs(1000, owner="early", priority=9))
    market.demand(jobs(10, owner="late"), partition=1)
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
    market.pool.forget_silent(market.now)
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
    assert (standing.standing, market.round(), market.pool.workers["session-a"].free_cpus) == (True, [], 2)
    market.demand(jobs(9), answers=[Answer(standing.id, 2)])
    assert market.round() == [("a", 1)]
    assert not market.proposals[0].standing


@given(
    st.lists(
        st.tuples(st.just("offer"), st.integers(1, 8))
        | st.tuples(st.just("demand"), st.lists(st.integers(0, 6), min_size=3, max_size=3)),
        max_size=12,
    )
)
def test_no_round_overbooks_or_leaves_a_fitting_job_unplaced(events):
    market = Market()
    for number, (kind, value) in enumerate(events):
        if kind == "offer":
            market.offer(f"w{number}", cpus=value)
        else:
            market.demand(*(jobs(count, cpus=cpus) for cpus, count in enumerate(value, 1) if count), partition=number)
        market.round()
        for each in market.pool.workers.values():
            assert each.free_cpus >= 0
            assert not any(
                suits(each.offer.ad, w.shape) and w.shape.cpus <= each.free_cpus for w in market.pool.wants()
            )


def test_a_restricted_or_shunned_worker_gets_nothing_until_newer_news_frees_it():
    market = Market()
    drained = {"a": Restriction(WorkerState.DRAINING, "drained")}
    market.pool.on_restrictions(Rules((2, 1), drained), 0)
    market.offer("a")
    market.offer("b")
    market.demand(Backlog(Shape("researcher", shunned=("b",)), 1, None, 1))
    market.pool.on_restrictions(Rules((1, 9), {}), 1)
    assert schedule(market.pool, 1) == []
    market.pool.on_restrictions(Rules((2, 2), {}), 2)
    assert [proposal.to.worker for _, sent in schedule(market.pool, 2) for proposal in sent.proposals] == ["a"]
