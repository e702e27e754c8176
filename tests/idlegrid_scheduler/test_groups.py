from datetime import timedelta

from idlegrid_model.policies import GroupPolicy, UserPolicy
from idlegrid_model.prices import Prices, Tariff
from idlegrid_model.protocol import Terms
from idlegrid_model.views import WorkersQuery
from idlegrid_scheduler.views.totals import list_groups
from idlegrid_scheduler.views.workers import list_workers
from tests.support.market import GIB, jobs

USERS = {"pat": UserPolicy(groups=["physics"]), "che": UserPolicy(groups=["chemistry"])}


def test_a_groups_workers_wait_until_its_rules_are_known(market):
    market.offer("a", group="lab")
    market.demand(jobs(1))
    assert market.round() == []
    market.rules()
    assert market.round() == [("a", 1)]


def test_only_allowed_users_get_a_groups_workers_and_no_attribute_makes_one_allowed(market):
    market.rules(users=USERS, groups={"lab": GroupPolicy(allowed=["physics"])})
    market.offer("a", cpus=9, group="lab")
    market.demand(jobs(1, owner="pat"), jobs(1, owner="che", attr=(("usergroups", '{"physics"}'),)), jobs(1))
    market.round()
    assert market.placed() == {("pat", "a"): 1}
    market.rules(
        users=USERS | {"che": UserPolicy(groups=["physics"])}, groups={"lab": GroupPolicy(allowed=["physics"])}
    )
    market.round()
    assert market.placed() == {("che", "a"): 1}


def test_preferred_groups_come_first_in_order_and_then_the_workers_own_rank(market):
    market.rules(users=USERS, groups={"lab": GroupPolicy(preferred=["physics", "chemistry"])})
    market.offer("a", cpus=7, group="lab", attr={"Rank": 'Owner == "zed" ? 1000 : 0'})
    market.demand(*(jobs(2, owner=owner) for owner in ("abe", "che", "pat", "zed")))
    market.round()
    assert market.placed() == {("pat", "a"): 2, ("che", "a"): 2, ("zed", "a"): 2, ("abe", "a"): 1}


def test_hours_and_disk_reach_the_groups_workers_alone_until_they_have_heard(market):
    market.rules(groups={"lab": GroupPolicy(hours="18:00-22:00", disk=GIB)})
    market.offer("a", group="lab")
    market.offer("b", cpus=1, group="other")
    closed = Terms(disk=GIB, closed=True)
    market.demand(jobs(9), jobs(9, disk=2 * GIB, priority=1))
    assert (market.round(), market.orders) == ([("b", 1)], [("session-a", closed)])
    assert [each.state for each in list_workers(market.pool, WorkersQuery(constraint='WorkerGroup == "lab"'))] == [
        "paused"
    ]
    assert [(each.name, each.open) for each in list_groups(market.pool.fleet)] == [("lab", False), ("other", True)]
    assert "opens on Tuesday at 18:00" in market.why(jobs(1, requirements='Name == "a"')).message
    market.offer("a", group="lab", terms=closed)
    assert (market.round(), market.orders) == ([], [])
    market.pool.on_tick(0, market.wall + timedelta(hours=18))
    assert (market.round(), market.orders) == ([("a", 2)], [("session-a", Terms(disk=GIB))])
    assert market.proposals[0].shape.disk == 0


def test_a_proposal_has_the_prices_of_its_workers_group_as_they_are_now(market):
    market.offer("dear", group="lab")
    market.offer("plain")
    for cpu in (5.0, 7.0):
        market.now += 10
        market.rules(groups={"lab": GroupPolicy(prices=Prices(cpu))}, prices=Prices(cpu / 2))
        market.demand(jobs(4))
        market.round()
        tariffs = {each.to.worker: each.tariff for each in market.proposals}
        assert tariffs == {"dear": Tariff("lab", Prices(cpu)), "plain": Tariff(None, Prices(cpu / 2))}
